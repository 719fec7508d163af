"""Attention on views of its inputs, whose result is a view too. Passes make these, and only where they have kernels."""

import itertools
import operator
from typing import Any, NamedTuple

from shadergrad.core.dtypes import float32
from shadergrad.core.graph.primitive import Primitive
from shadergrad.core.spec import Shape, Spec, spec_of
from shadergrad.primitives.attention import ATTENTION, STRUCTURED_ATTENTION
from shadergrad.primitives.autocast import with_widening
from shadergrad.primitives.views import View


class Strided(NamedTuple):
    """Each view is (sequences, heads, rows, columns), where sequences times heads is its tensor's batch."""

    scale: Any  # the plain form's attributes: a float, or a `Sight`
    operands: tuple[View, ...]  # positions have none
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


def as_strided(attrs: Any, *inputs: Spec) -> Strided:
    """A plain form's attributes."""
    (batch, queries, _), (_, keys, width) = inputs[0].shape, inputs[2].shape
    views = [View.whole((1, *spec.shape)) for spec in inputs[:3]]
    views += [View.whole(x.shape).broadcast((1, batch, queries, keys)) for x in inputs[3:] if len(x.shape) == 3]
    return Strided(attrs, tuple(views), View.whole((1, batch, queries, width)), (batch, queries, width))


def _rule(attrs: Strided, q: Spec, *others: Spec) -> Spec:
    return spec_of(attrs.shape, q.dtype)


STRIDED_ATTENTION = with_widening(Primitive("strided_attention", _rule))
STRIDED_STRUCTURED_ATTENTION = with_widening(Primitive("strided_structured_attention", _rule))
STRIDED_FORMS: dict[Primitive | None, Primitive] = {
    ATTENTION: STRIDED_ATTENTION,
    STRUCTURED_ATTENTION: STRIDED_STRUCTURED_ATTENTION,
}


def _gradient_rule(attrs: Strided, *inputs: Spec) -> Spec:
    return spec_of(attrs.shape, float32)


# Attention's gradient in two launches. The inputs are q, k, v, the result's gradient, one more, and the mask or the
# positions. For the first that one is the result, and each row of the queries' gradient is followed by a quad: the
# row's largest score, the reciprocal of its weights' total, and the result's product with its gradient. The second
# reads that tensor, and gives the gradients of a key and its value side by side, for each query head.
QUERY_GRADIENT = Primitive("attention_query_gradient", _gradient_rule)
KEY_GRADIENT = Primitive("attention_key_gradient", _gradient_rule)
