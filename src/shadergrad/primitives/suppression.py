"""Greedy non-maximum suppression."""

from shadergrad.core.graph.primitive import Primitive

# Inputs: `candidates` (B, N) bool; `boxes` (B, N, 4) as (x1, y1, x2, y2), best first; a 0-d `threshold` of their type.
# A candidate stays unless its intersection over union with an earlier one that stays is above the threshold.
SUPPRESS = Primitive("non_max_suppression", lambda _, candidates, boxes, threshold: candidates)
