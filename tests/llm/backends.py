"""A whole model is many shaders to compile, so the GPU's cases are slow ones, and most tests take one GPU backend."""

import itertools

import pytest

from tests.support import GPU_BACKENDS


def with_cpu(*names):
    return ["cpu", *(pytest.param(name, marks=pytest.mark.slow) for name in names)]


def only_on(*names):
    """Narrows `any_backend` to the CPU and these."""
    return pytest.mark.parametrize("any_backend", with_cpu(*names), indirect=True)


def in_turn(names, cases):
    """Parametrises a test with each case on the CPU, and on the next of the GPU backends."""
    rows = []
    for case, backend in zip(cases, itertools.cycle(GPU_BACKENDS[::-1])):
        rows += [("cpu", *case), pytest.param(backend, *case, marks=pytest.mark.slow)]
    return pytest.mark.parametrize(("any_backend", *names), rows, indirect=["any_backend"])
