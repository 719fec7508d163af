"""Embeddings and bags of them, and their gradients."""

from typing import Any

import shadergrad as sg
from shadergrad import Tensor, nn
from shadergrad.core.sizes import is_same
from shadergrad.pytorch.operators.indexing import reduced_into
from shadergrad.pytorch.table import operator

_SUM, _MEAN, _MAX = range(3)


def _uses(indices: Tensor, rows: int) -> Tensor:
    """For each index, how often it occurs."""
    return sg.take(sg.scatter_add(sg.zeros(rows), indices, 1), indices)[..., None]


@operator("embedding")
def embedding(
    weight: Tensor, indices: Tensor, padding_idx: int = -1, scale_grad_by_freq: bool = False, sparse: bool = False
) -> Tensor:
    rows = nn.embedding(indices, weight, None if is_same(padding_idx, -1) else padding_idx)
    if not scale_grad_by_freq:
        return rows
    constant = sg.stop_gradient(rows)
    return sg.where(sg.isfinite(rows), constant + (rows - constant) / _uses(indices, weight.shape[0]), rows)


@operator("embedding_dense_backward")
def embedding_backward(g: Tensor, indices: Tensor, rows: int, padding_idx: int, scale_grad_by_freq: bool) -> Tensor:
    g = g / _uses(indices, rows) if scale_grad_by_freq else g
    g = g if padding_idx == -1 else sg.where((indices == padding_idx)[..., None], 0, g)
    return sg.scatter_add(sg.zeros((rows, g.shape[-1]), dtype=g.dtype), indices, g)


def _bags(indices: Tensor, offsets: Tensor, count: int, padding_idx: int) -> Tensor:
    """The bag of each index. One more takes what belongs in none."""
    bags = sg.searchsorted(offsets, sg.arange(indices.size, dtype=offsets.dtype), side="right") - 1
    return sg.where(indices == padding_idx, count, bags)


def _has_no_notes(node: Any) -> bool:
    """The second and third results are for PyTorch's own backward kernels."""
    return not any(user.args[1] in (1, 2) and user.users for user in node.users)


@operator("_embedding_bag _embedding_bag_forward_only", when=_has_no_notes)
def embedding_bag(
    weight: Tensor, indices: Tensor, offsets: Tensor, scale_grad_by_freq: bool = False, mode: int = _SUM,
    sparse: bool = False, factors: Tensor | None = None, include_last_offset: bool = False, padding_idx: int = -1,
) -> tuple[Any, ...]:  # fmt: skip
    count = offsets.shape[0] - include_last_offset
    bags, shape = _bags(indices, offsets, count, padding_idx), (count + 1, weight.shape[1])
    rows = embedding(weight, indices, -1, scale_grad_by_freq)
    rows = rows if factors is None else rows * factors[:, None]
    result = reduced_into(sg.zeros(shape, dtype=rows.dtype), bags, rows, ("sum", "mean", "amax")[mode], False)

    def winners() -> Tensor:
        if mode != _MAX or not indices.size:
            return sg.zeros((count, shape[1]) if mode == _MAX else count)
        places = sg.where(rows == result[bags], sg.arange(indices.size)[:, None], indices.size)
        first = sg.full(shape, indices.size).at[bags].min(places)[:count]
        return indices[sg.minimum(first, indices.size - 1)]

    return result[:count], None, None, winners


def _spread(g: Tensor, bags: Tensor) -> Tensor:
    return sg.pad(g, [(0, 1), (0, 0)])[bags]


@operator("_embedding_bag_backward", unread=(3, 4))
def embedding_bag_backward(
    g: Tensor, indices: Tensor, offsets: Tensor, _bags_note: None, _sizes_note: None, winners: Tensor, rows: int,
    scale_grad_by_freq: bool, mode: int, sparse: bool, factors: Tensor | None, padding_idx: int = -1,
) -> Tensor:  # fmt: skip
    bags = _bags(indices, offsets, g.shape[0], padding_idx)
    sizes = sg.scatter_add(sg.zeros(g.shape[0] + 1), bags, 1)[:-1, None]
    if mode == _MAX:
        return sg.zeros((rows, g.shape[1])).at[winners, sg.arange(g.shape[1])].add(sg.where(sizes > 0, g, 0))
    terms = _spread(g / sg.maximum(sizes, 1) if mode == _MEAN else g, bags)
    terms = terms if factors is None else terms * factors[:, None]
    return embedding_backward(terms, indices, rows, -1, scale_grad_by_freq)


@operator("_embedding_bag_per_sample_weights_backward", unread=(4,))
def factors_backward(
    g: Tensor, weight: Tensor, indices: Tensor, offsets: Tensor, _bags_note: None, mode: int, padding_idx: int = -1
) -> Tensor:
    return sg.sum(_spread(g, _bags(indices, offsets, g.shape[0], padding_idx)) * weight[indices], axis=1)
