"""Matrix products, and distances between rows."""

from typing import Any

import numpy as np

import shadergrad as sg
from shadergrad import Tensor, nn
from shadergrad.pytorch.operators.common import gradients
from shadergrad.pytorch.table import argument, operator

operator("mm.default bmm.default matmul mv dot")(lambda x, y: x @ y)


@operator("linear", when=lambda node: argument(node, "weight").ndim == 2)
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if bias is None or bias.shape == weight.shape[:1]:
        return nn.linear(x, weight, bias)
    return nn.linear(x, weight) + bias


def _added(x: Tensor, product: Tensor, beta: Any, alpha: Any) -> Tensor:
    """With `beta` at 0, not even a NaN in `x` counts."""
    product = product if alpha == 1 else product * alpha
    return product if beta == 0 else product + (x if beta == 1 else x * beta)


operator("addmm.default baddbmm.default addmv")(lambda x, a, b, *, beta=1, alpha=1: _added(x, a @ b, beta, alpha))
operator("addbmm")(lambda x, a, b, *, beta=1, alpha=1: _added(x, (a @ b).sum(0), beta, alpha))


@operator("_trilinear")
def trilinear(a: Tensor, b: Tensor, c: Tensor, *axes: Any) -> Tensor:
    """`axes` are those that each factor lacks, then those to sum over."""
    *lacking, summed = axes[:4]
    letters = "abcdefghijklmnopqrstuvwxyz"[: a.ndim + len(lacking[0])]

    def without(gaps: Any) -> str:
        return "".join(letter for axis, letter in enumerate(letters) if axis not in gaps)

    return sg.einsum(f"{','.join(map(without, lacking))}->{without(summed)}", a, b, c)


@operator("_cdist_forward")
def cdist(x: Tensor, y: Tensor, p: float, compute_mode: int | None = None) -> Tensor:
    differences = x[..., :, None, :] - y[..., None, :, :]
    return sg.linalg.vector_norm(differences, axis=-1, ord=p) if differences.size else differences.sum(-1)


@operator("_cdist_backward", unread=(4,))
def cdist_backward(g: Tensor, x: Tensor, y: Tensor, p: float, _: None) -> Tensor:
    return gradients(lambda x: cdist(x, y, p), g, sg.broadcast_to(x, g.shape[:-2] + x.shape[-2:]))[0]


@operator("_pdist_forward")
def pdist(x: Tensor, p: float = 2) -> Tensor:
    first, second = np.triu_indices(x.shape[0], 1)
    differences = x[first] - x[second]
    return sg.linalg.vector_norm(differences, axis=-1, ord=p) if differences.size else differences.sum(-1)


operator("_pdist_backward", unread=(3,))(lambda g, x, p, _: gradients(lambda x: pdist(x, p), g, x)[0])
