"""Matrix decompositions in NumPy, which computes them in double precision.

They are the CPU's kernels, and a GPU's second opinion on the matrices that float32 can't decide on.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from shadergrad.core.dtypes import HostArray, float64, working_dtype
from shadergrad.core.graph.primitive import Primitive
from shadergrad.core.planning.kernels import Call
from shadergrad.primitives import linalg

_LEAF = 16  # the recursions end at this many columns


def _finite(x: HostArray) -> HostArray:
    """LAPACK's singular value routines can loop for ever on an infinity."""
    if not np.isfinite(x).all():
        raise np.linalg.LinAlgError("the matrix holds NaN or infinity")
    return x


def _cofactors(x: HostArray) -> Any:
    if not np.isfinite(x).all():
        is_finite = np.isfinite(x).all((-2, -1), keepdims=True)
        return np.where(is_finite, _cofactors(np.where(is_finite, x, 0)), np.nan)
    left, values, right = np.linalg.svd(x)
    others = np.where(np.eye(x.shape[-1], dtype=bool), 1, values[..., None, :]).prod(-1)
    phase = np.linalg.det(left @ right)[..., None, None]
    return phase * ((left * others[..., None, :]) @ right).conj()


def _doubled(x: HostArray) -> HostArray:
    return x.astype(np.promote_types(x.dtype, float64))


def _substitute(triangle: linalg.Triangle, a: HostArray, b: HostArray) -> None:
    """Overwrites `b` with the solution. Each half of it is one product away from being a smaller system."""
    n = a.shape[-1]
    if n <= _LEAF:
        for row in range(n) if triangle.is_lower else reversed(range(n)):
            own, known = slice(row, row + 1), slice(row) if triangle.is_lower else slice(row + 1, n)
            b[..., own, :] -= a[..., own, known] @ b[..., known, :]
            if not triangle.is_unit:
                b[..., own, :] /= a[..., own, own]
        return
    first, second = (slice(n // 2), slice(n // 2, n))[:: 1 if triangle.is_lower else -1]
    _substitute(triangle, a[..., first, first], b[..., first, :])
    b[..., second, :] -= a[..., second, first] @ b[..., first, :]
    _substitute(triangle, a[..., second, second], b[..., second, :])


def _solve_triangular(triangle: linalg.Triangle, a: HostArray, b: HostArray) -> HostArray:
    if not triangle.is_unit and (np.linalg.diagonal(a) == 0).any():
        raise np.linalg.LinAlgError("Singular matrix")
    solution = _doubled(b)
    _substitute(triangle, _doubled(a), solution)
    return solution


def _eliminate(x: HostArray, pivots: HostArray, start: int, stop: int, end: int) -> None:
    """Factorises the columns from `start` to `stop` of a batch in place, and updates those up to `end`."""
    if stop - start == 1:
        each, column = np.arange(len(x)), x[:, start:, start]
        chosen = pivots[:, start] = start + (abs(column.real) + abs(column.imag)).argmax(1)
        x[each, start], x[each, chosen] = x[each, chosen], x[each, start]
        column[:, 1:] /= np.where(column[:, :1] == 0, 1, column[:, :1])
    else:
        _eliminate(x, pivots, start, (start + stop) // 2, stop)
        _eliminate(x, pivots, (start + stop) // 2, stop, stop)
    if end > stop:
        own, later = slice(start, stop), slice(stop, end)
        _substitute(linalg.Triangle(is_lower=True, is_unit=True), x[:, own, own], x[:, own, later])
        x[:, stop:, later] -= x[:, stop:, own] @ x[:, own, later]


def _lu(x: HostArray) -> tuple[HostArray, HostArray]:
    """As LAPACK's getrf, which NumPy doesn't offer."""
    *batch, rows, columns = x.shape
    factors = _doubled(x).reshape(-1, rows, columns)
    pivots = np.empty((len(factors), min(rows, columns)), np.int32)
    _eliminate(factors, pivots, 0, min(rows, columns), columns)
    return factors.reshape(x.shape), pivots.reshape(*batch, -1)


def _pivot_order(rows: int, pivots: HostArray) -> HostArray:
    swaps = pivots.reshape(math.prod(pivots.shape[:-1]), pivots.shape[-1])
    order, each = np.tile(np.arange(rows), (len(swaps), 1)), np.arange(len(swaps))
    for row, chosen in enumerate(swaps.clip(-rows, rows - 1).T):
        order[each, row], order[each, chosen] = order[each, chosen], order[each, row]
    return order.reshape(*pivots.shape[:-1], rows)


def _lstsq(rcond: float, a: HostArray, b: HostArray) -> tuple[HostArray, ...]:
    left, values, right = np.linalg.svd(_doubled(_finite(a)), full_matrices=False)
    counts = values > rcond * values[..., :1]
    solution = right.conj().mT @ (np.where(counts, 1 / values, 0)[..., None] * (left.conj().mT @ b))
    return solution, counts.sum(-1), values[..., : linalg.values_of_lstsq(*a.shape[-2:])]


ROUTINES: dict[Primitive, Callable[..., Any]] = {
    linalg.SOLVE: lambda _, a, b: np.linalg.solve(a, b),
    linalg.SOLVE_TRIANGULAR: _solve_triangular,
    linalg.LSTSQ: _lstsq,
    linalg.INV: lambda _, x: np.linalg.inv(x),
    linalg.DET: lambda _, x: np.linalg.det(x),
    linalg.COFACTORS: lambda _, x: _cofactors(x),
    linalg.CHOLESKY: lambda _, x: np.linalg.cholesky(x),
    linalg.LU: lambda _, x: _lu(x),
    linalg.PIVOT_ORDER: _pivot_order,
    linalg.SLOGDET: lambda _, x: np.linalg.slogdet(x),
    linalg.EIGH: lambda _, x: np.linalg.eigh(x),
    linalg.EIGVALSH: lambda _, x: np.linalg.eigvalsh(x),
    linalg.QR: lambda mode, x: np.linalg.qr(x, mode),
    linalg.SVD: lambda full_matrices, x: np.linalg.svd(_finite(x), full_matrices),
    linalg.SVDVALS: lambda _, x: np.linalg.svdvals(_finite(x)),
}


def host_function(primitive: Primitive, call: Call) -> Callable[..., HostArray]:
    """It takes any batch of the call's matrices."""
    dtype, routine = call.output.dtype, ROUTINES[primitive]

    def run(*arrays: HostArray) -> Any:
        try:
            result = routine(call.attrs, *(x.astype(working_dtype(dtype), copy=False) for x in arrays))
        except np.linalg.LinAlgError as error:
            raise np.linalg.LinAlgError(f"{primitive}: {error} (shape {call.inputs[0].shape})") from None
        if isinstance(result, tuple):
            batch = arrays[0].shape[:-2]
            result = np.concat([part.reshape(*batch, math.prod(part.shape[len(batch) :])) for part in result], -1)
        return result.astype(dtype, copy=False)

    return run
