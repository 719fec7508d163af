"""Fold constant per-channel scales and shifts, batch norm among them, into the convolution before them."""

import math
from typing import Any, NamedTuple

from shadergrad.core.engine import apply
from shadergrad.core.graph.nodes import Graph, Node
from shadergrad.core.graph.rewriting import rewrite
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.runtime.backend import Target
from shadergrad.primitives.convolution import BACKPROP_INPUT, CONV
from shadergrad.primitives.elementwise import MAP
from shadergrad.primitives.windows import as_nchw, in_layout


class _Affine(NamedTuple):
    """`conv * scale + shift`, where both are `None`, numbers, or constants with one value a channel."""

    conv: Node
    scale: Any = None
    shift: Any = None

    def then(self, op: str, value: Any) -> "_Affine":
        if op in ("add", "subtract"):
            signed = value if op == "add" else -value
            return self._replace(shift=signed if self.shift is None else self.shift + signed)
        scaled = xp.multiply if op == "multiply" else xp.divide
        scale = (
            value if op == "multiply" and self.scale is None else scaled(1 if self.scale is None else self.scale, value)
        )
        return _Affine(self.conv, scale, None if self.shift is None else scaled(self.shift, value))

    def build(self) -> Tensor:
        conv, window = self.conv, self.conv.attrs
        assert conv.primitive is not None
        x, w = map(Tensor, conv.inputs)
        if self.scale is not None:
            if conv.primitive is CONV or self.scale.size == 1:
                w = w * self.scale.reshape(-1, 1, 1, 1)
            else:
                grouped = w.reshape(window.groups, -1, *w.shape[1:])
                w = (grouped * self.scale.reshape(window.groups, 1, -1, 1, 1)).reshape(w.shape)
        y = apply(conv.primitive, window, x, w)
        return y if self.shift is None else y + self.shift.reshape(in_layout(window.layout, 1, -1, 1, 1))


def _per_channel(operand: Node, conv: Node) -> Tensor | None:
    shape = (1,) * (4 - len(operand.spec.shape)) + operand.spec.shape
    channels = as_nchw(conv.spec.shape, conv.attrs.layout)[1]
    fits = shape in ((1, 1, 1, 1), in_layout(conv.attrs.layout, 1, channels, 1, 1))
    return Tensor(operand).flatten() if operand.is_constant and fits else None


def _keeps_filter_finite(op: str, number: float) -> bool:
    """An infinite tap gives NaN wherever it meets a zero, in the padding too."""
    return math.isfinite(number) and (op != "divide" or number != 0)


def fold_scales(graph: Graph, target: Target) -> Graph:
    uses = graph.use_counts()
    affine: dict[Node, _Affine] = {}

    def rule(node: Node, original: Node) -> Tensor | None:
        if node.primitive in (CONV, BACKPROP_INPUT):
            # In float16 a scaled filter could overflow where the scaled result doesn't.
            foldable = node.spec.dtype.kind == "f" and node.spec.dtype.itemsize > 2
            if foldable and node.inputs[1].is_constant and not node.is_constant and node.spec.size:
                affine[original] = _Affine(node)
            return None
        if node.primitive is not MAP or node.attrs.name not in ("add", "subtract", "multiply", "divide"):
            return None
        op, terms = node.attrs.name, [node.attrs.terms[index] for index in node.attrs.terms[-1].args]
        for mine, other in (terms, terms[::-1]) if op in ("add", "multiply") else (terms,):
            source = original.inputs[mine.args[0]] if mine.op == "input" else None
            if source in affine and source is not None and uses[source] == 1 and source.spec == node.spec:
                value: Tensor | None
                if other.op == "constant":
                    number = node.attrs.constant(other)
                    value = xp.full(1, number, dtype=other.dtype) if _keeps_filter_finite(op, number) else None
                else:
                    value = _per_channel(node.inputs[other.args[0]], affine[source].conv)
                if value is not None:
                    affine[original] = affine[source].then(op, value)
                    return affine[original].build()
        return None

    return rewrite(graph, rule)
