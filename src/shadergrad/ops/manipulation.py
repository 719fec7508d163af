"""Functions that rearrange elements."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from shadergrad.core.dtypes import HostArray, encode_argument, int32, is_bool, is_integer
from shadergrad.core.engine import apply
from shadergrad.core.graph.late_float import is_known_number
from shadergrad.core.graph.primitive import RESHAPE
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import current_tapes
from shadergrad.core.namespace import xp
from shadergrad.core.sizes import Size, example, is_same, is_symbolic
from shadergrad.core.spec import Shape, as_axes, as_axis, as_ints, as_shape, broadcast
from shadergrad.ops.data_types import promoted
from shadergrad.ops.transfer import as_tensor, as_tensors, table
from shadergrad.primitives.elementwise import MAP, identity
from shadergrad.primitives.movement import CONCAT, PAD, TRANSPOSE, Pad

_MOST_PARTS = 49  # a GPU joins seven at a time, so groups of this size cost it no more launches


def reshape(x: Any, /, shape: Any, *, copy: bool | None = None) -> Tensor:
    """The same elements in another shape, with at most one size given as -1. Moves no data."""
    x, shape = as_tensor(x), as_ints("reshape", shape)
    if negative := [size for size in shape if size < 0]:
        known = -math.prod(shape)
        if negative != [-1] or known == 0 or x.size % known:
            raise ValueError(f"reshape: can't turn shape {x.shape} into {shape}")
        shape = tuple(x.size // known if size < 0 else size for size in shape)
    return x.copy() if is_same(shape, x.shape) else apply(RESHAPE, shape, x)


def permute_dims(x: Any, /, axes: Sequence[int]) -> Tensor:
    """The tensor whose axis `i` is axis `axes[i]` of `x`."""
    x = as_tensor(x)
    order = as_axes("permute_dims", axes, x.shape)
    if len(order) != x.ndim:
        raise ValueError(f"permute_dims: axes {axes} don't cover shape {x.shape}")
    return x.copy() if order == tuple(range(x.ndim)) else apply(TRANSPOSE, order, x)


def matrix_transpose(x: Any, /) -> Tensor:
    """`x` with its last two axes swapped."""
    x = as_tensor(x)
    if x.ndim < 2:
        raise ValueError(f"matrix_transpose: shape {x.shape} has fewer than two dimensions")
    return permute_dims(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def moveaxis(x: Any, source: int | Sequence[int], destination: int | Sequence[int], /) -> Tensor:
    """`x` with the axes `source` at the places `destination`, and the others in their order."""
    x = as_tensor(x)
    sources, destinations = as_axes("moveaxis", source, x.shape), as_axes("moveaxis", destination, x.shape)
    if len(sources) != len(destinations):
        raise ValueError(f"moveaxis: {source} and {destination} differ in length")
    moved = dict(zip(destinations, sources, strict=True))
    others = (axis for axis in range(x.ndim) if axis not in sources)
    return permute_dims(x, [moved[axis] if axis in moved else next(others) for axis in range(x.ndim)])


def expand_dims(x: Any, /, axis: int | Sequence[int] = 0) -> Tensor:
    """`x` with a new axis of size 1 at `axis`."""
    x = as_tensor(x)
    rank = x.ndim + len(as_ints("expand_dims", axis))
    new, sizes = as_axes("expand_dims", axis, rank), iter(x.shape)
    return reshape(x, [1 if position in new else next(sizes) for position in range(rank)])


def squeeze(x: Any, /, axis: int | Sequence[int] | None = None) -> Tensor:
    """`x` without these axes, which must have size 1. By default, without all that do."""
    x = as_tensor(x)
    axes = [a for a in range(x.ndim) if x.shape[a] == 1] if axis is None else as_axes("squeeze", axis, x.shape)
    if any(x.shape[a] != 1 for a in axes):
        raise ValueError(f"squeeze: axis {axis} of shape {x.shape} is not of size 1")
    return reshape(x, [size for a, size in enumerate(x.shape) if a not in axes])


def broadcast_to(x: Any, /, shape: Any) -> Tensor:
    """`x` repeated along new leading axes and those of size 1, up to `shape`."""
    x, shape = as_tensor(x), as_shape("broadcast_to", shape)
    if broadcast("broadcast_to", x.shape, shape) != shape:
        raise ValueError(f"broadcast_to: shape {x.shape} doesn't broadcast to {shape}")
    return reshape(x, shape) if x.size == math.prod(shape) else apply(MAP, identity(x.dtype, shape), x)


def broadcast_arrays(*arrays: Any) -> list[Tensor]:
    """The tensors, each broadcast to the shape that they have together."""
    tensors = as_tensors(*arrays)
    shape = broadcast("broadcast_arrays", *(x.shape for x in tensors))
    return [broadcast_to(x, shape) for x in tensors]


def concat(arrays: Sequence[Any], /, axis: int | None = 0) -> Tensor:
    """The tensors joined along an axis that they have. With `axis=None` they are flattened first."""
    if len(arrays) == 0:
        raise ValueError("concat: give at least one tensor")
    parts = promoted(*arrays)
    if axis is None:
        parts, axis = [part.flatten() for part in parts], 0
    axis = as_axis("concat", axis, parts[0].ndim)
    if len(parts) > _MOST_PARTS and current_tapes():  # each part's gradient adds up the sizes of those before it
        groups = [concat(parts[first : first + _MOST_PARTS], axis=axis) for first in range(0, len(parts), _MOST_PARTS)]
        return concat(groups, axis=axis)
    return parts[0].copy() if len(parts) == 1 else apply(CONCAT, axis, *parts)


def stack(arrays: Sequence[Any], /, axis: int = 0) -> Tensor:
    """Tensors of one shape, joined along a new axis."""
    parts = as_tensors(*arrays)
    if not parts or any(part.shape != parts[0].shape for part in parts):
        raise ValueError(f"stack: needs tensors of one shape, got {sorted({part.shape for part in parts})}")
    axis = as_axis("stack", axis, parts[0].ndim + 1)
    return concat([expand_dims(part, axis) for part in parts], axis=axis)


def unstack(x: Any, /, axis: int = 0) -> tuple[Tensor, ...]:
    """The slices of `x` along `axis`, as a tuple of tensors without it."""
    x = as_tensor(x)
    axis = as_axis("unstack", axis, x.shape)
    return tuple(along(x, axis, index) for index in range(x.shape[axis]))


def along(x: Tensor, axis: int, key: int | slice) -> Tensor:
    """`x` indexed on one axis, counted from the front."""
    return x[(slice(None),) * axis + (key,)]


def roll(x: Any, /, shift: int | Sequence[int], axis: int | Sequence[int] | None = None) -> Tensor:
    """Elements moved forward along `axis`, or through the flattened tensor. Those that fall off come back in front."""
    tensor, shifts = as_tensor(x), as_ints("roll", shift)
    if axis is None:
        return roll(tensor.flatten(), sum(shifts), axis=0).reshape(tensor.shape)
    axes = [as_axis("roll", a, tensor.shape) for a in as_ints("roll", axis)]
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ValueError(f"roll: shifts {shift} and axes {axis} differ in length")
    for position in range(len(shifts) if len(axes) == 1 else len(axes)):
        a = axes[position % len(axes)]
        if tensor.size and (cut := -shifts[position % len(shifts)] % tensor.shape[a]):
            tensor = concat([along(tensor, a, slice(cut, None)), along(tensor, a, slice(cut))], axis=a)
    return tensor.copy()


def repeat(x: Any, repeats: Any, /, axis: int | None = None) -> Tensor:
    """Each element `repeats` times. An array of counts decides the shape, so it is read on the host."""
    x, counts = as_tensor(x), np.asarray(example(repeats) if type(repeats) is Size else repeats)
    if axis is None:
        x, axis = x.flatten(), 0
    axis = as_axis("repeat", axis, x.shape)
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if counts.size and not is_integer(counts.dtype):
        raise TypeError(f"repeat: counts must be integers, not {counts.dtype}")
    if counts.shape not in ((), (1,), (length,)):
        raise ValueError(f"repeat: counts of shape {counts.shape} don't match axis {axis} of shape {x.shape}")
    if (counts < 0).any():
        raise ValueError("repeat: a count is negative")
    if counts.size != 1:
        return xp.take(x, np.arange(length, dtype=np.int32).repeat(counts.astype(np.intp)), axis=axis)
    count = repeats if type(repeats) is Size else counts.item()
    spread = broadcast_to(x.reshape(*before, length, 1, *after), (*before, length, count, *after))
    return spread.reshape((*before, length * count, *after))


def tile(x: Any, repetitions: int | Sequence[int], /) -> Tensor:
    """The whole tensor repeated along each axis. Of its shape and `repetitions`, the shorter gets leading ones."""
    x, counts = as_tensor(x), as_shape("tile", repetitions)
    rank = max(x.ndim, len(counts))
    pairs = list(zip((1,) * (rank - len(counts)) + counts, (1,) * (rank - x.ndim) + x.shape, strict=True))
    spread = broadcast_to(x.reshape([n for _, size in pairs for n in (1, size)]), [n for pair in pairs for n in pair])
    return spread.reshape([count * size for count, size in pairs])


def diff(x: Any, /, n: int = 1, axis: int = -1, *, prepend: Any = None, append: Any = None) -> Tensor:
    """Differences of neighbours along `axis`, taken `n` times. For bool, whether they differ."""
    x = as_tensor(x)
    axis = as_axis("diff", axis, x.shape)
    if n < 0:
        raise ValueError(f"diff: the order can't be negative, got {n}")

    def edge(values: Any) -> Tensor:
        is_number = type(values) in (bool, int, float, complex)
        values = xp.asarray(values, dtype=xp.result_type(x, values), device=x.device) if is_number else values
        part = as_tensor(values, x)
        return part if part.ndim else broadcast_to(part, (*x.shape[:axis], 1, *x.shape[axis + 1 :]))

    result = concat([edge(part) for part in (prepend, x, append) if part is not None], axis=axis)
    for _ in range(min(n, result.shape[axis])):
        later, earlier = along(result, axis, slice(1, None)), along(result, axis, slice(-1))
        result = later != earlier if is_bool(result.dtype) else later - earlier
    return result


def flip(x: Any, /, axis: int | Sequence[int] | None = None) -> Tensor:
    """`x` in reverse order along `axis`, by default along all axes."""
    tensor = as_tensor(x)
    axes = as_axes("flip", axis, tensor.shape)
    return tensor[tuple(slice(None, None, -1 if a in axes else 1) for a in range(tensor.ndim))]


def _as_tuples(nested: Any) -> Any:
    return tuple(map(_as_tuples, nested)) if isinstance(nested, list | tuple) else nested


def _pad_widths(pad_width: Any, shape: Shape) -> HostArray:
    widths = np.asarray(pad_width)
    fits = widths.ndim <= 2 and all(n in (1, m) for n, m in zip(widths.shape[::-1], (2, len(shape)), strict=False))
    if not is_integer(widths.dtype) or (widths < 0).any() or not fits:
        raise ValueError(f"pad: {pad_width!r} is not a (before, after) pair of counts for each axis of shape {shape}")
    return np.broadcast_to(widths, (len(shape), 2))


def _pad_pairs(pad_width: Any, shape: Shape) -> list[list[int]]:
    """(before, after) for each axis. A symbolic count stays one."""
    if not is_symbolic(given := _as_tuples(pad_width)):
        return list(_pad_widths(pad_width, shape).tolist())
    _pad_widths(example(given), example(shape))
    per_axis = given if isinstance(given, tuple) and isinstance(given[0], tuple) else (given,)
    pairs = [as_shape("pad", counts) for counts in per_axis]
    return [[pair[0], pair[-1]] for pair in pairs] * (len(shape) // len(pairs))


def _extended_positions(length: int, before: int, after: int, mode: Any) -> HostArray:
    return np.asarray(np.pad(np.arange(length), (before, after), mode))


def _extension(x: Tensor, axis: int, before: int, after: int, mode: str) -> Tensor:
    length = x.shape[axis]
    shape = (before + length + after,)
    return table(_extended_positions, length, before, after, mode, shape=shape, dtype=int32, device=x.device)


def pad(x: Any, /, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Tensor:
    """As `numpy.pad`, with the modes "constant", "edge", "reflect", "symmetric" and "wrap".

    >>> sg.pad([1, 2, 3], (2, 1), "reflect").tolist()
    [3, 2, 1, 2, 3, 2]
    """
    tensor = as_tensor(x)
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise ValueError(f"pad: unknown mode {mode!r}")
    if not tensor.ndim:
        return tensor.copy()
    pairs = _pad_pairs(pad_width, tensor.shape)
    if all(is_same(count, 0) for pair in pairs for count in pair):
        return tensor.copy()
    if mode != "constant":
        for axis, pair in enumerate(pairs):
            if any(pair) and not tensor.shape[axis]:
                raise ValueError(f"pad: mode {mode!r} can't extend the empty axis {axis} of shape {tensor.shape}")
            if any(pair):
                tensor = xp.take(tensor, _extension(tensor, axis, pair[0], pair[1], mode), axis=axis)
        return tensor
    if not (is_known_number(constant_values) or isinstance(constant_values, np.generic)):
        inside = pad(xp.ones_like(tensor, dtype=bool), pairs)
        return xp.where(
            inside, pad(tensor, pairs), xp.asarray(constant_values, dtype=tensor.dtype, device=tensor.device)
        )
    shape = tuple(size + sum(pair) for size, pair in zip(tensor.shape, pairs, strict=True))
    fill = encode_argument("pad", constant_values, tensor.dtype)
    return apply(PAD, Pad(tuple(pair[0] for pair in pairs), (1,) * tensor.ndim, shape, fill), tensor)
