"""What each primitive does with its inputs, as far as rounding is concerned."""

from shadergrad.core.dtypes import DType, float16, float32
from shadergrad.core.engine import apply
from shadergrad.core.graph.nodes import Node
from shadergrad.core.graph.primitive import RESHAPE, Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import current_trace
from shadergrad.core.spec import spec_of
from shadergrad.primitives.attention import ATTENTION, STRUCTURED_ATTENTION
from shadergrad.primitives.convolution import BACKPROP_INPUT, CONV
from shadergrad.primitives.elementwise import MAP
from shadergrad.primitives.gathering import GATHER, SCATTER
from shadergrad.primitives.linear import LINEAR
from shadergrad.primitives.matmul import MATMUL
from shadergrad.primitives.movement import CONCAT, PAD, SLICE, TAKE, TRANSPOSE
from shadergrad.primitives.pooling import POOL
from shadergrad.primitives.resampling import RESAMPLE
from shadergrad.primitives.updates import PUT, UPDATE_SLICE

# A cast to or from float16 that the file asks for, as opposed to one inside an operator.
STATED_CAST = Primitive(
    "stated_cast", lambda dtype, x: spec_of(x.shape, dtype), decompose=lambda dtype, x: x.astype(dtype)
)

_LARGE_TABLE = 1 << 16


def stated_cast(x: Tensor, dtype: DType) -> Tensor:
    is_marked = current_trace() and x.dtype != dtype and float16 in (x.dtype, dtype)
    return apply(STATED_CAST, dtype, x) if is_marked else x.astype(dtype)


def function_of(node: Node) -> str | None:
    """An elementwise node's scalar function, or "cast", "input" for a broadcast, or "constant" for a fill."""
    if node.primitive is STATED_CAST:
        return "cast"
    return node.attrs.terms[-1].op if node.primitive is MAP else None


def is_attention(node: Node) -> bool:
    return node.primitive in (ATTENTION, STRUCTURED_ATTENTION)


def factors_of(node: Node) -> tuple[Node, ...]:
    """A product's operands. It may read and write float16, and sums in float32 either way."""
    if node.primitive is LINEAR:  # its weights are packed, and are trusted to fit
        return node.inputs[:1]
    return node.inputs[:3] if node.primitive in (CONV, BACKPROP_INPUT, MATMUL) or is_attention(node) else ()


def averages(node: Node) -> bool:
    return node.primitive is RESAMPLE or (node.primitive is POOL and node.attrs.name == "avg_pool2d")


def carried_by(node: Node) -> tuple[Node, ...]:
    """The inputs whose elements the node only copies or averages, so that it works in either float type."""
    primitive, function = node.primitive, function_of(node)
    if primitive in (RESHAPE, TRANSPOSE, SLICE, PAD, TAKE, GATHER, POOL, RESAMPLE) or function == "input":
        return node.inputs[:1]
    if primitive in (SCATTER, PUT) and node.attrs.combine == "replace":
        return node.inputs[::2]
    if function == "cast" and {node.spec.dtype, node.inputs[0].spec.dtype} == {float16, float32}:
        return node.inputs
    if primitive is UPDATE_SLICE:
        return node.inputs[:2]
    return node.inputs if primitive is CONCAT else ()


def is_embedding(node: Node) -> bool:
    """A look-up in a table that is large enough to count as a weight."""
    if node.primitive is not TAKE or node.is_constant:
        return False
    return node.inputs[0].is_constant and node.inputs[0].spec.size >= _LARGE_TABLE
