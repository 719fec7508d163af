"""Random numbers from explicit keys, computed on the device.

A key is a uint32 tensor of shape (2,). The same key always gives the same numbers, so `split` it for fresh ones.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any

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
from shadergrad.primitives.movement import TAKE
from shadergrad.primitives.threefry import THREEFRY, Threefry

__all__ = [
    "bernoulli",
    "bits",
    "categorical",
    "fold_in",
    "key",
    "normal",
    "permutation",
    "randint",
    "split",
    "uniform",
]

_ShapeLike = int | Sequence[int]
_WORD = 1 << 32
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


def _normal(output: Spec, key: Tensor) -> Tensor:
    x = _open_interval(key, output.shape) * 2 - 1
    size = xp.abs(x)
    w = -xp.log((1 - size) * (1 + size))
    scale = xp.where(w < 5, _polynomial(_ERFINV_MIDDLE, w - 2.5), _polynomial(_ERFINV_TAILS, xp.sqrt(w) - 3))
    return (scale * x * math.sqrt(2)).astype(output.dtype)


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
    """The key for a seed of up to 64 bits, or for a 0-d integer tensor."""
    seed = _as_integer("key", seed)
    if isinstance(seed, Tensor):
        wide = seed.astype(int64)
        return asarray(xp.stack([(wide >> 32).astype(uint32), wide.astype(uint32)]), device=device)
    if not -(1 << 63) <= seed < 1 << 64:
        raise ValueError(f"key: seed {seed} has more than 64 bits")
    return asarray([seed // _WORD % _WORD, seed % _WORD], dtype=uint32, device=device)


def split(key: Tensor, num: _ShapeLike = 2) -> Tensor:
    """`num` independent keys, as rows: `key, subkey = split(key)`."""
    return apply(THREEFRY, Threefry(as_shape("split", num), both_words=True), _as_key("split", key))


def fold_in(key: Tensor, data: int | Tensor) -> Tensor:
    """The key that belongs to `key` and a 32-bit number, such as a step counter. It is `split`'s row `data`."""
    key, data = _as_key("fold_in", key), _as_integer("fold_in", data)
    if not isinstance(data, Tensor):
        if not -(1 << 31) <= data < _WORD:
            raise ValueError(f"fold_in: {data} has more than 32 bits")
        data = asarray(data % _WORD, dtype=uint32, device=key.device)
    return apply(THREEFRY, Threefry((), both_words=True), key, data.astype(uint32))


def bits(key: Tensor, shape: _ShapeLike = (), dtype: Any = uint32) -> Tensor:
    """Uniform over all values of an unsigned type."""
    key, shape, dtype = _as_key("bits", key), as_shape("bits", shape), dtype_argument("bits", dtype)
    if not is_unsigned(dtype):
        raise TypeError(f"bits: needs an unsigned type, not {dtype}")
    if dtype.itemsize == 8:
        high, low = _word_pairs(key, shape)
        return (high.astype(dtype) << 32) | low.astype(dtype)
    return _words(key, shape).astype(dtype)


def uniform(key: Tensor, shape: _ShapeLike = (), dtype: Any = float32, minval: Any = 0.0, maxval: Any = 1.0) -> Tensor:
    """Uniform in [0, 1), then scaled to the bounds, which may be tensors."""
    key, output = _as_key("uniform", key), spec_of(as_shape("uniform", shape), _float_type("uniform", dtype))
    minval, maxval = _as_parameter(minval, key), _as_parameter(maxval, key)
    _require_fit("uniform", output.shape, minval, maxval)
    unit = apply(_UNIT_INTERVAL, output, key)
    if type(minval) is type(maxval) is float and (minval, maxval) == (0, 1):
        return unit
    wide = unit.astype(float32) if is_half(output.dtype) else unit
    return xp.astype(wide * (maxval - minval) + minval, output.dtype)


def normal(key: Tensor, shape: _ShapeLike = (), dtype: Any = float32) -> Tensor:
    """Standard normal values, computed in float32."""
    return apply(_NORMAL, spec_of(as_shape("normal", shape), _float_type("normal", dtype)), _as_key("normal", key))


def bernoulli(key: Tensor, p: Any = 0.5, shape: _ShapeLike | None = None) -> Tensor:
    """True with probability `p`. The shape is `p`'s unless given."""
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
    """`x` shuffled along `axis`, or `arange(x)` shuffled for an integer."""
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
    """Indices along `axis`, drawn with the probabilities `softmax(logits)`. The other axes broadcast to `shape`."""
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
