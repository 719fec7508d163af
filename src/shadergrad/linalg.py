"""The array API standard's linear algebra, with SciPy's solvers. Functions of matrices also take batches of them."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from shadergrad.core import dtypes
from shadergrad.core.dtypes import is_complex
from shadergrad.core.engine import apply
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.options import autocasting
from shadergrad.core.sizes import as_int, greatest, least
from shadergrad.core.spec import as_axes, as_ints, broadcast
from shadergrad.ops.data_types import promoted
from shadergrad.ops.gathering import as_indices, require_in_range
from shadergrad.ops.manipulation import matrix_transpose
from shadergrad.ops.products import aligned_vectors, matmul, tensordot, vecdot
from shadergrad.ops.scalar_calls import cast
from shadergrad.ops.transfer import as_tensor
from shadergrad.primitives import linalg as primitives
from shadergrad.primitives.composite import composite_reduction
from shadergrad.primitives.elementwise import widened
from shadergrad.primitives.linalg import Triangle, factorise, filled_triangle
from shadergrad.primitives.statistics import root_of_sum, scale_for_squares
from shadergrad.transforms.bodies import detached
from shadergrad.transforms.grad_custom import custom_vjp

__all__ = [
    "cho_factor", "cho_solve", "cholesky", "cross", "det", "diagonal", "eigh", "eigvalsh", "inv", "lstsq", "lu",
    "lu_factor", "lu_solve", "matmul", "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "norm",
    "outer", "pinv", "qr", "slogdet", "solve", "solve_triangular", "svd", "svdvals", "tensordot", "trace", "vecdot",
    "vector_norm",
]  # fmt: skip


class EighResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class LstsqResult(NamedTuple):
    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


class LUFactorResult(NamedTuple):
    LU: Tensor
    pivots: Tensor


class LUResult(NamedTuple):
    P: Tensor
    L: Tensor
    U: Tensor


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


class SVDResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def _matrices(operation: str, x: Any, square: bool = False) -> Tensor:
    matrices = as_tensor(x)
    if matrices.ndim < 2 or (square and matrices.shape[-1] != matrices.shape[-2]):
        raise ValueError(f"{operation}: shape {matrices.shape} doesn't end in a {'square ' * square}matrix")
    return matrices


def _float_matrices(operation: str, x: Any, square: bool = False) -> Tensor:
    matrices = _matrices(operation, x, square)
    return cast(matrices, dtypes.inexact(matrices.dtype))


def cholesky(x: Any, /, *, upper: bool = False) -> Tensor:
    """The triangular factor of a positive definite matrix, of which only that triangle is read."""
    x = _float_matrices("cholesky", x, square=True)
    return apply(primitives.CHOLESKY, None, x.mT).mT if upper else apply(primitives.CHOLESKY, None, x)


def det(x: Any, /) -> Tensor:
    """The determinant, from an LU."""
    return apply(primitives.DET, None, _float_matrices("det", x, square=True))


def slogdet(x: Any, /) -> SlogdetResult:
    """The determinant's sign, and the logarithm of its size: 0 and -inf for a singular matrix."""
    sign, logarithm = factorise(primitives.SLOGDET, None, _float_matrices("slogdet", x, square=True))
    return SlogdetResult(sign, xp.real(logarithm))


def inv(x: Any, /) -> Tensor:
    """The inverse. A singular matrix raises `numpy.linalg.LinAlgError`."""
    return apply(primitives.INV, None, _float_matrices("inv", x, square=True))


class _System(NamedTuple):
    """Matrices and right sides of one type and with the same leading axes."""

    a: Tensor
    b: Tensor
    is_vector: bool

    def like_b(self, solution: Tensor) -> Tensor:
        return solution[..., 0] if self.is_vector else solution


def _system(operation: str, x1: Any, x2: Any, square: bool = True) -> _System:
    x1, x2 = promoted(x1, x2)
    a = _float_matrices(operation, x1, square)
    b = cast(x2[:, None] if x2.ndim == 1 else x2, a.dtype)
    if b.ndim < 2 or b.shape[-2] != a.shape[-2]:
        raise ValueError(f"{operation}: shapes {x1.shape} and {x2.shape} don't align")
    batch = broadcast(operation, a.shape[:-2], b.shape[:-2])
    return _System(xp.broadcast_to(a, batch + a.shape[-2:]), xp.broadcast_to(b, batch + b.shape[-2:]), x2.ndim == 1)


def solve(x1: Any, x2: Any, /) -> Tensor:
    """The `y` for which `x1 @ y` is `x2`, which is one vector or a batch of matrices."""
    system = _system("solve", x1, x2)
    return system.like_b(apply(primitives.SOLVE, None, system.a, system.b))


def _is_lower(operation: str, lower: bool | None, upper: bool | None, default: bool) -> bool:
    if lower is not None and upper is not None and bool(lower) == bool(upper):
        raise ValueError(f"{operation}: lower={lower} contradicts upper={upper}")
    return bool(lower) if lower is not None else default if upper is None else not upper


def _transposed(operation: str, a: Tensor, trans: int | str) -> tuple[Tensor, bool]:
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"{operation}: trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    return (a, False) if trans in (0, "N") else (a.mT if trans in (1, "T") else xp.conj(a).mT, True)


def _substituted(a: Tensor, b: Tensor, is_lower: bool, is_unit: bool = False) -> Tensor:
    return apply(primitives.SOLVE_TRIANGULAR, Triangle(is_lower, is_unit), a, b)


def solve_triangular(
    a: Any,
    b: Any,
    /,
    trans: int | str = 0,
    lower: bool | None = None,
    unit_diagonal: bool = False,
    *,
    upper: bool | None = None,
) -> Tensor:
    """`solve` that reads only one triangle of `a`: the upper one, unless `lower=True` or `upper=False`.

    `trans` "T" or 1 solves with the transpose, and "C" or 2 with its conjugate. With `unit_diagonal` the diagonal
    counts as ones.

    >>> sg.linalg.solve_triangular([[2.0, 0.0], [1.0, 1.0]], [2.0, 4.0], lower=True).tolist()
    [1.0, 3.0]
    """
    system, is_lower = _system("solve_triangular", a, b), _is_lower("solve_triangular", lower, upper, default=False)
    matrices, is_transposed = _transposed("solve_triangular", system.a, trans)
    return system.like_b(_substituted(matrices, system.b, is_lower != is_transposed, bool(unit_diagonal)))


def cho_factor(a: Any, /, lower: bool = False) -> tuple[Tensor, bool]:
    """A Cholesky factor and whether it is the lower one: the pair that `cho_solve` takes.

    >>> factor, is_lower = sg.linalg.cho_factor([[4.0, 2.0], [2.0, 10.0]])
    >>> factor.tolist(), is_lower
    ([[2.0, 1.0], [0.0, 3.0]], False)
    """
    return cholesky(a, upper=not lower), bool(lower)


def cho_solve(factor: Any, b: Any, /, *, lower: bool | None = None, upper: bool | None = None) -> Tensor:
    """`solve`, given the matrix's Cholesky factor: SciPy's pair `(factor, lower)`, or the factor alone.

    Alone it is the lower one, as from `cholesky`, unless `upper=True` or `lower=False`.

    >>> sg.linalg.cho_solve(sg.linalg.cho_factor([[4.0, 2.0], [2.0, 10.0]]), [8.0, 22.0]).tolist()
    [1.0, 2.0]
    """
    if isinstance(factor, tuple) and len(factor) == 2 and isinstance(factor[1], int | np.bool):
        factor, lower = factor
    system, is_lower = _system("cho_solve", factor, b), _is_lower("cho_solve", lower, upper, default=True)
    first, second = (system.a, xp.conj(system.a).mT)[:: 1 if is_lower else -1]
    return system.like_b(_substituted(second, _substituted(first, system.b, is_lower=True), is_lower=False))


def _lu_factor(operation: str, a: Any) -> LUFactorResult:
    matrices = _float_matrices(operation, a)
    factors, pivots = factorise(primitives.LU, None, widened(matrices))  # a half can't count the rows
    return LUFactorResult(cast(factors, matrices.dtype), cast(xp.real(pivots), dtypes.int32))


def lu_factor(a: Any, /) -> LUFactorResult:
    """`lu` in the form that `lu_solve` takes: U, with L below its diagonal, and the pivots.

    Row `i` was swapped with row `pivots[i]` in its turn. They count from 0, as SciPy's do.

    >>> factors, pivots = sg.linalg.lu_factor([[1.0, 2.0], [2.0, 2.0]])
    >>> factors.tolist(), pivots.tolist()
    ([[2.0, 2.0], [0.5, 1.0]], [1, 1])
    """
    return _lu_factor("lu_factor", a)


def lu(a: Any, /) -> LUResult:
    """A permutation `P`, a lower triangle `L` with ones on its diagonal, and an upper one: `a` is `P @ L @ U`.

    >>> p, lower, upper = sg.linalg.lu([[1.0, 2.0], [2.0, 2.0]])
    >>> (p @ lower @ upper).tolist()
    [[1.0, 2.0], [2.0, 2.0]]
    """
    factors, pivots = _lu_factor("lu", a)
    rows, inner = factors.shape[-2], pivots.shape[-1]
    order = apply(primitives.PIVOT_ORDER, rows, pivots)
    permutation = cast(order[..., None, :] == xp.arange(rows, device=order.device)[:, None], factors.dtype)
    lower = filled_triangle(factors[..., :inner], Triangle(is_lower=True, is_unit=True))
    return LUResult(permutation, lower, xp.triu(factors[..., :inner, :]))


def lu_solve(factors: tuple[Any, Any], b: Any, /, trans: int | str = 0) -> Tensor:
    """`solve`, given the pair from `lu_factor`. `trans` is as in `solve_triangular`.

    >>> sg.linalg.lu_solve(sg.linalg.lu_factor([[1.0, 2.0], [2.0, 2.0]]), [5.0, 6.0]).tolist()
    [1.0, 2.0]
    """
    if not isinstance(factors, tuple | list) or len(factors) != 2:
        raise TypeError(f"lu_solve: expected the pair from lu_factor, got {type(factors).__name__}")
    system = _system("lu_solve", factors[0], b)
    pivots, rows = as_indices("lu_solve", factors[1], system.a), system.a.shape[-1]
    if pivots.shape != np.shape(factors[0])[:-1]:
        raise ValueError(f"lu_solve: pivots of shape {pivots.shape} don't fit shape {np.shape(factors[0])}")
    require_in_range("lu_solve", pivots, rows)
    order = xp.broadcast_to(apply(primitives.PIVOT_ORDER, rows, cast(pivots, dtypes.int32)), system.a.shape[:-1])
    both, is_transposed = _transposed("lu_solve", system.a, trans)
    x = system.b if is_transposed else xp.take_along_axis(system.b, order[..., None], axis=-2)
    x = _substituted(both, x, is_lower=True, is_unit=not is_transposed)
    x = _substituted(both, x, is_lower=False, is_unit=is_transposed)
    return system.like_b(xp.take_along_axis(x, xp.argsort(order)[..., None], axis=-2) if is_transposed else x)


def lstsq(a: Any, b: Any, /, rcond: float | None = None) -> LstsqResult:
    """The shortest `x` that brings `a @ x` nearest to `b`, the sums of squared residuals, the rank and singular values.

    Singular values up to `rcond` times the largest count as zeros. The default is 32 times the epsilon of the type that
    it computes in. The residuals are empty unless `a` is tall, and the singular values if both its sides exceed 128.

    >>> sg.linalg.lstsq([[1.0, 0.0], [1.0, 1.0], [1.0, 2.0]], [1.0, 3.0, 5.0])[0].tolist()
    [1.0, 2.0]
    """
    system = _system("lstsq", a, b, square=False)
    a, b, dtype = widened(system.a), widened(system.b), system.a.dtype
    epsilon = float(xp.finfo(a).eps)
    rcond = 32 * epsilon if rcond is None else epsilon if rcond < 0 else float(rcond)
    solution, rank, values = factorise(primitives.LSTSQ, rcond, a, b)
    if a.shape[-2] > a.shape[-1]:
        with autocasting(None):
            residuals = xp.square(xp.abs(b - a @ solution)).sum(-2)
    else:
        residuals = xp.zeros((*a.shape[:-2], 0), device=a.device)
    real = dtypes.real_part(dtype)
    return LstsqResult(
        system.like_b(cast(solution, dtype)), cast(residuals, real), cast(xp.real(rank), dtypes.int32),
        cast(xp.real(values), real),
    )  # fmt: skip


def eigh(x: Any, /) -> EighResult:
    """Eigenvalues in ascending order, and eigenvectors as columns. Only the lower triangle is read."""
    values, vectors = factorise(primitives.EIGH, None, _float_matrices("eigh", x, square=True))
    return EighResult(xp.real(values), vectors)


def eigvalsh(x: Any, /) -> Tensor:
    """The eigenvalues of `eigh` alone."""
    return xp.real(apply(primitives.EIGVALSH, None, _float_matrices("eigvalsh", x, square=True)))


def qr(x: Any, /, *, mode: Literal["reduced", "complete"] = "reduced") -> QRResult:
    """Orthonormal columns `Q` and an upper triangle `R` whose product is `x`. With "complete", `Q` is square."""
    if mode not in ("reduced", "complete"):
        raise ValueError(f"qr: mode must be 'reduced' or 'complete', not {mode!r}")
    return QRResult(*factorise(primitives.QR, mode, _float_matrices("qr", x)))


def svd(x: Any, /, *, full_matrices: bool = True) -> SVDResult:
    """`U`, descending singular values `S` and `Vh`. Without `full_matrices`, `x` is `(U * S[..., None, :]) @ Vh`."""
    left, values, right = factorise(primitives.SVD, bool(full_matrices), _float_matrices("svd", x))
    return SVDResult(left, xp.real(values), right)


def svdvals(x: Any, /) -> Tensor:
    """The singular values, in descending order."""
    return xp.real(apply(primitives.SVDVALS, None, _float_matrices("svdvals", x)))


def _are_significant(x: Tensor, singular_values: Tensor, rtol: Any) -> Tensor:
    if rtol is None:
        rtol = max(x.shape[-2:]) * xp.finfo(x).eps
    return xp.greater(singular_values, (singular_values[..., :1].sum(-1) * rtol)[..., None])


def matrix_rank(x: Any, /, *, rtol: Any = None) -> Tensor:
    """How many singular values exceed `rtol` times the largest. The default is the longer side times epsilon."""
    x = _float_matrices("matrix_rank", x)
    return xp.count_nonzero(_are_significant(x, svdvals(x), rtol), axis=-1)


@custom_vjp
def _pseudo_inverse(x: Tensor, rtol: Any) -> Tensor:
    left, values, right = svd(x, full_matrices=False)
    inverses = xp.where(_are_significant(x, values, rtol), 1 / values, 0)
    with autocasting(None):
        return xp.conj((left * inverses[..., None, :]) @ right).mT


def _pseudo_inverse_forward(x: Tensor, rtol: Any) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    inverse = _pseudo_inverse(x, rtol)
    return inverse, (x, inverse)


def _pseudo_inverse_backward(saved: tuple[Tensor, Tensor], g: Tensor) -> tuple[Tensor, None]:
    """Unlike the gradient through `svd`, Golub and Pereyra's holds where singular values are equal or zero."""
    x, inverse = saved
    if is_complex(x.dtype):
        raise NotImplementedError("pinv: has no gradient for complex matrices")
    if x.shape[-2] < x.shape[-1]:  # so that every square below has the shorter side
        return _pseudo_inverse_backward((x.mT, inverse.mT), g.mT)[0].mT, None
    with autocasting(None):
        inner = g @ inverse.mT
        off_the_columns = (g.mT - x @ inner.mT) @ (inverse @ inverse.mT)
        return off_the_columns + inverse.mT @ (inner.mT - inner.mT @ (inverse @ x) - inner), None


_pseudo_inverse.defvjp(_pseudo_inverse_forward, _pseudo_inverse_backward)


def pinv(x: Any, /, *, rtol: Any = None) -> Tensor:
    """The pseudo-inverse, from the singular values that `matrix_rank` counts."""
    inverse: Tensor = _pseudo_inverse(_float_matrices("pinv", x), rtol)
    return inverse


def matrix_power(x: Any, n: int, /) -> Tensor:
    """The product of `n` copies of `x`, or for a negative `n` of its inverse."""
    square, (n,) = _matrices("matrix_power", x, square=True), as_ints("matrix_power", n)
    if n == 0:
        return xp.broadcast_to(xp.eye(square.shape[-1], dtype=square.dtype, device=square.device), square.shape)
    result = base = inv(square) if n < 0 else square.copy()
    with autocasting(None):
        for bit in f"{abs(n):b}"[1:]:
            result = result @ result @ base if bit == "1" else result @ result
    return result


def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Tensor:
    """The cross product of vectors of length 3 along `axis`."""
    a, b = aligned_vectors("cross", x1, x2, axis)
    if a.shape[-1] != 3:
        raise ValueError(f"cross: needs vectors of length 3, got {a.shape[-1]}")
    rolled = a * xp.roll(b, -1, axis=-1) - xp.roll(a, -1, axis=-1) * b
    return xp.moveaxis(xp.roll(rolled, -1, axis=-1), -1, axis)


def outer(x1: Any, x2: Any, /) -> Tensor:
    """The matrix of all products of two vectors' elements."""
    a, b = promoted(x1, x2)
    if a.ndim != 1 or b.ndim != 1:
        raise ValueError(f"outer: needs two vectors, got shapes {a.shape} and {b.shape}")
    return a[:, None] * b


def diagonal(x: Any, /, *, offset: int = 0) -> Tensor:
    """The diagonal of the last two axes, or the one `offset` places above it."""
    matrices = _matrices("diagonal", x)
    *batch, rows, columns = matrices.shape
    row, column = greatest(-as_int(offset), 0), greatest(as_int(offset), 0)
    length, first = greatest(least(rows - row, columns - column), 0), row * columns + column
    return matrices.reshape((*batch, rows * columns))[..., first : first + length * (columns + 1) : columns + 1]


def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Tensor:
    """The sum of `diagonal`."""
    return diagonal(_matrices("trace", x), offset=offset).sum(-1, dtype)


def _largest(sizes: Tensor, axis: int | tuple[int, ...], keepdims: bool = False) -> Tensor:
    """The largest of no magnitudes is 0."""
    return sizes.max(axis, keepdims=keepdims) if sizes.size else sizes.sum(axis, keepdims=keepdims)


@composite_reduction
def _euclidean_norm(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    scale = scale_for_squares(x, axes)
    scaled = x * scale
    return root_of_sum((scaled * scaled).sum(axes, keepdims=True)) / scale


@composite_reduction
def _power_norm(x: Tensor, axes: tuple[int, ...], order: float) -> Tensor:
    """In units of the element with the largest power, so that no power exceeds 1."""
    sizes = xp.abs(x)
    unit = detached(sizes)  # the norm doesn't depend on it
    unit = unit.max(axes, keepdims=True) if order > 0 else unit.min(axes, keepdims=True)
    unit = xp.where(xp.isfinite(unit) & (unit > 0), unit, 1)
    # A GPU divides by multiplying with the reciprocal, which is subnormal, and so 0, past 2 ** 126.
    quarter = xp.where(unit > 2.0**100, 0.25, xp.ones_like(unit))
    shares = (sizes * quarter) / (unit * quarter)
    is_zero = sizes == 0  # where a power below 1 is infinitely steep, and PyTorch's gradient is 0
    powers = xp.where(is_zero, 0 if order > 0 else math.inf, xp.where(is_zero, 1, shares) ** order)
    return root_of_sum(powers.sum(axes, keepdims=True), order) * unit


def vector_norm(
    x: Any, /, *, axis: int | Sequence[int] | None = None, keepdims: bool = False, ord: float = 2
) -> Tensor:
    """The `ord`-norm over `axis`, or over all axes. Order 0 counts the elements that aren't zero."""
    x = as_tensor(x)
    axes, wide = tuple(as_axes("vector_norm", axis, x.shape)), widened(x)
    if isinstance(ord, str):
        raise ValueError(f"vector_norm: ord must be a number, not {ord!r}")
    if ord == math.inf:
        norm = _largest(xp.abs(wide), axes, keepdims)
    elif ord == -math.inf:
        norm = xp.abs(wide).min(axes, keepdims=keepdims)
    elif ord in (0, 1):
        norm = (xp.abs(wide) if ord else wide != 0).sum(axes, dtypes.real_part(wide.dtype), keepdims=keepdims)
    elif not x.size:
        norm = root_of_sum(xp.abs(wide).sum(axes, keepdims=keepdims), ord)
    else:
        real = xp.abs(wide) if is_complex(wide.dtype) else wide
        norm = _euclidean_norm(real, axes) if ord == 2 else _power_norm(real, axes, ord)
        norm = norm if keepdims else xp.squeeze(norm, axes)
    return cast(norm, dtypes.real_part(dtypes.inexact(x.dtype)))


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] | None = "fro") -> Tensor:
    """The Frobenius or nuclear norm, or the largest column sum (1), singular value (2) or row sum (inf).

    A negative order gives the least of those.
    """
    x = _float_matrices("matrix_norm", x)
    if ord is None or ord == "fro":
        norm = vector_norm(x, axis=(-2, -1))
    elif ord == "nuc":
        norm = svdvals(x).sum(-1)
    elif ord in (1, -1, 2, -2, math.inf, -math.inf):
        sizes = svdvals(x) if abs(ord) == 2 else xp.abs(x).sum(-2 if abs(ord) == 1 else -1)
        norm = _largest(sizes, -1) if ord > 0 else sizes.min(-1)
    else:
        raise ValueError(f"matrix_norm: ord must be 'fro', 'nuc', or plus or minus 1, 2 or inf, not {ord!r}")
    return norm[..., None, None] if keepdims else norm


def norm(x: Any, /, ord: Any = None, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Tensor:
    """As in NumPy: `vector_norm` along one axis, and `matrix_norm` along two. By default, the 2-norm of it all.

    >>> sg.linalg.norm([3.0, 4.0]).item()
    5.0
    """
    x = as_tensor(x)
    axes = as_axes("norm", axis, x.shape)
    if len(axes) == 1 or (ord is None and (axis is None or len(axes) == 2)):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ValueError(f"norm: needs one axis or two, not {len(axes)} of shape {x.shape}")
    result = matrix_norm(xp.moveaxis(x, axes, (-2, -1)), ord=ord)
    return xp.expand_dims(result, axes) if keepdims else result
