"""`pytest benchmarks` checks each result, times it, and ends with all the times, then each target beside its ratio."""

import pytest

from benchmarks import targets
from benchmarks.measuring import Bench, Results, is_full_size
from tests.support import GPU_BACKENDS, using

_results = Results()


@pytest.fixture
def bench(benchmark):
    """`bench(work, contender, run, ...)`: see `Bench.__call__`. One use a test."""
    return Bench(benchmark, _results)


@pytest.fixture
def report():
    """`report(work, contender, value, unit)` adds a figure that is not a time. A value of `None` shows as missing."""
    return _results.add


@pytest.fixture(params=GPU_BACKENDS)
def gpu_backend(request):
    with using(request.param):
        yield request.param


@pytest.fixture(params=["webgpu", "opengl-compute", "vulkan"])
def compute_backend(request):
    with using(request.param):
        yield request.param


def pytest_terminal_summary(terminalreporter):
    if _results.works:
        terminalreporter.section("ratios, each against the first line of its work")
        terminalreporter.write_line(_results.table())
    if _results.works and is_full_size():
        terminalreporter.section("targets: how many times better ours is, of how many it should be")
        terminalreporter.write_line(targets.table(_results.works))
