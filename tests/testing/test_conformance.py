import numpy as np
import pytest

import shadergrad as sg
from shadergrad.core.planning.kernels import Family, registry
from shadergrad.primitives import lapack
from shadergrad.shaders.family import FAMILY
from shadergrad.testing import CASES
from shadergrad.testing.cases import relative_error
from tests.support import runtime


@pytest.mark.slow
@pytest.mark.gpu
@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_built_in_backends_conform(backend, case):
    case.check(backend.partition("-")[0], strict=True)


@pytest.mark.parametrize("gpu_backend", ["webgpu"], indirect=True)
def test_the_cases_reach_every_primitive_that_a_gpu_has_a_generic_kernel_for(gpu_backend, monkeypatch):
    shared = {p: kernels for (p, owner), kernels in registry.kernels.items() if owner == Family(FAMILY)}
    wanted = {primitive for primitive, kernels in shared.items() if any(not kernel.tuned for kernel in kernels)}
    assert "matmul" in wanted
    monkeypatch.setattr(registry, "in_use", set())
    monkeypatch.setattr(registry, "replacements", -1)  # no plan is cached under this
    for case in CASES:
        case.check("webgpu" if case.name.endswith(("_of_halves", "views")) else "cpu")  # the CPU fuses neither
    may_fall_back = {"fft", *(primitive.name for primitive in lapack.ROUTINES)}  # also on a backend that conforms
    assert wanted - {primitive for primitive, _ in registry.in_use} - may_fall_back <= {"custom"}


def test_a_faulty_backend_fails(gpu_backend, monkeypatch):
    backend, cases = runtime().backend, {case.name: case for case in CASES}
    device, read = sg.asarray(0).device, backend.read
    assert cases["arithmetic"].run(device)[1:] == (None, 4, 0)
    monkeypatch.setattr(backend, "read", lambda memory, spec: read(memory, spec)[::-1])
    assert "relative error" in cases["arithmetic"].run(device).error
    assert "is not" in cases["round_trip_int32"].run(device).error


def test_a_nan_or_a_shape_that_differs_is_never_close():
    assert relative_error([1, np.nan, np.inf], [2, np.nan, np.inf]) == 0.5
    for actual, expected in (([np.nan], [1]), ([1], [np.nan]), ([np.inf], [-np.inf]), ([1], [[1]])):
        assert relative_error(actual, expected) == np.inf
