"""Primitives that sort and search. They order values as NumPy does: NaN after everything, and -0.0 equal to 0.0."""

from typing import Any, NamedTuple

from shadergrad.core.dtypes import int32
from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Batched, Primitive, like_first_input
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.spec import Spec, spec_of
from shadergrad.primitives.gathering import GATHER
from shadergrad.primitives.rules import first_axis


class ArgSort(NamedTuple):
    """The first `kept` positions along the middle axis of (outer, length, inner). Equal values keep their order."""

    descending: bool
    kept: int


ARGSORT = Primitive("argsort", lambda attrs, x: spec_of((x.shape[0], attrs.kept, x.shape[2]), int32), batch=first_axis)


def _sort_by_positions(descending: bool, x: Tensor) -> Tensor:
    return apply(GATHER, None, x, apply(ARGSORT, ArgSort(descending, x.shape[1]), x))


# The values in that order. The attribute is `descending`.
SORT = Primitive("sort", like_first_input, decompose=_sort_by_positions, batch=first_axis)


def _search_batch(use: Batched) -> Any:
    """With a vector for each example, it bisects them all at once."""
    if not use.is_mapped[0]:
        return use.apply(use.attrs, *use.inputs)
    ascending, values = use.inputs[0], use.mapped(1).reshape(use.size, -1)
    length, count = ascending.shape[1], xp.zeros_like(values, dtype=int32)
    for bit in reversed(range(length.bit_length())):
        trial = count + (1 << bit)
        last = xp.take_along_axis(ascending, xp.minimum(trial, length) - 1, axis=1)
        is_before = (
            (last < values) | (xp.isnan(values) & ~xp.isnan(last))
            if use.attrs == "left"
            else (last <= values) | xp.isnan(values)
        )
        count = xp.where(is_before & (trial <= length), trial, count)
    return count


# Inputs: an ascending vector that isn't empty, and the values to place in it. The attribute is "left" or "right".
SEARCH = Primitive("searchsorted", lambda side, ascending, values: spec_of(values.shape, int32), batch=_search_batch)


def _true_positions_rule(count: int, mask: Spec) -> Spec:
    return spec_of((count,), int32)


def _true_positions(count: int, mask: Tensor) -> Tensor:
    return apply(SEARCH, "right", xp.cumulative_sum(mask.flatten()), xp.arange(count, device=mask.device))


# The flat positions at which a mask is true. The attribute is their count.
TRUE_POSITIONS = Primitive("true_positions", _true_positions_rule, decompose=_true_positions)
