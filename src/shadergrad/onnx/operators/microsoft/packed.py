"""Products and look-ups with weights of a few bits. Constants go to the packed kernels, and fed ones are unpacked."""

import math
from functools import partial
from typing import Any

import numpy as np

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.dtypes import DType, HostArray, is_float
from shadergrad.core.spec import Shape, as_axis, ceil_div
from shadergrad.onnx.narrow import bits_of, split_bytes
from shadergrad.onnx.quantized import dequantized, gathered, is_constant, packed_integers, packed_once
from shadergrad.onnx.registry import microsoft
from shadergrad.onnx.values import Value, choice, tensor, tensors

_FP4 = (0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4)
# The values of bitsandbytes' 16 codes, by `quant_type`: FP4, whose high bit is the sign, and QLoRA's NormalFloat.
_BNB4_LEVELS = (
    (*map(float, _FP4), *(-float(level) for level in _FP4)),
    (
        -1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635,
        -0.18477343022823334, -0.09105003625154495, 0.0, 0.07958029955625534, 0.16093020141124725,
        0.24611230194568634, 0.33791524171829224, 0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0,
    ),
)  # fmt: skip


def _split(data: Any, bits: int) -> Any:
    """`split_bytes`, of an array or a tensor."""
    if isinstance(data, np.ndarray):
        return split_bytes(data, bits)
    parts = data[..., None] >> sg.arange(0, 8, bits, dtype=sg.uint8)
    return (parts & ((1 << bits) - 1)).reshape(*data.shape[:-1], data.shape[-1] * (8 // bits))


def _check_blocks(block_size: int, *sizes: int) -> None:
    if block_size < 16 or block_size & (block_size - 1):
        raise ValueError(f"block_size is {block_size}, not a power of two from 16 on")
    if min(sizes, default=1) < 1:
        raise ValueError("K and N must be positive")


def _unpacked(data: Any, scales: Any, zeros: Any, shape: Shape, bits: int, block_size: int) -> Any:
    """The codes, scales and zero points of a matrix, one number an element, as arrays or tensors."""
    rows, length = shape
    blocks = ceil_div(length, block_size)
    if zeros is None:
        zeros = np.full((1, 1), 1 << (bits - 1), np.uint8)
    elif is_float(zeros.dtype):
        zeros = zeros.reshape(rows, blocks)
    else:
        zeros = _split(zeros.reshape(rows, ceil_div(blocks * bits, 8)), bits)[:, :blocks]
    return _split(data.reshape(rows, -1), bits)[:, :length], scales.reshape(rows, blocks), zeros


def _packed_rows(
    parts: tuple[Value, ...], shape: Shape, bits: int, block_size: int, dtype: DType, order: Any = None
) -> sg.nn.PackedWeight:
    """A tied table gets here from both its operators, and so is on the device once."""

    def make(data: HostArray, scales: HostArray, zeros: HostArray | None, order: Any) -> sg.nn.PackedWeight:
        codes, scales, zeros = _unpacked(data, scales, zeros, shape, bits, block_size)
        return packed_integers(codes if order is None else codes[:, order], scales, zeros, bits, block_size, dtype)

    return packed_once(make, (shape, bits, block_size, dtype), *parts, order)


def _order_by_group(groups: Value, length: int, block_size: int) -> HostArray | None:
    """The order of the columns in which `g_idx` counts up block by block, as GPTQ's does. `None` if there is none."""
    numbers = np.asarray(getattr(groups, "array", groups)).ravel()[:length]
    order = np.argsort(numbers, kind="stable").astype(np.int32)
    return order if np.array_equal(numbers[order], np.arange(length) // block_size) else None


@microsoft("MatMulNBits", constants="data scales zeros groups", only={"weight_prepacked": 0})
def matmul_of_few_bits(
    a: Tensor,
    data: Value,
    scales: Value,
    zeros: Value = None,
    groups: Value = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,  # the least accuracy that will do
) -> Tensor:
    _check_blocks(block_size, K, N)
    size = N * ceil_div(K, block_size) * block_size * choice("bits", bits, 2, 4, 8) // 8
    if a.shape[-1:] != (K,) or data.size not in (0, size) or data.dtype != sg.uint8:
        raise ValueError(f"K = {K} and N = {N} need an input of that width, and {size:,} bytes of weights")
    if not data.size:  # a projection that is left out
        y = sg.zeros((*a.shape[:-1], N), dtype=a.dtype)
        return y if bias is None else y + bias
    if is_constant(data, scales, zeros, groups):
        order = None if groups is None else _order_by_group(groups, K, block_size)
        if groups is None or order is not None:
            packed = _packed_rows((data, scales, zeros), (N, K), bits, block_size, scales.dtype, order)
            return sg.nn.linear(a if order is None else sg.take(a, tensor(order), axis=-1), packed, bias)
    codes, steps, points = map(
        tensor, _unpacked(tensor(data), tensor(scales), tensors(zeros), (N, K), bits, block_size)
    )
    if groups is not None:
        columns = tensor(groups).flatten()[:K]
        steps, points = (x if x.shape[1] == 1 else sg.take(x, columns, axis=1) for x in (steps, points))
    weight = dequantized(codes, steps, points, 1, block_size if groups is None else 0)
    return sg.nn.linear(a, weight.astype(a.dtype), bias)


@microsoft("GatherBlockQuantized", constants="data scales zeros")
def gather_block_quantized(
    data: Value,
    indices: Tensor,
    scales: Value,
    zeros: Value = None,
    *,
    gather_axis: int = 0,
    quantize_axis: int = 1,
    block_size: int = 128,
    bits: int = 4,
    element_type: int = 0,  # from the parser, for int4 and uint4. Bytes have `bits` packed along the last axis.
) -> Tensor:
    _check_blocks(block_size)
    bits, rank = bits_of(element_type) if element_type else choice("bits", bits, 2, 4, 8), len(data.shape)
    along, axis = as_axis("gather_axis", gather_axis, rank), as_axis("quantize_axis", quantize_axis, rank)
    shape = data.shape if element_type else (*data.shape[:-1], data.shape[-1] * (8 // bits))
    blocks = (*shape[:axis], ceil_div(shape[axis], block_size), *shape[axis + 1 :])
    if scales.shape != blocks or data.dtype.itemsize != 1:
        raise ValueError(f"needs data of 8 bits or fewer, and scales of shape {blocks}")
    is_inside = (indices >= -shape[along]) & (indices < shape[along])
    picks = sg.where(is_inside, indices, 0).astype(sg.int32)
    if (rank, along, axis) == (2, 0, 1) and is_constant(data, scales, zeros):
        if element_type:
            make = partial(packed_integers, bits=bits, block_size=block_size, dtype=scales.dtype)
            packed = packed_once(make, (shape, block_size), data, scales, zeros)
        else:
            packed = _packed_rows((data, scales, zeros), shape, bits, block_size, scales.dtype)
        y = sg.nn.embedding(picks, packed)
    else:
        codes, points = tensor(data), None if zeros is None else tensor(zeros)
        if not element_type:
            codes, middle = _split(codes, bits), sg.full((1,) * rank, 1 << (bits - 1), dtype=sg.uint8)
            points = middle if points is None else _split(points, bits)[..., : blocks[-1]]
        y = gathered(codes, tensor(scales), points, axis, block_size, picks, along).astype(scales.dtype)
    return sg.where(is_inside.reshape(*indices.shape, *(1,) * (rank - along - 1)), y, 0)


@microsoft("MatMulBnb4", constants="data scales")
def matmul_bnb4(
    a: Tensor,
    data: Value,
    scales: Value,
    *,
    K: int,
    N: int,
    block_size: int,
    quant_type: int,
    transB: int = 1,
    training_mode: int = 0,  # changes only how ONNX Runtime stores things
) -> Tensor:
    """Blocks run on from one row into the next, and a byte has its first code in the high bits."""
    _check_blocks(block_size, K, N)
    levels, group = _BNB4_LEVELS[choice("quant_type", quant_type, 0, 1)], math.gcd(K, block_size)
    if (data.size, scales.size) != (ceil_div(N * K, 2), ceil_div(N * K, block_size)) or data.dtype != sg.uint8:
        raise ValueError(f"the weights and their scales don't fit K = {K} and N = {N}")

    def codes_of(data: Any) -> Any:
        return _split(data.reshape(-1, 1), 4)[:, ::-1].reshape(-1)

    def make(data: HostArray, scales: HostArray) -> sg.nn.PackedWeight:
        steps = np.repeat(scales, block_size // group)[: N * K // group].reshape(N, K // group)
        codes = codes_of(data)[: N * K].reshape(N, K)
        return sg.nn.PackedWeight(codes, steps, bits=4, group_size=group, levels=levels, dtype=scales.dtype)

    if transB and group >= 8 and is_constant(data, scales):  # with smaller groups, the scales would outweigh the codes
        return sg.nn.linear(a, packed_once(make, (N, K, block_size, levels), data, scales))
    codes = codes_of(tensor(data))[: N * K]
    values = sg.take(sg.asarray(levels), sg.pad(codes, (0, -N * K % block_size)).astype(sg.int32))
    weight = (values.reshape(-1, block_size) * tensor(scales).reshape(-1, 1)).flatten()[: N * K].reshape(N, K)
    return a @ (weight.T if transB else weight).astype(a.dtype)
