"""The quick run of programs with state, and proof that it notices faults."""

import pytest

import shadergrad as sg
from shadergrad.transforms.guards import Guards
from shadergrad.transforms.holders import Snapshot
from shadergrad.transforms.tracer import Effects
from tests.differential.generator import BATCH
from tests.differential.kinds import mismatches


@pytest.mark.costly
def test_programs_with_state_agree_with_numpy(backend):
    reports = mismatches("state", range(0, 50 * BATCH, 3) if backend == "cpu" else range(0, 6 * BATCH, 5), backend)
    assert not reports, "\n\n".join(reports)


@pytest.mark.parametrize(
    ("owner", "name", "fault"),
    [
        (Snapshot, "edits", lambda self: []),
        (Guards, "rebound_attribute", lambda self: None),
        (Effects, "conflicts", lambda *_: {}),
        (sg.optim.optimizers, "_whole_gradients", sg.tree_leaves),
    ],
)
def test_a_fault_is_noticed(monkeypatch, owner, name, fault):
    monkeypatch.setattr(owner, name, fault)
    assert any(mismatches("state", [seed], "cpu") for seed in range(0, 200 * BATCH, BATCH))
