"""`pytest benchmarks` checks each result, times it, and ends with a table of absolute times and ratios."""

import pytest

from benchmarks.measuring import Bench, Results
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
