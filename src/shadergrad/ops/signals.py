"""Functions of sampled signals: interpolation, convolution, finite differences and windows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from shadergrad.core.dtypes import float32, is_complex, is_float, is_inexact
from shadergrad.core.graph.late_float import is_known_number
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp as sg  # `xp` is a parameter of `interp`
from shadergrad.core.options import autocasting
from shadergrad.core.sizes import greatest
from shadergrad.core.spec import as_axes, as_ints
from shadergrad.ops.data_types import promoted
from shadergrad.ops.manipulation import along
from shadergrad.ops.scalar_calls import cast
from shadergrad.ops.special import as_inexact
from shadergrad.ops.transfer import as_tensor, as_tensors, dtype_argument, table


def interp(x: Any, /, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Tensor:
    """The broken line through the points `(xp, fp)` at `x`. `xp` must ascend, unless there is a `period`.

    Outside the points it is `left` and `right`, by default the first and last of `fp`.

    >>> sg.interp([0.5, 3.0], [0.0, 1.0], [10.0, 20.0]).tolist()
    [15.0, 20.0]
    """
    x, places, values = map(as_inexact, as_tensors(x, xp, fp))
    if places.ndim != 1 or places.shape != values.shape or not places.size:
        raise ValueError(f"interp: xp and fp must be vectors of one length, not {places.shape} and {values.shape}")
    if period is not None:
        if is_known_number(period) and period == 0:
            raise ValueError("interp: the period can't be 0")
        period, left, right = abs(period), None, None
        order = sg.argsort(places % period)
        x, places, values = x % period, sg.take(places % period, order), sg.take(values, order)
        places = sg.concat([places[-1:] - period, places, places[:1] + period])
        values = sg.concat([values[-1:], values, values[:1]])
    after = sg.searchsorted(places, x, side="right")
    ends = sg.maximum(after - 1, 0), sg.minimum(after, places.size - 1)
    (start, stop), (first, second) = ([sg.take(source, end) for end in ends] for source in (places, values))
    is_between = stop > start
    share = sg.where(is_between, x - start, 0) / sg.where(is_between, stop - start, 1)
    line = first + (second - first) * share
    result = sg.where(sg.isnan(line) & ((share == 0) | (first == second)), first, line)  # beside an infinity
    result = result if left is None else sg.where(x < places[0], left, result)
    result = result if right is None else sg.where(x > places[-1], right, result)
    return sg.where(sg.isnan(x), x, result)


def _sliding_sums(signal: Tensor, taps: Tensor) -> Tensor:
    if is_complex(signal.dtype):
        (a, b), (c, d) = (signal.real, signal.imag), (taps.real, taps.imag)
        return _sliding_sums(a, c) - _sliding_sums(b, d) + 1j * (_sliding_sums(a, d) + _sliding_sums(b, c))
    if not is_inexact(signal.dtype):  # a convolution would round them to floats
        starts = sg.arange(signal.size - taps.size + 1, device=signal.device)[:, None]
        return sg.take(signal, starts + sg.arange(taps.size, device=signal.device)) @ taps
    with autocasting(None):
        return sg.nn.conv1d(signal[None, None], taps[None, None]).flatten()


def convolve(a: Any, v: Any, /, mode: str = "full") -> Tensor:
    """The convolution of two vectors: all of it, the middle as long as the longer ("same"), or "valid" overlaps.

    >>> sg.convolve([1, 2, 3], [1, 1]).tolist()
    [1, 3, 5, 3]
    """
    vectors = promoted(a, v)
    if any(x.ndim > 1 or not x.size for x in vectors):
        raise ValueError(f"convolve: needs two vectors with elements, not shapes {[x.shape for x in vectors]}")
    signal, taps = (x.flatten() for x in (vectors[::-1] if vectors[1].size > vectors[0].size else vectors))
    widths = {"full": (taps.size - 1,) * 2, "same": (taps.size // 2, (taps.size - 1) // 2), "valid": (0, 0)}
    if mode not in widths:
        raise ValueError(f"convolve: mode must be 'full', 'same' or 'valid', not {mode!r}")
    return _sliding_sums(sg.pad(signal, widths[mode]), taps[::-1])


def _derivative(f: Tensor, spacing: Any, axis: int, edge_order: int) -> Tensor:
    """From the slopes between neighbours, and half the second derivative of the parabola through each three."""
    if f.shape[axis] <= edge_order:
        raise ValueError(f"gradient: needs more than {edge_order} points along axis {axis} of shape {f.shape}")
    steps = as_tensor(spacing, f)
    if steps.shape not in ((), (f.shape[axis],)):
        raise ValueError(f"gradient: coordinates of shape {steps.shape} don't fit axis {axis} of shape {f.shape}")
    are_even = not steps.ndim
    steps = spacing if are_even else sg.diff(as_inexact(steps)).reshape(-1, *(1,) * (f.ndim - axis - 1))
    slopes = sg.diff(f, axis=axis) / steps
    first, last = along(slopes, axis, slice(1)), along(slopes, axis, slice(-1, None))
    before, after = (steps, steps) if are_even else (steps[:-1], steps[1:])
    earlier, later = along(slopes, axis, slice(-1)), along(slopes, axis, slice(1, None))
    if are_even:
        inside = (along(f, axis, slice(2, None)) - along(f, axis, slice(-2))) / (2 * steps)
    else:
        inside = (earlier * after + later * before) / (before + after)
    if edge_order == 2:
        bends = (later - earlier) / (before + after)
        first = first - along(bends * before, axis, slice(1))
        last = last + along(bends * after, axis, slice(-1, None))
    return cast(sg.concat([first, inside, last], axis), f.dtype)


def gradient(f: Any, /, *spacings: Any, axis: int | Sequence[int] | None = None, edge_order: int = 1) -> Any:
    """Derivatives of samples by central differences: a tensor for one axis, and a tuple of them for several.

    A spacing is a step or a vector of coordinates. Give none, one for each axis, or one step for all.

    >>> sg.gradient([0.0, 1.0, 4.0, 9.0]).tolist()
    [1.0, 2.0, 4.0, 5.0]
    """
    f = as_inexact(f)
    axes = as_axes("gradient", axis, f.shape)
    if edge_order not in (1, 2):
        raise ValueError(f"gradient: edge_order must be 1 or 2, not {edge_order!r}")
    if len(spacings) not in (0, 1, len(axes)):
        raise TypeError(f"gradient: {len(spacings)} spacings don't fit {len(axes)} axes")
    spacings = spacings if len(spacings) == len(axes) else (spacings or (1.0,)) * len(axes)
    results = tuple(_derivative(f, spacing, a, edge_order) for spacing, a in zip(spacings, axes, strict=True))
    return results[0] if len(results) == 1 else results


def _window(function: Callable[..., Any], length: int, dtype: Any, device: Any, *settings: float) -> Tensor:
    """A constant, so it is made on the host in double precision."""
    name = function.__name__
    (length,), dtype = as_ints(name, length), dtype_argument(name, dtype, float32)
    if not is_float(dtype):
        raise TypeError(f"{name}: needs a float type, not {dtype}")
    return table(function, length, *settings, shape=(greatest(length, 0),), dtype=dtype, device=device)


def bartlett(M: int, *, dtype: Any = None, device: Any = None) -> Tensor:
    """The symmetric triangular window of `M` points.

    >>> sg.bartlett(5).tolist()
    [0.0, 0.5, 1.0, 0.5, 0.0]
    """
    return _window(np.bartlett, M, dtype, device)


def blackman(M: int, *, dtype: Any = None, device: Any = None) -> Tensor:
    """The symmetric Blackman window of `M` points.

    >>> sg.blackman(5)[1:4].numpy().round(3)
    array([0.34, 1.  , 0.34], dtype=float32)
    """
    return _window(np.blackman, M, dtype, device)


def hamming(M: int, *, dtype: Any = None, device: Any = None) -> Tensor:
    """The symmetric Hamming window of `M` points.

    >>> sg.hamming(3).numpy().round(3)
    array([0.08, 1.  , 0.08], dtype=float32)
    """
    return _window(np.hamming, M, dtype, device)


def hanning(M: int, *, dtype: Any = None, device: Any = None) -> Tensor:
    """The symmetric Hann window of `M` points.

    >>> sg.hanning(5).tolist()
    [0.0, 0.5, 1.0, 0.5, 0.0]
    """
    return _window(np.hanning, M, dtype, device)


def kaiser(M: int, beta: float, *, dtype: Any = None, device: Any = None) -> Tensor:
    """The symmetric Kaiser window of `M` points, which narrows as `beta` grows.

    >>> sg.kaiser(3, beta=2).numpy().round(3)
    array([0.439, 1.   , 0.439], dtype=float32)
    """
    return _window(np.kaiser, M, dtype, device, float(beta))
