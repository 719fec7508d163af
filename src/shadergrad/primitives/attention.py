"""Scaled dot-product attention. The attribute is the scale."""

import itertools
import operator
from typing import NamedTuple

from shadergrad.core.dtypes import float32, promote
from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.options import autocasting
from shadergrad.core.spec import Shape, Spec, spec_of
from shadergrad.primitives.autocast import with_widening
from shadergrad.primitives.normalization import SOFTMAX
from shadergrad.primitives.views import View


def attention_weights(scale: float, q: Tensor, k: Tensor, mask: Tensor | None = None) -> Tensor:
    """In at least single precision: the scores of float16 values overflow."""
    wide = promote(q.dtype, float32)
    scores = (q.astype(wide) @ k.astype(wide).mT) * scale
    return apply(SOFTMAX, 2, scores if mask is None else scores + mask.astype(wide))


def _rule(scale: float, q: Spec, k: Spec, v: Spec, mask: Spec | None = None) -> Spec:
    return spec_of((*q.shape[:2], v.shape[2]), q.dtype)


def _decompose(scale: float, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> Tensor:
    with autocasting(None):
        return (attention_weights(scale, q, k, mask) @ v).astype(q.dtype)


# q is (B, M, D), k is (B, N, D) and v is (B, N, E), with N > 0. An optional mask, added to the scores, broadcasts
# to (B, M, N).
ATTENTION = with_widening(Primitive("attention", _rule, decompose=_decompose))


class Strided(NamedTuple):
    """Each view is (sequences, heads, rows, columns), where sequences times heads is attention's B."""

    scale: float
    operands: tuple[View, ...]
    result: View
    shape: Shape  # of the tensor that `result` is a view of

    def __str__(self) -> str:
        return str(self.scale)


def by_heads(view: View, shape: Shape) -> View | None:
    """`view` in this 3-D shape, with the batch split in two axes wherever its stride changes."""
    batch, rows, columns = shape
    inner = itertools.accumulate((size for size, _ in view.runs()), operator.mul)
    splits = [size // (rows * columns) for size in inner if size % (rows * columns) == 0]
    found = (view.reshaped((batch // heads, heads, rows, columns)) for heads in (batch, *splits))
    return next((view for view in found if view is not None), None)


def as_strided(scale: float, *inputs: Spec) -> Strided:
    """Plain attention's attributes."""
    (batch, queries, _), (_, keys, width) = inputs[0].shape, inputs[2].shape
    views = [View.whole((1, *spec.shape)) for spec in inputs[:3]]
    views += [View.whole(mask.shape).broadcast((1, batch, queries, keys)) for mask in inputs[3:]]
    return Strided(scale, tuple(views), View.whole((1, batch, queries, width)), (batch, queries, width))


# Attention on views of its inputs, whose result is a view too. A pass makes it, and only where it has a kernel.
STRIDED_ATTENTION = with_widening(
    Primitive("strided_attention", lambda attrs, q, *others: spec_of(attrs.shape, q.dtype))
)
