"""Reading elements by index."""

from typing import Any

from shadergrad.core.engine import apply
from shadergrad.core.graph import Node
from shadergrad.core.primitive import RESHAPE
from shadergrad.core.spec import as_axis
from shadergrad.core.storage import check_indices
from shadergrad.core.tensor import Tensor
from shadergrad.core.tracing import current_trace
from shadergrad.ops.transfer import as_tensors
from shadergrad.primitives.elementwise import MAP
from shadergrad.primitives.movement import TAKE, TRANSPOSE


def _keeps_values(node: Node) -> bool:
    if node.primitive is MAP:
        return node.attrs.name in ("copy", "cast") and [child.spec.dtype.kind for child in node.inputs] in (
            ["i"],
            ["u"],
        )
    return node.primitive in (RESHAPE, TRANSPOSE)


def require_in_range(operation: str, indices: Tensor, length: int) -> None:
    """Check indices that came from the host: now, or before each replay if they are an argument of a trace."""
    if indices.dtype.kind not in "iu":
        raise TypeError(f"{operation}: indices must be integers, not {indices.dtype}")
    if indices.size and not length:
        raise IndexError(f"{operation}: can't index an axis of length 0")
    value = indices._value
    while isinstance(value, Node) and _keeps_values(value):
        value = value.inputs[0]
    array = value.array if isinstance(value, Node) else value
    if array is not None:
        check_indices(operation, array.storage, length)
    elif isinstance(value, Node) and value.primitive is None and (trace := current_trace()):
        trace.index_checks.append((value, operation, length))


def take(x: Any, indices: Any, /, *, axis: int | None = None) -> Tensor:
    """The elements at `indices` along `axis`, or of the flattened tensor. Negative indices count from the end."""
    x, indices = as_tensors(x, indices)
    if axis is None:
        x, axis = x.flatten(), 0
    axis = as_axis("take", axis, x.ndim)
    if not indices.size:
        indices = indices.astype(int)
    require_in_range("take", indices, x.shape[axis])
    return apply(TAKE, axis, x, indices)
