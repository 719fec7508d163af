"""A quick run of the random half-precision graphs."""

import pytest

from tests.differential import half_precision
from tests.differential.generator import BATCH
from tests.differential.kinds import mismatches


@pytest.mark.costly
def test_random_graphs(backend):
    """Compiling is the cost on a GPU backend, and the choice of what to round is the same on the CPU."""
    batches = 300 if backend == "cpu" else 6
    assert not mismatches("half-precision", range(0, batches * BATCH, BATCH + 1), backend)


@pytest.mark.parametrize("fault", [float("nan"), 0.0, 1.1])
def test_the_comparison_sees_faults(monkeypatch, fault):
    results = half_precision.results
    monkeypatch.setattr(half_precision, "results", lambda *arguments: [results(*arguments)[0] * fault])
    assert len(mismatches("half-precision", range(0, 20 * BATCH, BATCH), "cpu")) >= 18
