"""Tracing and a first run cost work and memory in proportion to the program's length."""

import gc
import sys
import tracemalloc

import numpy as np
import pytest

import shadergrad as sg
from shadergrad.core.planning.scratch import Need, pack
from tests.passes.long_programs import PROGRAMS, constant_chain, of_length
from tests.support import assert_close, counting, using

X = np.ones((2, 4), np.float32)


def lines_run(function):
    """Lines of Python measure work without a clock."""
    count = 0

    def note(frame, event, argument):
        nonlocal count
        count += 1
        return note

    before = sys.gettrace()
    sys.settrace(note)
    try:
        function()
    finally:
        sys.settrace(before)
    return count


def first_call(name, operations):
    return lambda: sg.jit(of_length(name, operations))(X)


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("where", ["cpu", "webgpu"])
def test_work_is_in_proportion(where, name):
    with using(where):
        first_call(name, 400)()  # compiles
        short, long = (lines_run(first_call(name, operations)) for operations in (100, 400))
    assert long < 4.5 * short


@pytest.mark.slow
@pytest.mark.parametrize("name", ["constant chain", "live values", "gradient of a fan"])  # counting is slow
def test_work_and_memory_are_in_proportion_at_10000_operations(name):
    def peak_bytes(operations):
        gc.collect()
        tracemalloc.start()
        try:
            first_call(name, operations)()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    with using("webgpu"):
        first_call(name, 1000)()
        assert lines_run(first_call(name, 10_000)) < 11 * lines_run(first_call(name, 1000))
        assert peak_bytes(10_000) < 13 * peak_bytes(1000)  # tables grow by doubling


def test_work_is_in_proportion_to_the_number_of_arguments():
    def call(count):
        return lambda: sg.jit(lambda arrays: [x * 2 for x in arrays])([X.copy() for _ in range(count)])

    with using("cpu"):
        assert lines_run(call(400)) < 4.5 * lines_run(call(100))


@pytest.mark.costly
def test_each_link_of_a_constant_chain_is_computed_once(backend):
    function = sg.jit(lambda x: constant_chain(x, 600))
    with counting() as first:
        assert_close(function(X), X + 0.01 * 600 * 601 / 2, 1e-4)
    with counting() as replay:
        function(X)
    assert first.launches - replay.launches == 600


@pytest.mark.filterwarnings("error")
def test_a_long_chain_of_constants_is_freed_without_recursion():
    from shadergrad.core.planning.folding import _known_recipes

    with using("cpu"):
        before = len(_known_recipes)
        sg.jit(lambda x: constant_chain(x, 3000))(X)
        gc.collect()
        assert len(_known_recipes) <= before


def test_values_that_live_at_once_never_share_a_block():
    rng = np.random.default_rng(0)
    needs = [
        Need(rng.integers(2), 256 << int(rng.integers(4)), first, first + int(rng.integers(12)), rng.random() < 0.2)
        for first in sorted(rng.integers(200, size=400).tolist())
    ]
    blocks, chosen = pack(needs)
    busy = set()
    for need, block in zip(needs, chosen, strict=True):
        kind, capacity = blocks[block]
        assert kind == need.kind
        assert capacity == need.capacity if need.is_exact else capacity >= need.capacity
        times = {(block, launch) for launch in range(need.first, need.last + 1)}
        assert not times & busy
        busy |= times
    assert len(blocks) < 50
