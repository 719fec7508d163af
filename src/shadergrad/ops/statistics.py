"""Histograms and covariances."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from shadergrad.core.dtypes import DType, HostArray, accumulator, int32, is_complex, is_inexact
from shadergrad.core.errors import TracingError
from shadergrad.core.graph.late_float import is_known_number
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.options import autocasting
from shadergrad.core.spec import as_shape
from shadergrad.ops.gathering import as_indices, scatter_unchecked
from shadergrad.ops.scalar_calls import cast
from shadergrad.ops.special import as_inexact
from shadergrad.ops.transfer import as_tensor, as_tensors
from shadergrad.primitives.composite import composite
from shadergrad.primitives.elementwise import widened
from shadergrad.primitives.statistics import centred

_MOST_ESTIMATED_BINS = 1 << 20  # past this, float32 arithmetic may miss the nearest edge


class Histogram(NamedTuple):
    hist: Tensor
    bin_edges: Tensor


def _totals(operation: str, bins: Tensor, weights: Any, length: int) -> Tensor:
    """What falls in each of `length` bins. The bin after the last takes what is left out."""
    amounts = xp.ones((), dtype=int32, device=bins.device) if weights is None else as_tensor(weights, bins)
    if weights is not None and amounts.shape != bins.shape:
        raise ValueError(f"{operation}: weights of shape {amounts.shape} don't match shape {bins.shape}")
    dtype = accumulator(amounts.dtype)
    amounts = xp.broadcast_to(widened(amounts) if is_inexact(dtype) else cast(amounts, dtype), bins.shape)
    zeros = xp.zeros(length + 1, dtype=amounts.dtype, device=bins.device)
    return cast(scatter_unchecked(zeros, bins, amounts, 0, "add")[:length], dtype)


def bincount(x: Any, /, weights: Any = None, minlength: int = 0, *, length: int | None = None) -> Tensor:
    """How often each of 0, 1, 2, ... occurs in a vector, or the sum of its `weights`.

    The largest value decides the length, so it is read back. Under `jit` give `length`: other values are then left out.

    >>> sg.bincount([0, 2, 2, 3]).tolist()
    [1, 0, 2, 1]
    """
    x = as_indices("bincount", x, as_tensors(x, 0 if weights is None else weights)[0])
    if is_inexact(x.dtype) or x.ndim != 1:
        raise (TypeError if x.ndim == 1 else ValueError)(f"bincount: needs a vector of integers, not {x._value.spec}")
    x, (minlength,) = cast(x, accumulator(x.dtype)), as_shape("bincount", minlength)
    if length is None:
        try:
            low, high = xp.stack([x.min(), x.max()]).tolist() if x.size else (0, -1)
        except TracingError:
            raise TracingError("bincount: the result's length depends on a traced tensor; give `length`") from None
        if low < 0:
            raise ValueError(f"bincount: can't count the negative value {low}")
        return _totals("bincount", x, weights, max(high + 1, minlength))
    (length,) = as_shape("bincount", length)
    return _totals("bincount", xp.where((x >= 0) & (x < length), x, length), weights, length)


def _even_edges(x: Tensor, count: int, ends: Any) -> Tensor:
    if count < 1:
        raise ValueError("histogram: needs at least one bin")
    if ends is None:
        ends = (x.min(), x.max()) if x.size else (0, 1)
    if all(is_known_number(end) or isinstance(end, np.generic) for end in ends):
        low, high = map(float, ends)
        return xp.asarray(_host_edges(low, high, count=count, dtype=x.dtype), dtype=x.dtype, device=x.device)
    both = xp.stop_gradient(xp.asarray(list(ends), dtype=x.dtype, device=x.device))
    with suppress(TracingError):
        _host_edges(*both.tolist(), count=count, dtype=x.dtype)  # for its errors
    margin, steps = xp.where(both[0] == both[1], 0.5, 0), xp.arange(count + 1, device=x.device)
    first, last = both[0] - margin, both[1] + margin
    return xp.where(steps == count, last, first + (last - first) * steps / count)


def _host_edges(low: float, high: float, *, count: int, dtype: DType) -> HostArray:
    if not 0 <= high - low <= xp.finfo(dtype).max:
        raise ValueError(f"histogram: the range from {low} to {high} must ascend by a finite {dtype}")
    margin = 0.5 if low == high else 0
    edges = np.linspace(low - margin, high + margin, count + 1).astype(dtype)
    if not (edges[1:] > edges[:-1]).all():
        raise ValueError(f"histogram: {dtype} can't tell {count} bins apart from {low} to {high}")
    return edges


@composite
def _nearest_edge(x: Tensor, edges: Tensor) -> Tensor:
    count = edges.size - 1
    return xp.clip(xp.round((x - edges[0]) / (edges[-1] - edges[0]) * count), 0, count)


def histogram(a: Any, /, bins: Any = 10, range: Any = None, density: bool = False, weights: Any = None) -> Histogram:
    """The count, or the sum of `weights`, in each bin, and the bins' edges. Only the last bin includes its right edge.

    `bins` is the ascending edges, or how many equal bins span `range`, which is by default that of the data.

    >>> counts, edges = sg.histogram([0.0, 0.2, 1.0], bins=2)
    >>> counts.tolist(), edges.tolist()
    ([2, 1], [0.0, 0.5, 1.0])
    """
    x = widened(as_inexact(as_tensors(a, 0 if weights is None else weights)[0]))
    if is_complex(x.dtype) or isinstance(bins, str):
        raise TypeError(f"histogram: needs real data and a count of bins or their edges, not {x.dtype} and {bins!r}")
    is_even = not isinstance(bins, Sequence) and not getattr(bins, "ndim", 0)
    if is_even:
        edges = _even_edges(x, as_shape("histogram", bins)[0], range)
    else:
        edges = xp.asarray(bins, dtype=x.dtype, device=x.device)
        if edges.ndim != 1 or edges.size < 2:
            raise ValueError(f"histogram: needs a vector of two or more edges, not shape {edges.shape}")
        with suppress(TracingError):
            if not (np.diff(edges.numpy()) >= 0).all():
                raise ValueError("histogram: the edges must be ascending")
    count = edges.size - 1
    if is_even and count <= _MOST_ESTIMATED_BINS:
        nearest = cast(_nearest_edge(x, edges), int32)
        places = nearest - (x < xp.take(edges, nearest))
    else:
        places = xp.searchsorted(edges, x, side="right") - 1
    places = xp.where((x >= edges[0]) & (x <= edges[-1]), xp.minimum(places, count - 1), count)
    totals = _totals("histogram", places, weights, count)
    return Histogram(totals / xp.diff(edges) / totals.sum() if density else totals, edges)


def cov(
    m: Any, /, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None, fweights: Any = None,
    aweights: Any = None,
) -> Tensor:  # fmt: skip
    """The covariance matrix of the rows of `m` and `y`, or of their columns without `rowvar`.

    `fweights` repeat observations, and `aweights` weigh them. `ddof` is by default 1, or 0 with `bias`.

    >>> sg.cov([[0.0, 1.0, 2.0], [2.0, 1.0, 0.0]]).tolist()
    [[1.0, -1.0], [-1.0, 1.0]]
    """
    parts = [as_inexact(x) for x in as_tensors(*(x for x in (m, y) if x is not None))]
    if any(x.ndim > 2 for x in parts):
        raise ValueError(f"cov: needs vectors or matrices, not shapes {[x.shape for x in parts]}")
    data = xp.vstack([x if rowvar else x.T for x in parts])
    x, lost = widened(data), int(not bias) if ddof is None else ddof
    given = [as_tensor(1.0 if w is None else w, x) for w in (fweights, aweights)]
    if any(w.shape not in ((), x.shape[1:]) for w in given):
        raise ValueError(f"cov: needs one weight for each of {x.shape[1]} observations")
    if fweights is None and aweights is None:
        deviations = centred(x, (1,))
        weighted, divisor = deviations, xp.maximum(xp.full((), x.shape[1] - lost, device=x.device), 0)
    else:
        weights = xp.broadcast_to(cast(given[0] * given[1], x.real.dtype), x.shape[1:])
        deviations = x - (x * weights).sum(1, keepdims=True) / weights.sum()
        weighted = deviations * weights
        divisor = xp.maximum(weights.sum() - lost * (weights * given[1]).sum() / weights.sum(), 0)
    with autocasting(None):
        return cast(xp.squeeze(deviations @ weighted.conj().T / divisor), data.dtype)
