"""Random numbers from explicit keys, computed on the device.

A key is a uint32 tensor of shape (2,). The same key always gives the same numbers, so `split` it for fresh ones.
"""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from shadergrad.core.dtypes import (
    DType,
    float32,
    float64,
    float_info,
    highest,
    int32,
    int64,
    is_float,
    is_half,
    is_integer,
    is_unsigned,
    lowest,
    uint32,
)
from shadergrad.core.engine import apply
from shadergrad.core.graph.late_float import is_known_number
from shadergrad.core.graph.primitive import Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.sizes import decided
from shadergrad.core.spec import Shape, Spec, as_axis, as_shape, broadcast, spec_of
from shadergrad.ops.transfer import as_tensor, asarray, dtype_argument
from shadergrad.primitives.composite import composite
from shadergrad.primitives.movement import TAKE
from shadergrad.primitives.threefry import THREEFRY, Threefry

__all__ = [
    "bernoulli",
    "bits",
    "categorical",
    "choice",
    "fold_in",
    "gamma",
    "key",
    "normal",
    "permutation",
    "poisson",
    "randint",
    "split",
    "truncated_normal",
    "uniform",
]

_ShapeLike = int | Sequence[int]
_WORD = 1 << 32
# Rejection sampling draws all its tries at once, so that jit can trace it. All fail less than once in 10 ** 7 times.
_TAIL_TRIES, _GAMMA_TRIES, _POISSON_TRIES = 7, 6, 12
_TAIL = 3.0  # from here on, float32 is too coarse for the normal distribution's inverse
_RARE, _MOST_RARE_EVENTS = 10, 36  # below this mean a Poisson distribution is summed, up to this count
# M. Giles, "Approximating the erfinv function": polynomials for the middle and for the tails, highest power first.
_ERFINV_MIDDLE = (2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087, -0.00125372503,
                  -0.00417768164, 0.246640727, 1.50140941)  # fmt: skip
_ERFINV_TAILS = (-0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844, 0.00573950773, -0.0076224613,
                 0.00943887047, 1.00167406, 2.83297682)  # fmt: skip


def _as_key(operation: str, key: Any) -> Tensor:
    tensor = as_tensor(key)
    if tensor.shape != (2,) or tensor.dtype != uint32:
        raise TypeError(f"{operation}: expected a key from random.key or random.split, got {tensor._value.spec}")
    return tensor


def _as_integer(operation: str, number: Any) -> int | Tensor:
    if isinstance(number, Tensor):
        if not number.ndim and is_integer(number.dtype):
            return number
    elif hasattr(number, "__index__"):
        return operator.index(number)
    raise TypeError(f"{operation}: expected an integer or a 0-d integer tensor, got {number!r}")


def _float_type(operation: str, dtype: Any) -> DType:
    found = dtype_argument(operation, dtype)
    if not is_float(found):
        raise TypeError(f"{operation}: needs a float type, not {found}")
    return found


def _as_parameter(parameter: Any, key: Tensor) -> Any:
    return as_tensor(parameter, key) if isinstance(parameter, list | tuple) else parameter


def _require_fit(operation: str, shape: Shape, *parameters: Any) -> None:
    for parameter in parameters:
        if broadcast(operation, own := getattr(parameter, "shape", ()), shape) != shape:
            raise ValueError(f"{operation}: a parameter of shape {own} doesn't broadcast to shape {shape}")


def _words(key: Tensor, shape: Shape) -> Tensor:
    return apply(THREEFRY, Threefry(shape, both_words=False), key)


def _word_pairs(key: Tensor, shape: Shape) -> tuple[Tensor, Tensor]:
    pairs = apply(THREEFRY, Threefry(shape, both_words=True), key)
    return pairs[..., 0], pairs[..., 1]


def _drawn_spec(output: Spec, *inputs: Spec) -> Spec:
    return output


def _unit_interval(output: Spec, key: Tensor) -> Tensor:
    shape, dtype = output
    if dtype == float64:
        high, low = _word_pairs(key, shape)
        return high.astype(dtype) * 2.0**-32 + (low >> 11).astype(dtype) * 2.0**-53
    digits: int = float_info(dtype).nmant
    return ((_words(key, shape) >> (32 - digits)).astype(float32) * 2.0**-digits).astype(dtype)


def _open_interval(key: Tensor, shape: Shape) -> Tensor:
    """Strictly between 0 and 1, and exact."""
    return ((_words(key, shape) >> 8) | 1).astype(float32) * 2.0**-24


def _polynomial(coefficients: Sequence[float], x: Tensor) -> Tensor:
    total = x * coefficients[0] + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * x + coefficient
    return total


def _normal_with_erf(x: Tensor) -> Tensor:
    """The `y` for which `erf(y / sqrt(2))` is `x`."""
    size = xp.abs(x)
    w = -xp.log((1 - size) * (1 + size))
    root = xp.sqrt(xp.maximum(w, 5))  # the root of 0 would make the gradient NaN
    scale = xp.where(w < 5, _polynomial(_ERFINV_MIDDLE, w - 2.5), _polynomial(_ERFINV_TAILS, root - 3))
    return scale * x * math.sqrt(2)


def _normal(output: Spec, key: Tensor) -> Tensor:
    return _normal_with_erf(_open_interval(key, output.shape) * 2 - 1).astype(output.dtype)


def _multiply_high(x: Tensor, y: Tensor) -> Tensor:
    x_high, x_low, y_high, y_low = x >> 16, x & 0xFFFF, y >> 16, y & 0xFFFF
    first = x_high * y_low + ((x_low * y_low) >> 16)
    return x_high * y_high + (first >> 16) + ((x_low * y_high + (first & 0xFFFF)) >> 16)


def _below(output: Spec, key: Tensor, count: Tensor) -> Tensor:
    """A 64-bit fraction times `count`, rounded down. A count of 0 stands for 2 ** 32."""
    high, low = _word_pairs(key, output.shape)
    middle = high * count
    carry = (middle + _multiply_high(low, count) < middle).astype(uint32)
    return xp.where(count == 0, high, _multiply_high(high, count) + carry)


# As primitives, these are fused into a few launches outside jit too.
_UNIT_INTERVAL = Primitive("random_uniform", _drawn_spec, decompose=_unit_interval)
_NORMAL = Primitive("random_normal", _drawn_spec, decompose=_normal)
_BELOW = Primitive("random_below", _drawn_spec, decompose=_below)


def key(seed: int | Tensor, *, device: Any = None) -> Tensor:
    """The key for a seed of up to 64 bits, or for a 0-d integer tensor.

    >>> (sg.random.normal(sg.random.key(7)) == sg.random.normal(sg.random.key(7))).item()
    True
    """
    seed = _as_integer("key", seed)
    if isinstance(seed, Tensor):
        wide = seed.astype(int64)
        return asarray(xp.stack([(wide >> 32).astype(uint32), wide.astype(uint32)]), device=device)
    if not -(1 << 63) <= seed < 1 << 64:
        raise ValueError(f"key: seed {seed} has more than 64 bits")
    return asarray([seed // _WORD % _WORD, seed % _WORD], dtype=uint32, device=device)


def split(key: Tensor, num: _ShapeLike = 2) -> Tensor:
    """`num` independent keys, as rows: `key, subkey = split(key)`.

    >>> key, subkey = sg.random.split(sg.random.key(0))
    >>> sg.all(key == subkey).item()
    False
    """
    return apply(THREEFRY, Threefry(as_shape("split", num), both_words=True), _as_key("split", key))


def fold_in(key: Tensor, data: int | Tensor) -> Tensor:
    """The key that belongs to `key` and a 32-bit number, such as a step counter. It is `split`'s row `data`.

    >>> keys = [sg.random.fold_in(sg.random.key(0), step) for step in range(2)]
    >>> sg.all(keys[0] == keys[1]).item()
    False
    """
    key, data = _as_key("fold_in", key), _as_integer("fold_in", data)
    if not isinstance(data, Tensor):
        if not -(1 << 31) <= data < _WORD:
            raise ValueError(f"fold_in: {data} has more than 32 bits")
        data = asarray(data % _WORD, dtype=uint32, device=key.device)
    return apply(THREEFRY, Threefry((), both_words=True), key, data.astype(uint32))


def bits(key: Tensor, shape: _ShapeLike = (), dtype: Any = uint32) -> Tensor:
    """Uniform over all values of an unsigned type.

    >>> sg.random.bits(sg.random.key(0), (3,), sg.uint8).tolist()
    [167, 146, 40]
    """
    key, shape, dtype = _as_key("bits", key), as_shape("bits", shape), dtype_argument("bits", dtype)
    if not is_unsigned(dtype):
        raise TypeError(f"bits: needs an unsigned type, not {dtype}")
    if dtype.itemsize == 8:
        high, low = _word_pairs(key, shape)
        return (high.astype(dtype) << 32) | low.astype(dtype)
    return _words(key, shape).astype(dtype)


def uniform(key: Tensor, shape: _ShapeLike = (), dtype: Any = float32, minval: Any = 0.0, maxval: Any = 1.0) -> Tensor:
    """Uniform in [0, 1), then scaled to the bounds, which may be tensors.

    >>> sg.random.uniform(sg.random.key(0), (10_000,), maxval=10).mean().round().item()
    5.0
    """
    key, output = _as_key("uniform", key), spec_of(as_shape("uniform", shape), _float_type("uniform", dtype))
    minval, maxval = _as_parameter(minval, key), _as_parameter(maxval, key)
    _require_fit("uniform", output.shape, minval, maxval)
    unit = apply(_UNIT_INTERVAL, output, key)
    if type(minval) is type(maxval) is float and (minval, maxval) == (0, 1):
        return unit
    wide = unit.astype(float32) if is_half(output.dtype) else unit
    return xp.astype(wide * (maxval - minval) + minval, output.dtype)


def normal(key: Tensor, shape: _ShapeLike = (), dtype: Any = float32) -> Tensor:
    """Standard normal values, computed in float32.

    >>> sg.random.normal(sg.random.key(0), (10_000,)).std().round().item()
    1.0
    """
    return apply(_NORMAL, spec_of(as_shape("normal", shape), _float_type("normal", dtype)), _as_key("normal", key))


def bernoulli(key: Tensor, p: Any = 0.5, shape: _ShapeLike | None = None) -> Tensor:
    """True with probability `p`. The shape is `p`'s unless given.

    >>> sg.random.bernoulli(sg.random.key(0), 0.5, (4,)).tolist()
    [False, False, True, True]
    """
    key = _as_key("bernoulli", key)
    if is_known_number(p) and not 0 <= p <= 1:
        raise ValueError(f"bernoulli: {p} is not a probability")
    p = _as_parameter(p, key)
    shape = as_shape("bernoulli", getattr(p, "shape", ()) if shape is None else shape)
    _require_fit("bernoulli", shape, p)
    return xp.less(apply(_UNIT_INTERVAL, spec_of(shape, float32), key), p)


def randint(key: Tensor, shape: _ShapeLike, minval: Any, maxval: Any, dtype: Any = int32) -> Tensor:
    """Uniform integers from `minval` up to but without `maxval`, at most 2 ** 32 of them.

    Bounds that are tensors aren't checked: an empty range gives `minval`, and a longer one is cut short.

    >>> sg.random.randint(sg.random.key(0), (5,), 1, 7).tolist()
    [3, 2, 6, 4, 4]
    """
    key, shape, dtype = _as_key("randint", key), as_shape("randint", shape), dtype_argument("randint", dtype)
    if not is_integer(dtype):
        raise TypeError(f"randint: needs an integer type, not {dtype}")
    if isinstance(minval, int) and isinstance(maxval, int):
        if not lowest(dtype) <= minval < maxval <= min(highest(dtype) + 1, minval + _WORD):
            raise ValueError(f"randint: [{minval}, {maxval}) must hold from 1 to 2 ** 32 values of {dtype}")
        count = asarray((maxval - minval) % _WORD, dtype=uint32, device=key.device)
    else:
        minval, maxval = (
            asarray(bound, dtype=int64 if isinstance(bound, int) else None, device=key.device)
            for bound in (minval, maxval)
        )
        if not is_integer(minval.dtype) or not is_integer(maxval.dtype):
            raise TypeError(f"randint: the bounds must be integers, not {minval.dtype} and {maxval.dtype}")
        _require_fit("randint", shape, minval, maxval)
        count = xp.clip(maxval.astype(int64) - minval.astype(int64), 1, _WORD).astype(uint32)
        minval = minval.astype(dtype)
    result: Tensor = apply(_BELOW, spec_of(shape, uint32), key, count).astype(dtype) + minval
    return result


@decided
def _sorting_rounds(length: int) -> int:
    """Sorting leaves ties in place. Sort again until a tie in every round is unlikely."""
    return max(1, math.ceil(3 * math.log2(max(1, length)) / 32))


def permutation(key: Tensor, x: Any, axis: int = 0) -> Tensor:
    """`x` shuffled along `axis`, or `arange(x)` shuffled for an integer.

    >>> sg.random.permutation(sg.random.key(0), 5).tolist()
    [3, 1, 4, 2, 0]
    """
    key = _as_key("permutation", key)
    if not isinstance(x, Tensor) and not getattr(x, "ndim", 0) and hasattr(x, "__index__"):
        x = xp.arange(*as_shape("permutation", x), device=key.device)
    shuffled = as_tensor(x, key)
    axis = as_axis("permutation", axis, shuffled.shape)
    length = shuffled.shape[axis]
    for subkey in split(key, _sorting_rounds(length)):
        shuffled = apply(TAKE, axis, shuffled, xp.argsort(_words(subkey, (length,))))
    return shuffled


def categorical(key: Tensor, logits: Any, axis: int = -1, shape: _ShapeLike | None = None) -> Tensor:
    """Indices along `axis`, drawn with the probabilities `softmax(logits)`. The other axes broadcast to `shape`.

    >>> sg.random.categorical(sg.random.key(0), [0.0, 0.0, -sg.inf], shape=(6,)).tolist()
    [1, 1, 1, 1, 0, 0]
    """
    key = _as_key("categorical", key)
    logits = as_tensor(logits, key)
    logits = xp.moveaxis(logits, as_axis("categorical", axis, logits.shape), -1)
    *batch, classes = logits.shape
    shape = as_shape("categorical", batch if shape is None else shape)
    if not classes or broadcast("categorical", tuple(batch), shape) != shape:
        raise ValueError(
            f"categorical: can't draw shape {shape} from {classes} classes with batch shape {tuple(batch)}"
        )
    gumbel = -xp.log(-xp.log(_open_interval(key, (*shape, classes))))
    return xp.argmax(logits + gumbel, axis=-1)


def choice(key: Tensor, a: Any, shape: _ShapeLike = (), replace: bool = True, p: Any = None, axis: int = 0) -> Tensor:
    """Elements of `a` along `axis`, or of `arange(a)` for an integer, with chances in proportion to `p`.

    >>> sg.random.choice(sg.random.key(0), sg.asarray([10, 20, 30, 40]), (2,), replace=False).tolist()
    [40, 20]
    """
    key, shape = _as_key("choice", key), as_shape("choice", shape)
    is_count = not isinstance(a, Sequence) and not getattr(a, "ndim", 0)
    pool = None if is_count else as_tensor(a, key)
    axis = 0 if pool is None else as_axis("choice", axis, pool.shape)
    (length,), count = as_shape("choice", a if pool is None else pool.shape[axis]), math.prod(shape)
    if count > length and not (replace and length):
        raise ValueError(f"choice: can't draw {count} of {length} elements" + " without replacement" * (length > 0))
    if p is not None:
        _require_at_least_zero("choice", "p", p)
        if (p := as_tensor(p, key).astype(float32)).shape != (length,):
            raise ValueError(f"choice: p of shape {p.shape} doesn't fit {length} elements")
    if p is None or not count:
        picks = randint(key, shape, 0, max(length, 1)) if replace else permutation(key, length)[:count]
    elif replace:
        totals = p.cumsum()
        picks = xp.minimum(xp.searchsorted(totals, _open_interval(key, shape) * totals[-1]), length - 1)
    else:
        picks = xp.topk(xp.log(p) - xp.log(-xp.log(_open_interval(key, (length,)))), count).indices
    return picks.reshape(shape) if pool is None else apply(TAKE, axis, pool, picks.reshape(shape))


def _require_at_least_zero(operation: str, name: str, given: Any) -> None:
    """Only plain numbers and NumPy arrays are checked: a tensor would have to be read back."""
    items = given if isinstance(given, list | tuple) else [given]
    if all(is_known_number(x) or isinstance(x, np.ndarray | np.generic) for x in items) and not np.all(
        np.array(items) >= 0
    ):
        raise ValueError(f"{operation}: {name} can't be negative or NaN")


def _spread(operation: str, key: Tensor, shape: _ShapeLike | None, *parameters: Any) -> list[Tensor]:
    """The parameters in float32, and in the result's shape, which is theirs unless given."""
    tensors = [asarray(parameter, dtype=float32, device=key.device) for parameter in parameters]
    shape = broadcast(operation, *(x.shape for x in tensors)) if shape is None else as_shape(operation, shape)
    _require_fit(operation, shape, *tensors)
    return [xp.broadcast_to(x, shape) for x in tensors]


def _first_accepted(tries: Tensor, are_accepted: Tensor, otherwise: Tensor) -> Tensor:
    first = xp.take_along_axis(tries, xp.argmax(are_accepted, 0, keepdims=True), 0)[0]
    return xp.where(are_accepted.any(0), first, otherwise)


@composite
def _normal_between(low: Tensor, high: Tensor, key: Tensor) -> Tensor:
    first, last = (xp.erf(xp.clip(end, -10, 10) * math.sqrt(0.5)) for end in (low, high))
    share = first + (last - first) * _open_interval(key, low.shape)
    return _normal_with_erf(xp.clip(share, 2.0**-24 - 1, 1 - 2.0**-24))


@composite
def _normal_tail(near: Tensor, far: Tensor, key: Tensor) -> Tensor:
    """Marsaglia's method, which proposes from the tail of a Rayleigh distribution."""
    u, v = _open_interval(key, (2, _TAIL_TRIES, *near.shape))
    far = xp.minimum(far, near + 10)
    tries = xp.sqrt(near * near - 2 * xp.log1p(u * xp.expm1((near - far) * (near + far) / 2)))
    return _first_accepted(tries, v * tries < near, near)


def truncated_normal(
    key: Tensor, lower: Any, upper: Any, shape: _ShapeLike | None = None, dtype: Any = float32
) -> Tensor:
    """Standard normal values from `lower` to `upper`, which may be tensors or infinite. Computed in float32.

    >>> (abs(sg.random.truncated_normal(sg.random.key(0), -1, 1, (1000,))).max() <= 1).item()
    True
    """
    key, dtype = _as_key("truncated_normal", key), _float_type("truncated_normal", dtype)
    are_known = is_known_number(lower) and is_known_number(upper)
    if are_known and not lower <= upper:
        raise ValueError(f"truncated_normal: there is nothing from {lower} to {upper}")
    low, high = _spread("truncated_normal", key, shape, lower, upper)
    values = _normal_between(low, high, key)
    if not are_known or lower > _TAIL or upper < -_TAIL:
        near, far = xp.maximum(low, -high), xp.maximum(-low, high)
        tail = _normal_tail(xp.maximum(near, _TAIL), xp.maximum(far, _TAIL), key)
        values = xp.where(near > _TAIL, xp.where(low > 0, tail, -tail), values)
    return xp.where(low <= high, xp.clip(values, low, high), math.nan).astype(dtype)


@composite
def _gamma(a: Tensor, key: Tensor) -> Tensor:
    """Marsaglia and Tsang's method. A shape below 1 is raised by 1, and a power of a uniform value takes that back."""
    keys, shape = split(key, 3), (_GAMMA_TRIES, *a.shape)
    centre, x = xp.where(a < 1, a + 1, a) - 1 / 3, normal(keys[0], shape)
    t = x / xp.sqrt(9 * centre)
    # The published bound's terms cancel up to the third power of `t`, which float32 can't afford for a large shape.
    series = t**4 * _polynomial((1 / 7, -1 / 6, 1 / 5, -1 / 4), t)
    bound = 3 * centre * xp.where(xp.abs(t) < 0.1, series, xp.log1p(t) - t * _polynomial((1 / 3, -1 / 2, 1), t))
    values = _first_accepted(centre * (1 + t) ** 3, xp.log(_open_interval(keys[1], shape)) < bound, centre)
    values = xp.where(a < 1, values * _open_interval(keys[2], a.shape) ** (1 / a), values)
    return xp.where(a >= 0, values, math.nan)


@functools.cache
def _as_gamma_shape() -> Any:
    """The identity, with an error for its gradient: that of the accepted try would be biased."""

    def refuse(*_: Any) -> Any:
        raise NotImplementedError("gamma: has no gradient for `a`; give it stop_gradient(a)")

    identity = xp.custom_vjp(lambda a: a)
    identity.defvjp(lambda a: (a, None), refuse)
    return identity


def gamma(key: Tensor, a: Any, shape: _ShapeLike | None = None, dtype: Any = float32) -> Tensor:
    """Gamma-distributed values of shape parameter `a` and scale 1, computed in float32. `a` has no gradient.

    >>> sg.random.gamma(sg.random.key(0), 3.0, (10_000,)).mean().round().item()
    3.0
    """
    key, dtype = _as_key("gamma", key), _float_type("gamma", dtype)
    _require_at_least_zero("gamma", "a", a)
    (spread,) = _spread("gamma", key, shape, _as_gamma_shape()(a) if isinstance(a, Tensor) else a)
    return _gamma(spread, key).astype(dtype)


@composite
def _rare_events(mean: Tensor, key: Tensor) -> Tensor:
    """By inversion. The chances are scaled by their own total, so that its rounding can't leave a gap at the end."""
    counts = xp.arange(_MOST_RARE_EVENTS, device=mean.device).reshape(-1, *(1,) * mean.ndim)
    totals = xp.where(counts == 0, 1, mean / xp.maximum(counts, 1)).cumprod(0).cumsum(0)
    return (totals < _open_interval(key, mean.shape) * totals[-1]).sum(0).astype(float32)


@composite
def _events_beyond_whole(mean: Tensor, key: Tensor) -> Tensor:
    """Hörmann's transformed rejection. It gives the count less `floor(mean)`, which stays exact in float32."""
    u, v = _open_interval(key, (2, _POISSON_TRIES, *mean.shape))
    margin, fraction, b = 0.5 - xp.abs(u - 0.5), mean - xp.floor(mean), 0.931 + 2.53 * xp.sqrt(mean)
    a = 0.02483 * b - 0.059
    tries = xp.floor((2 * a / margin + b) * (u - 0.5) + fraction + 0.43)
    excess, count = tries - fraction, tries + xp.floor(mean)
    stirling = 0.5 * xp.log(2 * math.pi * count) + (1 / 12 - 1 / (360 * count * count)) / count
    log_chance = xp.where(count == 0, -mean, excess - count * xp.log1p(excess / mean) - stirling)
    height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b)
    return _first_accepted(tries, (count >= 0) & (xp.log(height) <= log_chance), xp.zeros_like(mean))


def poisson(key: Tensor, lam: Any, shape: _ShapeLike | None = None, dtype: Any = int32) -> Tensor:
    """Poisson-distributed counts of mean `lam`. Where a tensor's `lam` is negative or NaN they are -1, as in JAX.

    >>> sg.random.poisson(sg.random.key(0), 4.0, (5,)).tolist()
    [7, 8, 3, 4, 4]
    """
    key, dtype = _as_key("poisson", key), dtype_argument("poisson", dtype)
    if not is_integer(dtype):
        raise TypeError(f"poisson: needs an integer type, not {dtype}")
    _require_at_least_zero("poisson", "lam", lam)
    if is_known_number(lam) and lam + 6 * math.sqrt(lam) > highest(dtype):
        raise ValueError(f"poisson: counts of mean {lam} don't fit type {dtype}")
    (mean,) = _spread("poisson", key, shape, lam)
    mean = xp.stop_gradient(mean)
    has_rare, has_common = (lam < _RARE, lam >= _RARE) if is_known_number(lam) else (True, True)
    rare = _rare_events(mean, key).astype(dtype) if has_rare else 0
    common = mean.astype(dtype) + _events_beyond_whole(mean, key).astype(dtype) if has_common else 0
    return xp.where(mean >= 0, xp.where(mean < _RARE, rare, common), asarray(-1, device=key.device).astype(dtype))
