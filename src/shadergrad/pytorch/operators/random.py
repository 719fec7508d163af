"""Random numbers. They have PyTorch's distributions, and come from our generator."""

import functools
import math
from collections.abc import Callable
from typing import Any

from torch.fx import Node

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.dtypes import DType, working_dtype
from shadergrad.core.spec import Shape
from shadergrad.pytorch.operators.common import widened
from shadergrad.pytorch.table import argument, operator


def _is_real(node: Node) -> bool:
    return not node.meta["val"].is_complex()


_of_reals = functools.partial(operator, when=_is_real)

_of_reals("rand")(lambda size, *, dtype, key: sg.random.uniform(key, size, dtype))
_of_reals("randn")(lambda size, *, dtype, key: sg.random.normal(key, size, dtype))
_of_reals("rand_like")(lambda x, *, dtype, key: sg.random.uniform(key, x.shape, dtype))
_of_reals("randn_like")(lambda x, *, dtype, key: sg.random.normal(key, x.shape, dtype))
operator("randperm")(lambda count, *, key: sg.random.permutation(key, count))


def _integers(key: Tensor, shape: Shape, *bounds: int) -> Tensor:
    low, high = (0, *bounds)[-2:]
    return sg.random.randint(key, shape, low, high, sg.int64)


def _has_small_range(node: Any) -> bool:
    low, high = (0, *(x for x in node.args if isinstance(x, int | Node)))[-2:]
    return not (isinstance(low, int) and isinstance(high, int)) or high - low <= 1 << 32


operator("randint", when=_has_small_range)(lambda *given, key: _integers(key, given[-1], *given[:-1]))
operator("randint_like.default randint_like.low_dtype", when=_has_small_range)(
    lambda x, *bounds, key: _integers(key, x.shape, *bounds)
)


def _register_from_uniform(name: str, function: Callable[..., Tensor]) -> None:
    """`function` takes values from 0 up to but without 1, and the distribution's parameters."""
    _of_reals(name)(lambda x, *args, key, **named: function(sg.random.uniform(key, x.shape), *args, **named))


_register_from_uniform("uniform", lambda u, low=0.0, high=1.0: u * (high - low) + low)
_register_from_uniform("bernoulli.p bernoulli.Tensor", lambda u, p=0.5: u < p)
_register_from_uniform("exponential", lambda u, rate=1.0: -sg.log1p(-sg.maximum(u, 2.0**-25)) / rate)
_register_from_uniform("geometric", lambda u, p: sg.floor(sg.log1p(-u) / math.log1p(-p)) + 1)
_register_from_uniform("cauchy", lambda u, median=0.0, sigma=1.0: median + sigma * sg.tan(math.pi * (u - 0.5)))

operator("bernoulli.default")(lambda p, *, key: sg.random.bernoulli(key, p))


@_of_reals("normal")
def normal(mean: Any, std: Any = 1.0, size: Shape | None = None, *, dtype: DType, key: Tensor) -> Tensor:
    shape = sg.broadcast_arrays(mean, std)[0].shape if size is None else size
    result: Tensor = sg.random.normal(key, shape, working_dtype(dtype)) * std + mean
    return sg.stop_gradient(result)  # type: ignore[no-any-return]


@_of_reals("normal_functional")
def normal_like(x: Tensor, mean: float = 0.0, std: float = 1.0, *, key: Tensor) -> Tensor:
    return normal(mean, std, x.shape, dtype=x.dtype, key=key)


operator("log_normal")(lambda x, mean=1.0, std=2.0, *, key: sg.exp(normal_like(widened(x), mean, std, key=key)))


@operator("multinomial")
def multinomial(weights: Tensor, count: int, replacement: bool = False, *, key: Tensor) -> Tensor:
    logits = sg.log(widened(weights))
    if replacement:
        return sg.random.categorical(key, logits[..., None, :], shape=(*weights.shape[:-1], count))
    noise = -sg.log(-sg.log(sg.maximum(sg.random.uniform(key, weights.shape), 2.0**-25)))
    return sg.topk(logits + noise, count)[1]


@operator("native_dropout", is_random=lambda node: argument(node, "train") is not False)
def dropout(x: Tensor, p: float, train: bool | None, *, key: Tensor | None = None) -> tuple[Tensor, Tensor]:
    if key is None:
        return x, sg.ones(x.shape, dtype=sg.bool)
    is_kept = sg.random.uniform(key, x.shape) >= p
    return sg.where(is_kept, widened(x) * (0.0 if p == 1 else 1 / (1 - p)), 0), is_kept


@operator("rrelu_with_noise_functional", is_random=lambda node: bool(argument(node, "training")))
def rrelu(
    x: Tensor, noise: Tensor, low: float = 1 / 8, high: float = 1 / 3, training: bool = False, *, key: Any = None
) -> tuple[Tensor, Tensor]:
    if not training:
        return sg.nn.leaky_relu(x, (low + high) / 2), noise
    slopes = sg.where(x <= 0, sg.random.uniform(key, x.shape, minval=low, maxval=high), 1)
    return x * slopes, slopes
