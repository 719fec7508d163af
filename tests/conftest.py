"""One suite for every backend: a test that takes `backend` runs on each, with shaders forced."""

import pytest

import shadergrad as sg
from tests.support import BACKENDS, GPU_BACKENDS, using


def _on(request):
    with using(request.param):
        yield request.param


@pytest.fixture(params=BACKENDS)
def backend(request):
    """cpu, webgpu, opengl-fragment and opengl-compute, with `cpu_forward=False, strict=True`."""
    yield from _on(request)


@pytest.fixture(params=GPU_BACKENDS)
def gpu_backend(request):
    yield from _on(request)


@pytest.fixture(params=[False, True], ids=["shaders", "forwarding"])
def either_placement(request, backend):
    """Each backend, with CPU forwarding off and on."""
    with sg.options(cpu_forward=request.param):
        yield backend
