"""Primitives that find positions. They order values as NumPy does: NaN after everything, and -0.0 equal to 0.0."""

from typing import NamedTuple

from shadergrad.core.dtypes import int32
from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.spec import Spec, spec_of


class ArgSort(NamedTuple):
    """The first `kept` positions along the middle axis of (outer, length, inner). Equal values keep their order."""

    descending: bool
    kept: int


ARGSORT = Primitive("argsort", lambda attrs, x: spec_of((x.shape[0], attrs.kept, x.shape[2]), int32))

# Inputs: an ascending vector that isn't empty, and the values to place in it. The attribute is "left" or "right".
SEARCH = Primitive("searchsorted", lambda side, ascending, values: spec_of(values.shape, int32))


def _true_positions_rule(count: int, mask: Spec) -> Spec:
    return spec_of((count,), int32)


def _true_positions(count: int, mask: Tensor) -> Tensor:
    return apply(SEARCH, "right", xp.cumulative_sum(mask.flatten()), xp.arange(count, device=mask.device))


# The flat positions at which a mask is true. The attribute is their count.
TRUE_POSITIONS = Primitive("true_positions", _true_positions_rule, decompose=_true_positions)
