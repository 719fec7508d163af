"""Pooling over one to three axes, and its gradients."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import shadergrad as sg
from shadergrad import Tensor, nn
from shadergrad.core.spec import Shape
from shadergrad.nn.pooling import adaptive_means, adaptive_windows, positions_of_maxima, window_cells
from shadergrad.pytorch.operators.common import gradients, per_axis
from shadergrad.pytorch.table import operator


def _in_a_batch(rank: int, x: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    return function(x) if x.ndim == rank + 2 else function(x[None])[0]


def _windows(rank: int, taps: Shape, stride: Shape, padding: Any, dilation: Any = 1) -> dict[str, Shape]:
    named = {"kernel_size": taps, "stride": stride or taps, "padding": padding, "dilation": dilation}
    return {name: per_axis(value, rank) for name, value in named.items()}


def max_pool(
    rank: int, x: Tensor, taps: Shape, stride: Shape = (), padding: Any = 0, dilation: Any = 1, ceil_mode: bool = False
) -> tuple[Any, ...]:
    windows = _windows(rank, taps, stride, padding, dilation)
    maxima = _in_a_batch(rank, x, functools.partial(getattr(nn, f"max_pool{rank}d"), ceil_mode=ceil_mode, **windows))
    cells = functools.partial(map, window_cells, maxima.shape[-rank:], *windows.values())
    return maxima, lambda: positions_of_maxima(x, maxima, list(cells()))


def avg_pool(
    rank: int, x: Tensor, taps: Shape, stride: Shape = (), padding: Any = 0, ceil_mode: bool = False,
    count_include_pad: bool = True, divisor: int | None = None,
) -> Tensor:  # fmt: skip
    windows = _windows(rank, taps, stride, padding)
    settings = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad and not divisor, **windows}
    means = _in_a_batch(rank, x, functools.partial(getattr(nn, f"avg_pool{rank}d"), **settings))
    if not divisor:
        return means
    counts = sg.ones(())
    for size, cells in zip(x.shape[-rank:], map(window_cells, means.shape[-rank:], *windows.values()), strict=True):
        counts = counts[..., None] * sg.sum((cells >= 0) & (cells < size), axis=1)
    return means * (counts / divisor)


def adaptive_avg_pool(rank: int, x: Tensor, size: Shape) -> Tensor:
    return adaptive_means(x, per_axis(size, rank), x.ndim - rank)


def adaptive_max_pool(rank: int, x: Tensor, size: Shape) -> tuple[Tensor, Tensor]:
    cells = [adaptive_windows(*pair)[0].astype(np.int32) for pair in zip(x.shape[-rank:], size, strict=True)]
    maxima = sg.stop_gradient(x)
    for axis, picks in enumerate(cells, x.ndim - rank):
        maxima = sg.take(maxima, picks, axis=axis).max(axis + 1)
    places = positions_of_maxima(x, maxima, [sg.asarray(picks) for picks in cells])
    return _picked(rank, x, places), places


def _flat(rank: int, x: Tensor) -> Tensor:
    return x.reshape(*x.shape[:-rank], math.prod(x.shape[-rank:]))


def _picked(rank: int, x: Tensor, places: Tensor) -> Tensor:
    return sg.take_along_axis(_flat(rank, x), _flat(rank, places)).reshape(places.shape)


def _register(rank: int) -> None:
    def backward(forward: Callable[..., Tensor]) -> Callable[..., Tensor]:
        return lambda g, x, *settings: gradients(lambda x: forward(x, *settings), g, x)[0]

    operator(f"max_pool{rank}d_with_indices")(functools.partial(max_pool, rank))
    operator(f"avg_pool{rank}d")(functools.partial(avg_pool, rank))
    operator(f"_adaptive_avg_pool{rank}d")(functools.partial(adaptive_avg_pool, rank))
    operator(f"adaptive_max_pool{rank}d")(functools.partial(adaptive_max_pool, rank))
    operator(f"max_pool{rank}d_with_indices_backward", unread=(7,))(
        backward(lambda x, *settings: max_pool(rank, x, *settings[:-1])[0])
    )
    operator(f"avg_pool{rank}d_backward")(backward(functools.partial(avg_pool, rank)))
    operator(f"adaptive_max_pool{rank}d_backward")(backward(functools.partial(_picked, rank)))
    operator(f"_adaptive_avg_pool{rank}d_backward")(
        lambda g, x: gradients(lambda x: adaptive_avg_pool(rank, x, g.shape[-rank:]), g, x)[0]
    )


_register(2)
_register(3)
