"""Which nodes can be computed at any one position, from what, and at what cost."""

import math
from typing import Any, NamedTuple

from shadergrad.core.graph.nodes import Node, unreshaped
from shadergrad.core.graph.primitive import Primitive
from shadergrad.core.planning import reuse
from shadergrad.core.planning.kernels import count_named_kernels
from shadergrad.core.runtime.backend import Target
from shadergrad.core.sizes import is_same
from shadergrad.core.spec import Spec
from shadergrad.primitives.autocast import plain_form
from shadergrad.primitives.elementwise import FUSED, MAP, Formula
from shadergrad.primitives.movement import CONCAT, PAD, SET_SLICE, SLICE, TAKE, TRANSPOSE
from shadergrad.primitives.reductions import ARG_REDUCE, REDUCE
from shadergrad.primitives.updates import DYNAMIC_SLICE, UPDATE_SLICE
from shadergrad.primitives.view_formulas import cost_of

_KNOWN = (MAP, SLICE, TRANSPOSE, PAD, CONCAT, TAKE, DYNAMIC_SLICE, UPDATE_SLICE, REDUCE, ARG_REDUCE)
_MOST_PARTS = 16  # of a concatenation: every position pays for all of them


class Roll(NamedTuple):
    """In place of a concatenation's axis, if its parts are one tensor from `cut` on, and up to there."""

    axis: int
    cut: int


class Operation(NamedTuple):
    """A node as a primitive that gives `spec`, and perhaps a formula after it. A map has only the formula."""

    primitive: Primitive | None
    attrs: Any
    spec: Spec
    operands: tuple[Node, ...]
    indices: tuple[Node, ...] = ()  # further inputs, which are always stored
    formula: Formula | None = None
    formula_operands: tuple[Node, ...] = ()

    @property
    def sources(self) -> list[Node]:
        return [unreshaped(node) for node in (*self.operands, *self.formula_operands)]

    @property
    def cost(self) -> int:
        return sum(cost_of(term.op) for term in self.formula.terms) if self.formula else 0

    @property
    def is_reduction(self) -> bool:
        return self.primitive in (REDUCE, ARG_REDUCE)

    @property
    def is_view(self) -> bool:
        """Whether it only says where each element is."""
        return self.primitive in (None, SLICE, TRANSPOSE, PAD, CONCAT) and self.cost == 0

    @property
    def reduced_count(self) -> int:
        return math.prod(self.operands[0].spec.shape[axis] for axis in self.attrs.axes)


def known_primitives(target: Target) -> set[Primitive | None]:
    """A kernel that a user registered for one of them must still get its calls."""
    known: set[Primitive | None] = {x for x in _KNOWN if not count_named_kernels(x, target)}
    return known - {UPDATE_SLICE} if count_named_kernels(SET_SLICE, target) else known


def _as_roll(axis: int, spec: Spec, parts: tuple[Node, ...]) -> Operation | None:
    if len(parts) != 2 or any(part.primitive is not SLICE for part in parts):
        return None
    (tail, head), source = (part.attrs for part in parts), parts[0].inputs[0]
    zeros, ones, cut = (0,) * len(spec.shape), (1,) * len(spec.shape), head.shape[axis]
    is_roll = (
        parts[1].inputs[0] is source
        and source.spec == spec
        and is_same((head.starts, head.steps, tail.steps), (zeros, ones, ones))
        and tail.starts == (*zeros[:axis], cut, *zeros[axis + 1 :])
    )
    return Operation(CONCAT, Roll(axis, cut), spec, (source,)) if is_roll else None


def _head(primitive: Primitive | None, attrs: Any, spec: Spec, inputs: tuple[Node, ...]) -> Operation | None:
    if primitive is CONCAT:
        parts = tuple(part for part in inputs if part.spec.size)
        if len(parts) > _MOST_PARTS:
            return None
        return _as_roll(attrs, spec, parts) or Operation(CONCAT, attrs, spec, parts)
    if not all(node.spec.size for node in inputs):
        return None
    if primitive is UPDATE_SLICE:
        # Writing a small part in place costs less than going over the whole.
        is_small_part = spec.nbytes >= reuse.MIN_BYTES and 2 * math.prod(attrs.slice.shape) <= spec.size
        if attrs.axes or is_small_part or any(step < 0 for step in attrs.slice.steps):
            return None
    if primitive in (TAKE, DYNAMIC_SLICE):
        return Operation(primitive, attrs, spec, inputs[:1], inputs[1:])
    return Operation(primitive, attrs, spec, inputs)


def operation_of(node: Node, known: set[Primitive | None]) -> Operation | None:
    primitive = node.attrs.primitive if node.primitive is FUSED else node.primitive
    if plain_form(primitive) not in known or not node.spec.size:
        return None
    if primitive is MAP:
        return Operation(None, None, node.spec, (), (), node.attrs, node.inputs)
    if node.primitive is not FUSED:
        return _head(plain_form(primitive), node.attrs, node.spec, node.inputs)
    _, attrs, arity, formula = node.attrs
    assert primitive is not None
    spec = primitive.rule(attrs, *(x.spec for x in node.inputs[:arity]))
    head = _head(plain_form(primitive), attrs, spec, node.inputs[:arity])
    return head and head._replace(formula=formula, formula_operands=node.inputs[arity:])
