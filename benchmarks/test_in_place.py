"""Writing a row of a 1 GiB tensor beside a copy of it, and an AdamW step: their times, and the memory that they add."""

import gc

import numpy as np
import pytest

import shadergrad as sg
from benchmarks.measuring import normal, on_device, sized

WIDTH, PLACE = 4096, 5


def _assigned(x, row, at):
    x[PLACE] = row
    return x


def _assigned_at_a_tensor(x, row, at):
    x[at] = row
    return x


WRITES = {
    "a copy of it all": lambda x, row, at: sg.maximum(x, row * 0),
    "x[5] = row": _assigned,
    "x[i] = row": _assigned_at_a_tensor,
    "x = x.at[i].set(row)": lambda x, row, at: x.at[at].set(row),
    "x = dynamic_update_slice": lambda x, row, at: sg.dynamic_update_slice(x, row[None], (at, 0)),
}


def extra_mebibytes(run):
    """The most device memory that a call holds beyond what was there before."""
    gc.collect()
    sg.empty_cache()
    before = sg.stats().peak_bytes
    run()
    return (sg.stats().peak_bytes - before) / 2**20


@pytest.fixture(autouse=True)
def _free_memory(compute_backend):
    yield
    gc.collect()
    sg.empty_cache()


@pytest.mark.parametrize("how", ["eager", "jit"])
@pytest.mark.parametrize("write", WRITES)
def test_a_row(bench, report, compute_backend, write, how):
    shape, values = (sized(65536, 64), WIDTH), normal(WIDTH)
    x, row, at = sg.zeros(shape), on_device(values), on_device(np.int32(PLACE))
    function = sg.jit(WRITES[write]) if how == "jit" else WRITES[write]

    def run():
        nonlocal x
        x = function(x, row, at)

    for _ in range(2):
        run()
    expected = np.zeros((3, WIDTH), np.float32)
    expected[1] = 0 if write == "a copy of it all" else values
    np.testing.assert_array_equal(x[PLACE - 1 : PLACE + 2], expected)
    work, contender = f"a row of float32 {shape} on {compute_backend}", f"{write}, {how}"
    report(f"{work}: extra memory", contender, extra_mebibytes(run), "MiB")
    bench(work, contender, lambda: run() or values, expected=values, calls=sized(50, 1))


@pytest.mark.parametrize("how", ["eager", "jit"])
def test_an_adamw_step(bench, report, compute_backend, how):
    """With a constant gradient each step moves a parameter by the learning rate."""
    size, count, rate = sized(2048, 64), sized(24, 3), 2.0**-10
    parameters, gradients = ([sg.full((size, size), value) for _ in range(count)] for value in (0.0, 1.0))
    optimizer = sg.optim.AdamW(parameters, rate, weight_decay=0)
    step = sg.jit(optimizer.update) if how == "jit" else optimizer.update

    def run():
        step(parameters, gradients)

    for _ in range(2):
        run()
    np.testing.assert_allclose(parameters[-1][-1], -2 * rate, rtol=1e-4)
    work = f"an AdamW step on {count} × {size}² parameters, on {compute_backend}"
    report(f"{work}: extra memory", how, extra_mebibytes(run), "MiB")
    bench(work, how, lambda: run() or rate, expected=rate, calls=sized(10, 1), nbytes=10 * 4 * count * size**2)
