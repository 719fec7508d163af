"""Fold constant per-channel scales and shifts, batch norm among them, into the convolution before them.

Folding changes the order of operations, which is mere rounding only while nothing overflows, underflows or cancels.
So it looks at the values. What it leaves runs as written, usually as the convolution's epilogue.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from shadergrad.core.dtypes import HostArray, float32, float64
from shadergrad.core.engine import apply
from shadergrad.core.graph.nodes import Graph, Node
from shadergrad.core.graph.rewriting import rewrite
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.runtime.backend import Target
from shadergrad.core.sizes import is_symbolic
from shadergrad.passes.constants import Constants
from shadergrad.primitives.convolution import BACKPROP_INPUT, CONV
from shadergrad.primitives.elementwise import MAP
from shadergrad.primitives.windows import as_nchw, in_layout

_MOST_STEPS = 8  # so that a long chain isn't walked once for each link
_LARGEST = 2.0**16  # tap or growth: a sum then overflows only for inputs near the end of float32's range
_SMALLEST = 2.0**-100  # scale or channel of taps: a tap that underflows is then lost in its neighbours' rounding
_LARGEST_SHIFT = 2.0**10  # shifts that cancel leave an error in proportion to their size
_SHIFTS, _SCALES = ("add", "subtract"), ("multiply", "divide")


class _Step(NamedTuple):
    op: str
    operand: Node | float  # a constant with one value, or one a channel


class _Chain(NamedTuple):
    """A convolution and the steps after it."""

    conv: Node
    steps: tuple[_Step, ...] = ()

    def folded(self) -> Tensor:
        conv, window = self.conv, self.conv.attrs
        assert conv.primitive is not None
        x, w = map(Tensor, conv.inputs)
        scale: Any = None
        shift: Any = None
        for op, operand in self.steps:
            value = Tensor(operand).flatten() if isinstance(operand, Node) else xp.full(1, operand, dtype=x.dtype)
            if op in _SHIFTS:
                signed = value if op == "add" else -value
                shift = signed if shift is None else shift + signed
            else:
                scaled = xp.multiply if op == "multiply" else xp.divide
                scale = value if op == "multiply" and scale is None else scaled(1 if scale is None else scale, value)
                shift = None if shift is None else scaled(shift, value)
        if scale is not None:
            if conv.primitive is CONV or scale.size == 1:
                w = w * scale.reshape(-1, 1, 1, 1)
            else:
                grouped = w.reshape(window.groups, -1, *w.shape[1:])
                w = (grouped * scale.reshape(window.groups, 1, -1, 1, 1)).reshape(w.shape)
        y = apply(conv.primitive, window, x, w)
        return y if shift is None else y + shift.reshape(in_layout(window.layout, 1, -1, 1, 1))


def _is_per_channel(operand: Node, conv: Node) -> bool:
    shape = (1,) * (4 - len(operand.spec.shape)) + operand.spec.shape
    channels = as_nchw(conv.spec.shape, conv.attrs.layout)[1]
    return operand.is_constant and shape in ((1, 1, 1, 1), in_layout(conv.attrs.layout, 1, channels, 1, 1))


def _is_moderate(sizes: HostArray) -> bool:
    return bool(np.all((sizes == 0) | ((sizes >= _SMALLEST) & (sizes <= _LARGEST))))


def _safe_scale(steps: tuple[_Step, ...], constants: Constants) -> HostArray | None:
    """The size of the scale that the steps come to, if merging them changes no more than rounding."""
    scale, growth, shift = np.ones(1), np.ones(1), np.zeros(1)
    may_make_negative_zero = False
    for op, operand in steps:
        known = operand if isinstance(operand, float) else constants.value(operand)
        if known is None:
            return None
        value = np.ravel(known).astype(float64)
        if op in _SHIFTS:
            shift = shift + np.abs(value)
            may_make_negative_zero &= op != "add"
        else:
            factor = np.abs(value if op == "multiply" else 1 / value)
            scale, growth, shift = scale * factor, growth * np.maximum(factor, 1), shift * factor
            may_make_negative_zero |= bool(np.any(value <= 0))
        if not (np.all(np.isfinite(value) & (shift <= _LARGEST_SHIFT) & (growth <= _LARGEST)) and _is_moderate(scale)):
            return None
    return None if may_make_negative_zero else scale


def _largest_taps(conv: Node, constants: Constants) -> HostArray | None:
    """For each channel of the result."""
    w = constants.value(conv.inputs[1])
    if w is None or not w.size:
        return None
    if conv.primitive is BACKPROP_INPUT:
        w = w.reshape(conv.attrs.groups, -1, w.shape[1], w[0, 0].size).swapaxes(1, 2)
    axes = (1, 2, 3) if conv.primitive is CONV else (2, 3)
    return np.maximum(w.max(axes), -w.min(axes)).ravel().astype(float64)  # type: ignore[no-any-return]


def _step_after(source: Node, node: Node, original: Node) -> _Step | None:
    """`node` as a step after `source`, which is an input of its `original`."""
    formula = node.attrs
    if is_symbolic(formula.constants):
        return None
    first, second = (formula.terms[index] for index in formula.terms[-1].args)
    for mine, other in [(first, second), (second, first)][: 2 if formula.name in ("add", "multiply") else 1]:
        if mine.op == "input" and original.inputs[mine.args[0]] is source:
            is_number = other.op == "constant"
            return _Step(formula.name, float(formula.constant(other)) if is_number else node.inputs[other.args[0]])
    return None


def fold_scales(graph: Graph, target: Target) -> Graph:
    uses, constants = graph.use_counts(), Constants()
    chains: dict[Node, _Chain] = {}
    largest_taps = cache(lambda conv: _largest_taps(conv, constants))

    def is_safe(chain: _Chain) -> bool:
        with np.errstate(all="ignore"):
            scale = _safe_scale(chain.steps, constants)
            if scale is None or all(step.op in _SHIFTS for step in chain.steps):
                return scale is not None
            taps = largest_taps(chain.conv)
            return taps is not None and _is_moderate(taps) and _is_moderate(taps * scale)

    def rule(node: Node, original: Node) -> Tensor | None:
        if node.primitive in (CONV, BACKPROP_INPUT):
            # A scaled filter in half precision would overflow, or be rounded a second time.
            foldable = node.spec.dtype in (float32, float64)
            if foldable and node.inputs[1].is_constant and not node.is_constant and node.spec.size:
                chains[original] = _Chain(node)
            return None
        if node.primitive is not MAP or node.attrs.name not in _SHIFTS + _SCALES:
            return None
        for source in original.inputs:
            if source in chains and uses[source] == 1 and source.spec == node.spec:
                conv, steps = chains[source]
                step = _step_after(source, node, original) if len(steps) < _MOST_STEPS else None
                if step and (isinstance(step.operand, float) or _is_per_channel(step.operand, conv)):
                    chain = chains[original] = _Chain(conv, (*steps, step))
                    is_bias_alone = not steps and step.op in _SHIFTS  # it stays as it is, whatever its values
                    return chain.folded() if is_bias_alone or is_safe(chain) else None
        return None

    return rewrite(graph, rule)
