"""Quantised weights that a graph turns into floats. The parser keeps them as they are, for the packed kernels."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core import dtypes
from shadergrad.core.dtypes import DType, HostArray, is_float, is_integer
from shadergrad.core.graph.tracing import recording
from shadergrad.core.sizes import least
from shadergrad.core.spec import Shape, as_axis, ceil_div
from shadergrad.onnx.values import Constant, Known, Value, Weight, constant, dtype_of, tensor
from shadergrad.ops.transfer import default_device
from shadergrad.primitives.elementwise import widened

FOLDED = frozenset({"Cast", "DequantizeLinear", "Mul", "Reshape", "Sub", "Transpose"})


def spread_shape(given: Shape, shape: Shape, axis: int, block_size: int = 0) -> Shape:
    """For a scale or zero point of the whole tensor, of each slice along `axis`, or of each block along it."""
    if all(size == 1 for size in given):
        return (1,) * len(shape)
    axis = as_axis("axis", axis, len(shape))
    if not block_size:
        if [size for size in given if size != 1] != [shape[axis]]:
            raise ValueError(f"shape {given} doesn't have one value for each of {shape[axis]} slices")
        return (*(1,) * axis, shape[axis], *(1,) * (len(shape) - axis - 1))
    if block_size < 0 or len(given) != len(shape) or given[axis] != ceil_div(shape[axis], block_size):
        raise ValueError(f"shape {given} doesn't have one value for each block of {block_size}")
    return given


def dequantized(codes: Tensor, scale: Tensor | None, zero: Tensor | None, axis: int = 0, block_size: int = 0) -> Tensor:
    """`(codes - zero) * scale` in float32 at least. Both have the rank of `codes`."""
    if block_size and codes.size:  # as an axis of their own, so that no scale is repeated in memory
        before, length, after = codes.shape[:axis], codes.shape[axis], codes.shape[axis + 1 :]
        size = least(block_size, length)
        count = ceil_div(length, size)
        padded = sg.pad(codes, [(0, count * size - length if at == axis else 0) for at in range(codes.ndim)])
        scale, zero = (None if x is None else sg.expand_dims(x, axis + 1) for x in (scale, zero))
        blocks = dequantized(padded.reshape(*before, count, size, *after), scale, zero)
        return blocks.reshape(padded.shape)[(slice(None),) * axis + (slice(length),)]
    y = codes.astype(sg.int32)
    if zero is not None:
        y = y - (widened(zero) if is_float(zero.dtype) else zero.astype(sg.int32))
    return y.astype(sg.float32) if scale is None else y * widened(scale)


def is_constant(*values: Value) -> bool:
    """Whether the file holds each of these as it is, or leaves it out."""
    return all(value is None or isinstance(value, np.ndarray | Weight) for value in values)


def array_of(value: Value) -> Any:
    return value.array if isinstance(value, Weight) else value


def packed_once(
    make: Callable[..., sg.nn.PackedWeight], settings: Hashable, codes: Value, *others: Value
) -> sg.nn.PackedWeight:
    """`make` of the constants' arrays. All traces on a device, and all nodes with equal arguments, share the result."""
    names = (x.whole if isinstance(x, Weight) else None if x is None else Known(x.ravel()) for x in others)
    key = (default_device(), settings, *names)
    forms = codes.whole.forms if isinstance(codes, Weight) else {}
    with Weight.lock, recording(None):
        if key not in forms:
            forms[key] = make(*map(array_of, (codes, *others)))
        return forms[key]


def packed_integers(
    codes: HostArray, scale: HostArray | None, zero: HostArray | None, bits: int, block_size: int, dtype: DType
) -> sg.nn.PackedWeight:
    """From signed or unsigned codes, (out, in). `scale` and `zero` broadcast to (out, blocks). Block 0 is a row."""
    block_size = min(block_size or codes.shape[1], codes.shape[1])
    groups = (codes.shape[0], ceil_div(codes.shape[1], block_size))
    shift = 1 << (bits - 1) if codes.dtype == dtypes.int8 else 0
    points: Any = shift
    if zero is not None:
        points = zero.astype(np.float32) + shift
        if not is_integer(zero.dtype):
            points = np.broadcast_to(points, groups)
        else:
            points = int(points.flat[0]) if np.ptp(points) == 0 else np.broadcast_to(points.astype(np.uint8), groups)
    return sg.nn.PackedWeight(
        codes.view(np.uint8) + np.uint8(shift),
        np.broadcast_to(np.float32(1) if scale is None else scale, groups),
        bits=bits,
        group_size=block_size,
        zero_points=points,
        dtype=dtype,
    )


def gathered(
    codes: Tensor, scale: Tensor | None, zero: Tensor | None, axis: int, block_size: int, indices: Tensor, along: int
) -> Tensor:
    """A Gather `along` an axis of what `dequantized` gives, which unpacks only what it picks."""
    picks = indices.flatten()
    groups = picks
    if block_size and along == axis:
        groups, block_size = sg.where(picks < 0, picks + codes.shape[axis], picks) // block_size, 0
    scale, zero = (x if x is None or x.shape[along] == 1 else sg.take(x, groups, axis=along) for x in (scale, zero))
    y = dequantized(sg.take(codes, picks, axis=along), scale, zero, axis, block_size)
    return y.reshape(*codes.shape[:along], *indices.shape, *codes.shape[along + 1 :])


class Quantized(Constant):
    """`dequantized` of constants, in `dtype`, and perhaps with its two axes swapped."""

    def __init__(
        self,
        codes: Weight,
        bits: int,
        dtype: DType,
        scale: Value = None,
        zero: Value = None,
        axis: int = 0,
        block_size: int = 0,
        is_transposed: bool = False,
    ) -> None:
        self.codes, self.bits, self.dtype, self.scale, self.zero = codes, bits, dtype, scale, zero
        self.axis, self.block_size, self.is_transposed = axis, block_size, is_transposed
        self.shape = codes.shape[::-1] if is_transposed else codes.shape

    def _parts(self) -> tuple[Tensor, Tensor | None, Tensor | None, int, int]:
        scale, zero = (None if x is None else tensor(x) for x in (self.scale, self.zero))
        return self.codes.tensor(), scale, zero, self.axis, self.block_size

    def tensor(self) -> Tensor:
        y = dequantized(*self._parts()).astype(self.dtype)
        return y.T if self.is_transposed else y

    def packed(self, outputs: int) -> sg.nn.PackedWeight | None:
        """With the axis `outputs` as its rows, if it is a matrix whose groups lie along the other axis."""
        rows = 1 - outputs if self.is_transposed else outputs
        if len(self.shape) != 2:
            return None
        if self.block_size:
            if self.axis == rows:
                return None
        elif any(x is not None and x.shape[1 - rows] > 1 for x in (self.scale, self.zero)):
            return None

        def make(*arrays: Any) -> sg.nn.PackedWeight:
            codes, scale, zero = (x.T if rows and x is not None else x for x in arrays)
            return packed_integers(codes, scale, zero, self.bits, self.block_size, self.dtype)

        settings = (self.codes.shape, rows, self.block_size, self.dtype)
        return packed_once(make, settings, self.codes, self.scale, self.zero)

    def take(self, indices: Tensor, axis: int) -> Tensor:
        if axis == 0 and (packed := self.packed(0)) is not None:
            return sg.nn.embedding(indices, packed)
        if self.is_transposed:
            return sg.take(self.tensor(), indices, axis=axis)
        return gathered(*self._parts(), indices, axis).astype(self.dtype)


def _reshaped(value: Value, shape: Sequence[int]) -> Value:
    return constant(array_of(value).reshape(shape))


def _of_dequantize(
    codes: Weight, bits: int, scale: Value, zero: Value = None, *, axis: int = 1, block_size: int = 0, **others: int
) -> Quantized | None:
    if not is_float(scale.dtype) or (zero is not None and zero.dtype != codes.dtype):
        return None
    dtype = dtype_of(others["output_dtype"]) if others.get("output_dtype") else scale.dtype
    scale, zero = (
        None if x is None else _reshaped(x, spread_shape(x.shape, codes.shape, axis, block_size)) for x in (scale, zero)
    )
    if not block_size or all(x is None or x.size == 1 for x in (scale, zero)):
        return Quantized(codes, bits, dtype, scale, zero)
    axis = as_axis("axis", axis, len(codes.shape))
    blocks = (*codes.shape[:axis], ceil_div(codes.shape[axis], block_size), *codes.shape[axis + 1 :])
    if any(x is not None and np.broadcast_shapes(x.shape, blocks) != blocks for x in (scale, zero)):
        return None
    return Quantized(codes, bits, dtype, scale, zero, axis, block_size)


def _continued(name: str, x: Quantized, operand: Value = None, *, perm: Any = (1, 0)) -> Quantized | None:
    """A Transpose, or the Sub and the Mul with which a file spells out DequantizeLinear after a Cast."""
    result = copy.copy(x)
    if name == "Transpose" and len(x.shape) == 2 and perm == (1, 0):
        result.is_transposed, result.shape = not x.is_transposed, x.shape[::-1]
        return result
    is_open = x.scale is None and not x.is_transposed and (name == "Mul" or (name == "Sub" and x.zero is None))
    if not is_open or operand.dtype != x.dtype or operand.size > max(x.shape):
        return None
    if np.broadcast_shapes(operand.shape, x.shape) != x.shape:
        return None
    operand = _reshaped(operand, (1,) * (len(x.shape) - len(operand.shape)) + operand.shape)
    result.scale, result.zero = (operand, x.zero) if name == "Mul" else (None, operand)
    return result


def folded(name: str, inputs: Sequence[Value], attributes: Mapping[str, Any], bits: int) -> Constant | None:
    """What a node makes of a quantised weight of `bits` and other constants, or `None` if it has to run."""
    first, *others = inputs[::-1] if name == "Mul" and isinstance(inputs[-1], Quantized) else inputs
    if not is_constant(*others):
        return None
    try:
        if isinstance(first, Quantized) and name in ("Mul", "Sub", "Transpose"):
            return _continued(name, first, *others, **attributes)
        if not isinstance(first, Weight) or first.dtype not in (dtypes.int8, dtypes.uint8):
            return None
        if name == "DequantizeLinear":
            return _of_dequantize(first, bits, *others, **attributes)
        if name == "Cast" and is_float(dtype := dtype_of(attributes["to"])) and dtype != dtypes.float64:
            return Quantized(first, bits, dtype)
        if name == "Reshape" and (shape := array_of(others[0])).ndim == 1 and np.all((shape > 0) | (shape == -1)):
            return first.reshaped(shape.tolist())
    except (ValueError, TypeError, IndexError):  # the node raises it again when it runs, with its inputs' shapes
        return None
    return None
