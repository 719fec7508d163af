"""Functions whose result's shape depends on the values. Each reads one count back from the device."""

from typing import Any, NamedTuple

from shadergrad.core.dtypes import bool_
from shadergrad.core.engine import apply
from shadergrad.core.errors import TracingError
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.ops.cumulative import cumulative_sum
from shadergrad.ops.gathering import scatter_unchecked
from shadergrad.ops.scalar_calls import cast
from shadergrad.ops.sorting import argsort
from shadergrad.ops.transfer import as_tensor
from shadergrad.primitives.movement import TAKE
from shadergrad.primitives.scanning import shifted
from shadergrad.primitives.sorting import TRUE_POSITIONS


class UniqueAll(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def true_positions(operation: str, mask: Tensor) -> Tensor:
    try:
        count = int(mask.sum())
    except TracingError:
        raise TracingError(
            f"{operation}: the result's shape depends on the values of a traced tensor, and jit needs fixed shapes. "
            "Use `where`, or do this outside jit."
        ) from None
    return apply(TRUE_POSITIONS, count, mask)


def nonzero(x: Any, /) -> tuple[Tensor, ...]:
    """For each axis, the indices of the elements that aren't zero, in row-major order."""
    x = as_tensor(x)
    if not x.ndim:
        raise ValueError("nonzero: a 0-d tensor has no indices")
    rest, indices = true_positions("nonzero", cast(x, bool_)), []
    for size in reversed(x.shape[1:]):
        indices.append(rest % size)
        rest = rest // size
    return (rest, *reversed(indices))


class _Groups:
    """The runs of equal values in a sorted tensor. Each NaN is a run of its own."""

    def __init__(self, operation: str, x: Any) -> None:
        self.x = as_tensor(x)
        self.order = argsort(self.x, axis=None)
        ascending = apply(TAKE, 0, self.x.flatten(), self.order)
        self.is_start = shifted(ascending[1:] != ascending[:-1], 0, min(1, self.x.size), 0, True)
        self.starts = true_positions(operation, self.is_start)
        self.values = apply(TAKE, 0, ascending, self.starts)

    def counts(self) -> Tensor:
        return shifted(self.starts, 0, 0, 1, self.x.size)[1:] - self.starts

    def inverse(self) -> Tensor:
        labels = cumulative_sum(self.is_start) - 1
        return scatter_unchecked(xp.zeros_like(labels), self.order, labels, 0, "replace").reshape(self.x.shape)


def unique_values(x: Any, /) -> Tensor:
    """The distinct values, ascending. No NaN equals another."""
    return _Groups("unique_values", x).values


def unique_counts(x: Any, /) -> UniqueCounts:
    """The distinct values, and how often each occurs."""
    groups = _Groups("unique_counts", x)
    return UniqueCounts(groups.values, groups.counts())


def unique_inverse(x: Any, /) -> UniqueInverse:
    """The distinct values, and the indices into them that rebuild `x`."""
    groups = _Groups("unique_inverse", x)
    return UniqueInverse(groups.values, groups.inverse())


def unique_all(x: Any, /) -> UniqueAll:
    """The distinct values, where each first occurs in the flattened `x`, the indices that rebuild `x`, and counts."""
    groups = _Groups("unique_all", x)
    return UniqueAll(groups.values, apply(TAKE, 0, groups.order, groups.starts), groups.inverse(), groups.counts())
