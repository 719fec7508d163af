"""Reading and writing elements by index."""

from collections.abc import Callable
from typing import Any

import numpy as np

from shadergrad.core.dtypes import is_complex, is_float, is_integer
from shadergrad.core.engine import apply
from shadergrad.core.graph.nodes import Node
from shadergrad.core.graph.primitive import RESHAPE
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import current_trace
from shadergrad.core.namespace import xp
from shadergrad.core.runtime.storage import StoredValue, check_indices
from shadergrad.core.sizes import derived, example
from shadergrad.core.spec import Shape, around_axis, as_axis, broadcast
from shadergrad.ops.transfer import as_tensor, asarray
from shadergrad.primitives.elementwise import MAP
from shadergrad.primitives.gathering import GATHER
from shadergrad.primitives.movement import TAKE, TRANSPOSE
from shadergrad.primitives.updates import PUT, Put

_COMBINERS = ("replace", "add", "multiply", "maximum", "minimum")


def _keeps_values(node: Node) -> bool:
    if node.primitive is MAP:
        return node.attrs.name in ("copy", "cast") and len(node.inputs) == 1 and is_integer(node.inputs[0].spec.dtype)
    return node.primitive in (RESHAPE, TRANSPOSE)


def source_of(indices: Tensor) -> StoredValue | Node:
    """The value that `indices` were rearranged or cast from, as far as a trace shows it."""
    value = indices._value
    while isinstance(value, Node) and _keeps_values(value):
        value = value.inputs[0]
    return value


def require_in_range(operation: str, indices: Tensor, length: int) -> None:
    """Check indices that came from the host: now, or before each replay if they are an argument of a trace."""
    if not is_integer(indices.dtype):
        raise TypeError(f"{operation}: indices must be integers, not {indices.dtype}")
    if not length and indices.size:
        raise IndexError(f"{operation}: can't index an axis of length 0")
    if (trace := current_trace()) and trace.may_not_run:
        return
    value = source_of(indices)
    array = value.stored if isinstance(value, Node) else value
    if array is not None:
        check_indices(operation, array.storage, length)
    elif isinstance(value, Node) and value.primitive is None and trace:
        trace.index_checks.append((value, operation, length))


def require_on_host(check: Callable[..., None], settings: tuple[Any, ...], x: Tensor) -> None:
    """`check(array, *settings)` if `x` came from the host: now, or before each replay if it is a trace's argument."""
    if (trace := current_trace()) and trace.may_not_run:
        return
    value = source_of(x)
    array = value.stored if isinstance(value, Node) else value
    if array is not None and array.storage.host is not None:
        derived(check, array.storage.host, *settings)
    elif array is None and isinstance(value, Node) and value.primitive is None and trace:
        trace.host_checks.append((value, check, settings))


def as_indices(operation: str, indices: Any, like: Tensor) -> Tensor:
    try:
        tensor = as_tensor(indices, like)
    except OverflowError as error:
        raise IndexError(f"{operation}: an index is out of range: {error}") from None
    # An empty list has no integer type of its own.
    return tensor if not is_float(tensor.dtype) or tensor.size else tensor.astype(int)


def _operands(operation: str, x: Any, indices: Any, axis: int | None) -> tuple[Tensor, Tensor, int]:
    x = as_tensor(x, indices if isinstance(indices, Tensor) else None)
    if axis is None:
        x, axis = x.flatten(), 0
    indices, axis = as_indices(operation, indices, x), as_axis(operation, axis, x.shape)
    require_in_range(operation, indices, x.shape[axis])
    return x, indices, axis


def take(x: Any, indices: Any, /, axis: int | None = None) -> Tensor:
    """The elements at `indices` along `axis`, or of the flattened tensor. Negative indices count from the end."""
    x, indices, axis = _operands("take", x, indices, axis)
    return apply(TAKE, axis, x, indices)


def take_along_axis(x: Any, indices: Any, /, axis: int | None = -1) -> Tensor:
    """For each element of `indices`, the element of `x` at that place along `axis`. The other axes broadcast."""
    x, indices, axis = _operands("take_along_axis", x, indices, axis)
    shapes = example((indices.shape, x.shape))
    mismatch = f"take_along_axis: indices of shape {shapes[0]} don't fit shape {shapes[1]} along axis {axis}"
    if indices.ndim != x.ndim:
        raise ValueError(mismatch)
    try:
        shape = broadcast("take_along_axis", (*x.shape[:axis], 1, *x.shape[axis + 1 :]), indices.shape)
    except ValueError:
        raise ValueError(mismatch) from None
    x = xp.broadcast_to(x, (*shape[:axis], x.shape[axis], *shape[axis + 1 :]))
    indices = xp.broadcast_to(indices, shape)
    as_three_axes = (t.reshape(around_axis(t.shape, axis)) for t in (x, indices))
    return apply(GATHER, None, *as_three_axes).reshape(shape)


def as_new_values(operation: str, values: Any, x: Tensor) -> Tensor:
    """`values` converted for storing in `x`, as NumPy's assignment converts them."""
    are_complex = isinstance(values, complex) or (isinstance(values, Tensor | np.ndarray) and is_complex(values.dtype))
    if are_complex and not is_complex(x.dtype):
        raise TypeError(f"{operation}: complex values don't fit type {x.dtype}")
    if isinstance(values, Tensor) and values.device is not x.device:
        raise ValueError(f"{operation}: the operands are on {x.device} and on {values.device}; move one with to_device")
    return asarray(values, dtype=x.dtype, device=x.device)


def spread(operation: str, values: Tensor, shape: Shape) -> Tensor:
    """`values` broadcast to the shape of the elements that they update."""
    sizes = zip(reversed(values.shape), reversed(shape), strict=False)
    if values.ndim > len(shape) or any(own != wanted and own != 1 for own, wanted in sizes):
        raise ValueError(f"{operation}: values of shape {values.shape} don't broadcast to shape {shape}")
    return xp.broadcast_to(values, shape)


def scatter_unchecked(
    x: Tensor, indices: Tensor, updates: Tensor, axis: int, combine: str, drops: bool = False
) -> Tensor:
    if not updates.size:
        return x.copy()
    outer, length, inner = around_axis(x.shape, axis)
    indices, updates = indices.reshape(1, indices.size, 1), updates.reshape(outer, indices.size, inner)
    return apply(PUT, Put(combine, drops), x.reshape(outer, length, inner), indices, updates).reshape(x.shape)


def _refuse_array_for_each_axis(operation: str, x: Tensor, indices: Any, updates: Tensor) -> None:
    """NumPy reads `(rows, columns)` as one array for each axis. Stacked, they would silently select whole rows."""
    if isinstance(indices, tuple) and 1 < len(indices) <= x.ndim:
        rank = max(item.ndim if isinstance(item, Tensor) else np.ndim(item) for item in indices)
        if rank and updates.ndim <= rank + x.ndim - len(indices):  # more axes fit only the stacked reading
            raise TypeError(
                f"{operation}: indices are one array, along one axis, and not a tuple with an array for each axis. "
                "For single elements, scatter into x.flatten() at rows * width + columns; for whole rows, give a list"
            )


def _scatter(operation: str, x: Any, indices: Any, updates: Any, axis: int, combine: str) -> Tensor:
    x = as_tensor(x, next((given for given in (updates, indices) if isinstance(given, Tensor)), None))
    updates = as_new_values(operation, updates, x)
    if axis == 0:
        _refuse_array_for_each_axis(operation, x, indices, updates)
    x, indices, axis = _operands(operation, x, indices, axis)
    if is_complex(x.dtype) and combine in ("maximum", "minimum"):
        raise TypeError(f"{operation}: {combine} is not defined for {x.dtype}")
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    return scatter_unchecked(x, indices, spread(operation, updates, shape), axis, combine)


def scatter(x: Any, indices: Any, updates: Any, /, *, axis: int = 0, combine: str = "replace") -> Tensor:
    """`x` with `updates` at the places that `take(x, indices, axis=axis)` reads. They are cast to `x`'s type.

    `combine` is "replace", where the last of equal indices wins, "add", "multiply", "maximum" or "minimum".

    >>> sg.scatter(sg.zeros(4), [3, 0], [7.0, 8.0]).tolist()
    [8.0, 0.0, 0.0, 7.0]
    """
    if combine not in _COMBINERS:
        raise ValueError(f"scatter: combine must be one of {', '.join(_COMBINERS)}, not {combine!r}")
    return _scatter("scatter", x, indices, updates, axis, combine)


def scatter_add(x: Any, indices: Any, updates: Any, /, *, axis: int = 0) -> Tensor:
    """`x` with `updates` added at `indices` along `axis`: the transpose of `take`. Equal indices add up.

    >>> sg.scatter_add(sg.zeros(3), [2, 2, 0], [1.0, 2.0, 5.0]).tolist()
    [5.0, 0.0, 3.0]
    """
    return _scatter("scatter_add", x, indices, updates, axis, "add")
