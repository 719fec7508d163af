"""Tracing, optimising, planning and a first run, at two lengths. The programs are compiled already."""

import time

import numpy as np
import pytest

import shadergrad as sg
from tests.passes.long_programs import PROGRAMS, of_length
from tests.support import using


@pytest.mark.parametrize("operations", [1000, 10_000])
@pytest.mark.parametrize("name", PROGRAMS)
def test_first_call(bench, name, operations):
    x, program = np.ones((2, 4), np.float32), of_length(name, operations)

    def measure():
        start = time.perf_counter()
        sg.jit(program)(x).numpy()
        return time.perf_counter() - start

    with using("webgpu"):
        np.testing.assert_allclose(sg.jit(program)(x).numpy(), program(sg.asarray(x)).numpy(), rtol=1e-3)
        bench.self_timed(f"first call: {name}", f"{operations:,} operations", measure, rounds=3)
