"""Spare multi-head attention its copies: one product for queries, keys and values, and heads read where they lie."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from shadergrad.core.dtypes import DType
from shadergrad.core.engine import apply
from shadergrad.core.graph.nodes import Graph, Node, is_read_once, reshaped, unreshaped
from shadergrad.core.graph.primitive import RESHAPE, Primitive
from shadergrad.core.graph.rewriting import rewrite
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.planning.lowering import kernel_for
from shadergrad.core.runtime.backend import Target
from shadergrad.core.sizes import is_same
from shadergrad.core.spec import Shape, spec_of
from shadergrad.primitives.attention import ATTENTION, STRUCTURED_ATTENTION, Sight
from shadergrad.primitives.autocast import form_for, plain_form
from shadergrad.primitives.elementwise import MAP, is_cast
from shadergrad.primitives.matmul import MATMUL
from shadergrad.primitives.movement import SLICE, TRANSPOSE, inverse_order
from shadergrad.primitives.strided_attention import (
    KEY_GRADIENT,
    QUERY_GRADIENT,
    STRIDED_FORMS,
    Strided,
    as_strided,
    by_heads,
)
from shadergrad.primitives.views import View

_MOST_MOVES = 12  # how far copies are followed, so that a long chain isn't walked once for each link


def _moves(node: Node) -> list[Node]:
    """`node`, and what it was copied from without arithmetic, back to the first tensor that was computed."""
    chain = [node]
    while len(chain) < _MOST_MOVES and (
        node.primitive in (RESHAPE, TRANSPOSE, SLICE) or (node.primitive is MAP and node.attrs.name == "copy")
    ):
        chain.append(node := node.inputs[0])
    return chain


def _view(chain: list[Node]) -> View | None:
    """The chain's first tensor as a view of its last, except for a final reshape."""
    view = View.whole(chain[-1].spec.shape)
    for node in reversed(chain[:-1]):
        if node.primitive is not RESHAPE:
            if (shaped := view.reshaped(node.inputs[0].spec.shape)) is None:
                return None
            if node.primitive is TRANSPOSE:
                view = shaped.transposed(node.attrs)
            else:
                view = shaped.sliced(node.attrs) if node.primitive is SLICE else shaped.broadcast(node.spec.shape)
    return view


def _operand_view(chain: list[Node], shape: Shape) -> View | None:
    """The chain's first tensor, broadcast to the 3-D `shape`, as a view of its last."""
    own = (1, 1, *chain[0].spec.shape)[-3:]
    view = _view(chain)
    view = view and by_heads(view, own)
    return view and view.broadcast((*(view.shape[:2] if own[0] == shape[0] else (1, shape[0])), *shape[1:]))


def _strided_node(attrs: Strided, inputs: Sequence[Node], dtype: DType) -> Node:
    strided = STRIDED_FORMS[STRUCTURED_ATTENTION if isinstance(attrs.scale, Sight) else ATTENTION]
    primitive = form_for(strided, inputs[0].spec.dtype, dtype)
    return Node(spec_of(attrs.shape, dtype), inputs[0].device, primitive, attrs, tuple(inputs))


def _strided(attrs: Strided, inputs: Sequence[Node], dtype: DType, target: Target) -> Node | None:
    node = _strided_node(attrs, inputs, dtype)
    return node if kernel_for(node, target) else None


def _can_be_strided(node: Node, target: Target) -> bool:
    """Not where a user's kernel for plain attention would be passed over."""
    if plain_form(node.primitive) not in STRIDED_FORMS or not node.spec.size or not (plain := kernel_for(node, target)):
        return False
    strided = _strided(as_strided(node.attrs, *(x.spec for x in node.inputs)), node.inputs, node.spec.dtype, target)
    found = kernel_for(strided, target) if strided else None
    return found is not None and found[0].lower is plain[0].lower


def _reading_in_place(node: Node, target: Target) -> Node:
    """A strided node whose views are of whole tensors, with views of what those were copied from."""
    best = node
    for index, (operand, whole) in enumerate(zip(node.inputs, node.attrs.operands, strict=False)):
        chain = _moves(operand)
        for length in range(len(chain), 1, -1):
            views, inputs = list(best.attrs.operands), list(best.inputs)
            views[index], inputs[index] = _operand_view(chain[:length], whole.shape[1:]), chain[length - 1]
            attrs = node.attrs._replace(operands=tuple(views))
            moved = Node(node.spec, node.device, node.primitive, attrs, tuple(inputs))
            if views[index] and kernel_for(moved, target):
                best = moved
                break
    return best


def _writing_in_place(transpose: Node, target: Target) -> Node | None:
    source = unreshaped(transpose.inputs[0])
    is_attention = plain_form(source.primitive) in STRIDED_FORMS.values()
    if not is_attention or source.attrs.result != View.whole((1, *source.spec.shape)):
        return None
    view = by_heads(View.whole(transpose.spec.shape).transposed(inverse_order(transpose.attrs)), source.spec.shape)
    attrs = source.attrs._replace(result=view, shape=transpose.spec.shape)
    return view and _strided(attrs, source.inputs, source.spec.dtype, target)


def _writing_before_map(transpose: Node, uses: Counter[Node], target: Target) -> Node | None:
    """A map between attention and its transpose goes last, if its other operands needn't move."""
    order, (mapped,), inputs = transpose.attrs, transpose.inputs, []
    if mapped.primitive is not MAP:
        return None
    for operand in mapped.inputs:
        padded = (1,) * (len(order) - len(operand.spec.shape)) + operand.spec.shape
        long_axes, shape = [x for x in order if not is_same(padded[x], 1)], tuple(padded[axis] for axis in order)
        if long_axes == sorted(long_axes):
            inputs.append(reshaped(unreshaped(operand), shape))
            continue
        alone = Node(spec_of(shape, operand.spec.dtype), operand.device, TRANSPOSE, order, (operand,))
        is_movable = len(operand.spec.shape) == len(order) and is_read_once(operand, uses)
        if not (moved := _writing_in_place(alone, target) if is_movable else None):
            return None
        inputs.append(moved)
    return Node(transpose.spec, transpose.device, MAP, mapped.attrs._replace(shape=transpose.spec.shape), tuple(inputs))


def _in_place(node: Node, uses: Counter[Node], target: Target) -> Node | None:
    if node.primitive is TRANSPOSE and is_read_once(node.inputs[0], uses):
        return _writing_in_place(node, target) or _writing_before_map(node, uses, target)
    if node.primitive in (QUERY_GRADIENT, KEY_GRADIENT):
        return _reading_in_place(node, target)
    if not _can_be_strided(node, target):
        return None
    attrs = as_strided(node.attrs, *(x.spec for x in node.inputs))
    return _reading_in_place(_strided_node(attrs, node.inputs, node.spec.dtype), target)


def read_heads_in_place(graph: Graph, target: Target) -> Graph:
    if not any(plain_form(node.primitive) in (*STRIDED_FORMS, QUERY_GRADIENT) for node in graph.nodes()):
        return graph
    uses = graph.use_counts()

    def rule(node: Node, original: Node) -> Node:
        made = _in_place(node, uses, target) or node
        uses[made] = uses[original]
        return made

    return rewrite(graph, rule)


class _Projection(NamedTuple):
    """`x @ weights + bias`, with constant weights, and perhaps a cast after it."""

    product: Node
    bias: Node | None


def _projection(node: Node) -> _Projection | None:
    node = node.inputs[0] if is_cast(node) else node
    result, bias = node, None
    if node.primitive is MAP and node.attrs.name == "add" and len(node.inputs) == 2:
        bias, result = sorted(node.inputs, key=lambda operand: not operand.is_constant)
        is_row = bias.is_constant and bias.spec.shape[-1:] == node.spec.shape[-1:] == (bias.spec.size,)
        if not is_row or result.spec != node.spec:
            return None
    product = unreshaped(result)
    is_product = plain_form(product.primitive) is MATMUL and not product.is_constant
    if not is_product or product.spec.shape[-1] != node.spec.shape[-1]:
        return None
    weights = product.inputs[1]
    return _Projection(product, bias) if weights.is_constant and weights.spec.shape[0] == 1 else None


def _merged(first_product: Node, group: dict[Node, _Projection]) -> dict[Node, Tensor]:
    """Each projection as a slice of a single product."""
    assert first_product.primitive is not None
    weights = [Tensor(product.inputs[1]) for product, _ in group.values()]
    result = apply(first_product.primitive, None, Tensor(first_product.inputs[0]), xp.concat(weights, axis=2))
    if any(bias for _, bias in group.values()):
        # Adding -0.0 changes no value, not even a zero's sign.
        rows = (Tensor(b) if b else xp.full(p.spec.shape[2], -0.0, dtype=p.spec.dtype) for p, b in group.values())
        result = result + xp.concat([row.flatten() for row in rows])
    slices, first, result = {}, 0, result.astype(next(iter(group)).spec.dtype)
    for node, part in zip(group, weights, strict=True):
        slices[node] = result[..., first : first + part.shape[2]].reshape(node.spec.shape)
        first += part.shape[2]
    return slices


def merge_projections(graph: Graph, target: Target) -> Graph:
    """Only for attention, which reads the slices without copying them."""
    groups: dict[Node, dict[Node, _Projection]] = {}
    for node in graph.nodes():
        if _can_be_strided(node, target):
            by_input = defaultdict[tuple[Node, Primitive | None], dict[Node, _Projection]](dict)
            for source in (_moves(operand)[-1] for operand in node.inputs[:3]):
                if source not in groups and (projection := _projection(source)):
                    by_input[projection.product.inputs[0], projection.product.primitive][source] = projection
            for group in by_input.values():
                parts = [product for product, _ in group.values()]
                sizes = [sum(x.spec.nbytes for x in xs) for xs in (parts, (p.inputs[1] for p in parts))]
                if len(group) > 1 and max(sizes) <= target.limits.page_bytes:
                    groups |= dict.fromkeys(group, group)
    slices: dict[Node, Tensor] = {}
    products: dict[Node, Node] = {}

    def rule(node: Node, original: Node) -> Tensor | None:
        if plain_form(node.primitive) is MATMUL:
            products[original] = node
        if original in groups and original not in slices:
            slices.update(_merged(products[groups[original][original].product], groups[original]))
        return slices.get(original)

    return rewrite(graph, rule) if groups else graph
