"""One suite for every backend: a test that takes `backend` runs on each, with shaders forced."""

import gc
import re
from functools import partial
from pathlib import Path

import pytest

import shadergrad as sg
from shadergrad.core.graph.primitive import PRIMITIVES
from shadergrad.core.planning.kernels import registry
from shadergrad.shaders import tuning
from shadergrad.shaders.kernels import register_all
from tests.glslang import glsl_errors
from tests.spirv_val import _validate_spirv  # noqa: F401
from tests.support import BACKENDS, COMPUTE_BACKENDS, GPU_BACKENDS, using
from tests.tint import _validate_wgsl  # noqa: F401


def pytest_addoption(parser):
    parser.addoption("--validate-glsl", action="store_true", help="check every GLSL program compiled with glslang")
    parser.addoption("--validate-spirv", action="store_true", help="check every SPIR-V module written with spirv-val")
    parser.addoption("--validate-wgsl", action="store_true", help="check every WGSL program compiled with Tint")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("costly") and re.search("webgpu|opengl", item.callspec.id):
            item.add_marker("slow")


@pytest.fixture(scope="module", autouse=True)
def _quick_collections():
    """Each full collection would search all of PyTorch and all collected tests, for half a second."""
    gc.collect()
    gc.freeze()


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


@pytest.fixture(scope="session", autouse=True)
def _untuned(tmp_path_factory):
    """What `shadergrad tune` kept for this machine would change the kernels that tests expect."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuning, "folder", partial(Path, tmp_path_factory.mktemp("cache")))
        yield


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


@pytest.fixture(params=COMPUTE_BACKENDS)
def compute_backend(request):
    yield from _on(request)


@pytest.fixture
def on_cpu():
    """For what no backend takes part in: containers, argument checks and files."""
    with using("cpu"):
        yield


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
