"""Greedy non-maximum suppression."""

from typing import Any

from shadergrad.core.graph.primitive import Batched, Primitive
from shadergrad.primitives.rules import merged


def _batch(use: Batched) -> Any:
    if use.is_mapped[2]:
        return NotImplemented
    return use.apply(use.attrs, merged(use.mapped(0)), merged(use.mapped(1)), use.inputs[2])


# Inputs: `candidates` (B, N) bool; `boxes` (B, N, 4) as (x1, y1, x2, y2), best first; a 0-d `threshold` of their type.
# A candidate stays unless its intersection over union with an earlier one that stays is above the threshold.
SUPPRESS = Primitive("non_max_suppression", lambda _, candidates, boxes, threshold: candidates, batch=_batch)
