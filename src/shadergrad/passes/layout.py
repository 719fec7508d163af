"""Choose the layout once: run a graph's convolutions in NHWC, and keep what lies between them in it too.

In NHWC four channels fill a vector at every image size. Each converted node is followed by a transpose back, and
a node that can work in either layout moves that transpose behind itself. Those that nothing reads are dropped.
"""

from collections.abc import Sequence
from typing import TypeVar

from shadergrad.core.engine import apply
from shadergrad.core.graph.nodes import Graph, Node
from shadergrad.core.graph.rewriting import operands, rewrite
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.runtime.backend import Target
from shadergrad.primitives.autocast import plain_form
from shadergrad.primitives.convolution import BACKPROP_FILTER, BACKPROP_INPUT, CONV
from shadergrad.primitives.elementwise import MAP
from shadergrad.primitives.movement import CONCAT, PAD, SLICE, TAKE, TRANSPOSE
from shadergrad.primitives.pooling import POOL, POOL_PICK, POOL_SPREAD, POOL_WINNERS
from shadergrad.primitives.reductions import REDUCE, kept_shape
from shadergrad.primitives.resampling import RESAMPLE
from shadergrad.primitives.volumes import TO_NCDHW, TO_NDHWC
from shadergrad.primitives.windows import TO_NCHW, TO_NHWC

_CONVOLUTIONS = (CONV, BACKPROP_INPUT, BACKPROP_FILTER)
_POOLS = (POOL, POOL_PICK, POOL_SPREAD, POOL_WINNERS)
_Item = TypeVar("_Item")


def _was_nhwc(node: Node) -> bool:
    return node.primitive is TRANSPOSE and node.attrs == TO_NCHW


def _nhwc(x: Tensor) -> Tensor:
    node = x._value
    if isinstance(node, Node) and _was_nhwc(node):
        return Tensor(node.inputs[0])
    if isinstance(node, Node) and node.primitive is MAP and node.attrs.name == "copy":
        # Transpose before broadcasting, while the tensor is small.
        return apply(MAP, node.attrs._replace(shape=_permuted(_as_4d(x.shape))), _nhwc(Tensor(node.inputs[0])))
    return x.reshape(_as_4d(x.shape)).transpose(TO_NHWC)


def _as_4d(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (1,) * (4 - len(shape)) + shape


def _permuted(items: Sequence[_Item]) -> tuple[_Item, ...]:
    return tuple(items[axis] for axis in TO_NHWC)


def _convert_window(node: Node) -> Tensor | None:
    assert node.primitive is not None
    window = node.attrs.window if node.primitive in _POOLS else node.attrs
    if window.layout == "NHWC":
        return None
    window, inputs = window._replace(layout="NHWC"), operands(node)
    if plain_form(node.primitive) is BACKPROP_FILTER:
        return apply(node.primitive, window, *map(_nhwc, inputs))
    if node.primitive in _POOLS:
        return apply(node.primitive, node.attrs._replace(window=window), *map(_nhwc, inputs)).transpose(TO_NCHW)
    return apply(node.primitive, window, _nhwc(inputs[0]), inputs[1]).transpose(TO_NCHW)


def _in_nhwc(node: Node) -> Tensor | None:
    """The node's result in NHWC, if it is as cheap to compute there."""
    primitive, attrs, inputs = node.primitive, node.attrs, operands(node)
    if primitive is MAP:
        return apply(MAP, attrs._replace(shape=_permuted(node.spec.shape)), *map(_nhwc, inputs))
    if primitive is CONCAT:
        return apply(CONCAT, TO_NHWC.index(attrs), *map(_nhwc, inputs))
    if not _was_nhwc(node.inputs[0]) or primitive is None:
        return None
    if primitive in (SLICE, PAD):
        moved = {field: _permuted(getattr(attrs, field)) for field in ("starts", "steps", "shape")}
        return apply(primitive, attrs._replace(**moved), _nhwc(inputs[0]))
    if primitive is RESAMPLE or (primitive is TAKE and inputs[1].ndim == 1):
        return apply(primitive, TO_NHWC.index(attrs), _nhwc(inputs[0]), *inputs[1:])
    return None


def _rule(node: Node, _: Node) -> Tensor | None:
    if plain_form(node.primitive) in _CONVOLUTIONS:
        return _convert_window(node)
    if not any(map(_was_nhwc, node.inputs)):
        return None
    if node.primitive in _POOLS:
        return _convert_window(node)
    if node.primitive is REDUCE:
        x = _nhwc(Tensor(node.inputs[0]))
        axes = tuple(sorted(TO_NHWC.index(axis) for axis in node.attrs.axes))
        reduced = apply(REDUCE, node.attrs._replace(axes=axes), x).reshape(kept_shape(x.shape, axes))
        return reduced.transpose(TO_NCHW).reshape(node.spec.shape)
    result = _in_nhwc(node) if len(node.spec.shape) == 4 else None
    return None if result is None else result.transpose(TO_NCHW)


def _was_ndhwc(node: Node) -> bool:
    return node.primitive is TRANSPOSE and node.attrs == TO_NCDHW


def _volume_rule(node: Node, _: Node) -> Tensor | None:
    """A 3-D convolution has its channels last already, so only what follows one has to move."""
    if not any(map(_was_ndhwc, node.inputs)):
        return None
    if node.primitive is MAP and len(node.spec.shape) == 5:
        attrs = node.attrs._replace(shape=tuple(node.spec.shape[axis] for axis in TO_NDHWC))
    elif node.primitive is CONCAT:
        attrs = TO_NDHWC.index(node.attrs)
    else:
        return None
    inputs = (x.reshape((1,) * (5 - x.ndim) + x.shape).transpose(TO_NDHWC) for x in operands(node))
    return apply(node.primitive, attrs, *inputs).transpose(TO_NCDHW)


def choose_layout(graph: Graph, target: Target) -> Graph:
    if target.limits.stage == "host" or not target.fast_kernels:
        return graph
    nodes = graph.nodes()
    if any(map(_was_ndhwc, nodes)):
        graph = rewrite(graph, _volume_rule)
    convolutions = [node for node in nodes if plain_form(node.primitive) in _CONVOLUTIONS]
    # Around a single convolution, or depthwise ones alone, the transposes would cost more than they save.
    if len(convolutions) < 2 or all(node.attrs.groups > 1 for node in convolutions):
        return graph
    return rewrite(graph, _rule)
