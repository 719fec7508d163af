"""One suite for every backend: a test that takes `backend` runs on each, with shaders forced."""

import pytest

import shadergrad as sg
from shadergrad.core.graph.primitive import PRIMITIVES
from shadergrad.core.planning.kernels import registry
from shadergrad.shaders.kernels import register_all
from tests.glslang import glsl_errors
from tests.spirv_val import _validate_spirv  # noqa: F401
from tests.support import BACKENDS, GPU_BACKENDS, using


def pytest_addoption(parser):
    parser.addoption("--validate-glsl", action="store_true", help="check every GLSL program compiled with glslang")
    parser.addoption("--validate-spirv", action="store_true", help="check every SPIR-V module written with spirv-val")


@pytest.fixture(scope="session", autouse=True)
def _validate_glsl(request):
    if not request.config.getoption("--validate-glsl"):
        yield
        return
    from shadergrad.backends.opengl import compiler

    sources, finish = set(), compiler.Compiler._finish

    def record(self, shader, source, *names):
        program = finish(self, shader, source, *names)
        if not isinstance(program, Exception):
            sources.add(source)
        return program

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiler.Compiler, "_finish", record)
        yield
    assert not (errors := glsl_errors(sources)), errors


def _on(request):
    with using(request.param):
        yield request.param


@pytest.fixture(params=BACKENDS)
def backend(request):
    """cpu, webgpu, opengl-fragment, opengl-compute and vulkan, with `cpu_forward=False, strict=True`."""
    yield from _on(request)


@pytest.fixture(params=GPU_BACKENDS)
def gpu_backend(request):
    yield from _on(request)


@pytest.fixture(params=["webgpu", "opengl-compute", "vulkan"])
def compute_backend(request):
    yield from _on(request)


@pytest.fixture(params=[False, True], ids=["shaders", "forwarding"])
def either_placement(request, backend):
    """Each backend, with CPU forwarding off and on."""
    with sg.options(cpu_forward=request.param):
        yield backend


@pytest.fixture
def scratch_registry():
    """Kernels and primitives that the test registers end with it."""
    register_all()  # the built-in ones must outlast it
    kernels, primitives = dict(registry.kernels), set(PRIMITIVES)
    yield
    registry.kernels = kernels
    registry.replacements += 1
    for name in set(PRIMITIVES) - primitives:
        del PRIMITIVES[name]
