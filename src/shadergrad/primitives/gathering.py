"""Reading and writing by index along the middle axis of (outer, length, inner).

Negative indices count from the end, and those out of range are clamped.
"""

from typing import Any, NamedTuple

from shadergrad.core.dtypes import int32, is_unsigned
from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Application, Batched, Perturbed, Primitive, like_first_input
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.spec import Shape, Spec, broadcast, spec_of
from shadergrad.primitives.rules import linear, shared_or_own


class Scatter(NamedTuple):
    combine: str  # "replace", where the last update wins, or the scalar that combines two values
    name: str = "scatter"


def _gather_rule(_: None, x: Spec, indices: Spec) -> Spec:
    return spec_of((x.shape[0], indices.shape[1], x.shape[2]), x.dtype)


def _gather_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    x, indices = use.inputs
    return scatter_along(xp.zeros_like(x), indices, g, "add")


def _gather_batch(use: Batched) -> Any:
    if use.is_mapped[0]:
        return shared_or_own(1)(use)
    (x, indices), (outer, picks, inner) = use.inputs, use.outputs[0].shape
    as_more_picks = indices.swapaxes(0, 1).reshape(indices.shape[1], use.size * picks, indices.shape[3])
    return use.apply(None, x, as_more_picks).reshape(outer, use.size, picks, inner).swapaxes(0, 1)


# The indices have the shape (outer or 1, picks, inner or 1).
GATHER = Primitive("gather", _gather_rule, _gather_gradient, tangent=linear, batch=_gather_batch)


def scatter_along(x: Tensor, indices: Tensor, updates: Tensor, combine: str) -> Tensor:
    """`SCATTER` for any indices that `GATHER` takes."""
    outer, length, inner = x.shape
    if not updates.size:
        return x.copy()
    if indices.shape[2] == 1:
        return apply(SCATTER, Scatter(combine), x, indices, updates)
    as_rows = (t.mT.reshape(outer * inner, -1, 1) for t in (x, xp.broadcast_to(indices, updates.shape), updates))
    return apply(SCATTER, Scatter(combine), *as_rows).reshape(outer, inner, length).mT


def _scatter_gradient(g: Tensor, use: Application, index: int) -> Tensor:
    (x, indices, updates), combine = use.inputs, use.attrs.combine

    def gathered(values: Tensor) -> Tensor:
        return apply(GATHER, None, values, indices)

    def scattered(start: Any, values: Tensor, how: str) -> Tensor:
        return scatter_along(xp.full_like(x, start, dtype=values.dtype), indices, values, how)

    if combine == "add":
        return gathered(g) if index else g
    if combine == "replace":
        turns = xp.broadcast_to(xp.arange(indices.shape[1], device=x.device).reshape(1, -1, 1), indices.shape)
        nobody = xp.full((indices.shape[0], x.shape[1], 1), -1, device=x.device)
        winners = scatter_along(nobody, indices, turns, "replace")
        return xp.where(gathered(winners) == turns, gathered(g), 0) if index else xp.where(winners < 0, g, 0)
    if combine == "multiply":
        if not index:
            return g * scattered(1, updates, "multiply")
        # The product of the others, without dividing by a zero.
        is_zero = (updates == 0).astype(int32)
        safe, zeros = xp.where(is_zero, 1, updates), xp.where(is_zero, updates, 0)
        other_zeros = gathered(scattered(0, is_zero, "add")) - is_zero
        zero_factor = xp.where(other_zeros == 1, gathered(scattered(0, zeros, "add")) - zeros, other_zeros == 0)
        return gathered(g * x * scattered(1, safe, "multiply")) / safe * zero_factor
    # The winners share the gradient equally.
    x_wins, updates_win = (x == use.output) | xp.isnan(x), (updates == gathered(use.output)) | xp.isnan(updates)
    share = g / scatter_along(x_wins.astype(int32), indices, updates_win.astype(int32), "add")
    return xp.where(updates_win, gathered(share), 0) if index else xp.where(x_wins, share, 0)


def _scatter_tangent(use: Perturbed) -> Any:
    return linear(use) if use.attrs.combine in ("add", "replace") else NotImplemented


# Inputs: x, indices (outer or 1, picks, 1) and updates (outer, picks, inner), with at least one pick.
SCATTER = Primitive("scatter", like_first_input, _scatter_gradient, tangent=_scatter_tangent, batch=shared_or_own(1))


def position(index: Tensor, length: int) -> Tensor:
    """The index as an int32 that counts from the start, and is clamped."""
    if index.dtype.itemsize < 4:
        index = index.astype(int32)
    index = xp.minimum(index, length - 1)
    if is_unsigned(index.dtype):
        return index.astype(int32)
    index = xp.maximum(index, -length).astype(int32)
    return xp.where(index < 0, index + length, index)


def is_inside(index: Tensor, length: int) -> Tensor:
    """Whether the index needs no clamping."""
    return (index >= -length) & (index < length)


def _ravel(shape: Shape, *indices: Tensor) -> Tensor:
    flat = position(indices[0], shape[0])
    for index, length in zip(indices[1:], shape[1:], strict=True):
        flat = flat * length + position(index, length)
    return flat


def _ravel_rule(shape: Shape, *indices: Spec) -> Spec:
    return spec_of(broadcast("index", *(index.shape for index in indices)), int32)


# From one index for each axis of the shape in its attributes, the row-major position.
RAVEL = Primitive("ravel", _ravel_rule, decompose=_ravel)
