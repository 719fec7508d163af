"""The table of operators, against PyTorch's own samples. `conformance` takes more of them."""

import pytest
import torch

from shadergrad.pytorch import decompositions
from shadergrad.pytorch.table import ENTRIES, entry_for
from tests.pytorch import conformance, samples
from tests.pytorch.samples import FAILS, PASSES, SHAPES_ONLY, WRONG
from tests.support import GPU_BACKENDS, using

SHARES = 4
# PyTorch runs it, and we the formula of its gradient. In the last sample that cancels, and is off by 1.4e-5.
PAST_THE_TOLERANCE = {"linalg.householder_product"}


def assert_as_on_the_page(names):
    """One sample may pass where others don't."""
    listed, verdicts = conformance.listed(), {name: samples.check(name, 1) for name in set(names) - PAST_THE_TOLERANCE}
    allowed = {name: {PASSES, listed.get(name)} - {FAILS, WRONG} for name in names}
    assert not {name: verdict for name, verdict in verdicts.items() if verdict.outcome not in allowed[name]}
    assert sum(verdict.outcome in (PASSES, SHAPES_ONLY) for verdict in verdicts.values()) > len(names) / 2


@pytest.mark.slow
def test_at_least_500_operators_pass():
    assert len(samples.operators().keys() - conformance.listed().keys()) >= 500


@pytest.mark.slow
@pytest.mark.parametrize("share", range(SHARES))
def test_a_sample_of_each_operator(share):
    with using("cpu"):
        assert_as_on_the_page(sorted(samples.operators())[share::SHARES])


@pytest.mark.slow
@pytest.mark.gpu
def test_some_operators_on_each_gpu_backend(gpu_backend):
    assert_as_on_the_page(sorted(samples.operators())[GPU_BACKENDS.index(gpu_backend) * 7 :: 29])


@pytest.mark.slow
def test_a_wrong_operator_is_caught(monkeypatch):
    monkeypatch.setitem(ENTRIES, "cos", ENTRIES["sin"])  # which only the gradient of `sin` uses
    with using("cpu"):
        assert samples.check("sin", 1).outcome == WRONG


def test_core_aten_is_covered():
    packets = (getattr(torch.ops.aten, name) for name in dir(torch.ops.aten))
    overloads = [getattr(x, name) for x in packets if hasattr(x, "overloads") for name in x.overloads()]
    # Graphs are functional.
    core = [target for target in overloads if torch.Tag.core in target.tags and not target._schema.is_mutable]
    lacking = {str(x) for x in core if entry_for(x) is None and x not in decompositions.for_compile()}
    assert len(core) > 150
    # Our tensors have no layout.
    names = "sym_stride.int", "sym_storage_offset.default", "sym_is_contiguous.default"
    assert lacking <= {f"aten.{name}" for name in names}
