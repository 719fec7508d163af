"""Random operators. They run between two replays, with a new key each time. A `seed` fixes the sequence of keys."""

from typing import Any

import numpy as np

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.dtypes import DType
from shadergrad.onnx.limits import check_size
from shadergrad.onnx.registry import operator
from shadergrad.onnx.values import Value, dtype_of, leave_trace, number, read, tensor
from shadergrad.primitives.elementwise import widened


def _next_key(state: list[Any], seed: float | None, shape: Any) -> Tensor:
    check_size(shape, 4)
    leave_trace("a random operator draws new numbers in each run")
    if not state:
        state.append(np.random.default_rng(None if seed is None else int(np.float64(seed).view(np.uint64))))
    return sg.random.key(int(state[0].integers(1 << 31)))


def _shape_and_type(like: Value, shape: Any, dtype: int) -> tuple[tuple[int, ...], DType]:
    if like is None:
        return tuple(shape), dtype_of(dtype or 1)
    return like.shape, dtype_of(dtype) if dtype else like.dtype


@operator("RandomUniform RandomUniformLike", structural=True, splits=True)
def uniform(
    like: Value = None,
    *,
    state: list[Any],
    shape: Any = (),
    dtype: int = 0,
    seed: float | None = None,
    low: float = 0,
    high: float = 1,
) -> Tensor:
    shape, wanted = _shape_and_type(like, shape, dtype)
    return (sg.random.uniform(_next_key(state, seed, shape), shape) * (high - low) + low).astype(wanted)


@operator("RandomNormal RandomNormalLike", structural=True, splits=True)
def normal(
    like: Value = None,
    *,
    state: list[Any],
    shape: Any = (),
    dtype: int = 0,
    seed: float | None = None,
    mean: float = 0,
    scale: float = 1,
) -> Tensor:
    shape, wanted = _shape_and_type(like, shape, dtype)
    return (sg.random.normal(_next_key(state, seed, shape), shape) * scale + mean).astype(wanted)


@operator("Bernoulli", splits=True)
def bernoulli(p: Tensor, *, state: list[Any], dtype: int = 0, seed: float | None = None) -> Tensor:
    return (sg.random.uniform(_next_key(state, seed, p.shape), p.shape) < p).astype(
        dtype_of(dtype) if dtype else p.dtype
    )


@operator("Multinomial", splits=True)
def multinomial(
    logits: Tensor, *, state: list[Any], dtype: int = 6, sample_size: int = 1, seed: float | None = None
) -> Tensor:
    batch, classes = logits.shape
    shape = (batch, sample_size, classes)
    key = _next_key(state, seed, shape)
    return sg.random.categorical(key, sg.broadcast_to(widened(logits)[:, None], shape)).astype(dtype_of(dtype))


@operator("Dropout", structural=True, splits=True)
def dropout(
    x: Value, ratio: Value = None, training: Value = None, *, opset: int, state: list[Any], seed: int | None = None
) -> tuple[Value, Tensor]:
    if training is None or not number(read(training)):
        return x, sg.ones(x.shape, dtype=sg.bool if opset >= 10 else x.dtype)
    rate = 0.5 if ratio is None else tensor(ratio).astype(sg.float32).reshape(())
    kept = sg.random.uniform(_next_key(state, seed, x.shape), x.shape) >= rate
    return sg.where(kept, widened(tensor(x)) / (1 - rate), 0).astype(x.dtype), kept
