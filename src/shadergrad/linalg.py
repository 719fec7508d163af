"""The array API standard's linear algebra. Products, norms and traces run on the GPU; decompositions on the CPU."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from shadergrad.core import dtypes
from shadergrad.core.dtypes import is_complex
from shadergrad.core.engine import apply
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.options import autocasting
from shadergrad.core.sizes import as_int, greatest, least
from shadergrad.core.spec import as_axes, as_ints, broadcast
from shadergrad.ops.data_types import promoted
from shadergrad.ops.manipulation import matrix_transpose
from shadergrad.ops.products import aligned_vectors, matmul, tensordot, vecdot
from shadergrad.ops.scalar_calls import cast
from shadergrad.ops.transfer import as_tensor
from shadergrad.primitives import linalg as primitives
from shadergrad.primitives.composite import composite_reduction
from shadergrad.primitives.elementwise import widened
from shadergrad.primitives.linalg import factorise
from shadergrad.primitives.statistics import root_of_sum, scale_for_squares
from shadergrad.transforms.grad_tape import alias

__all__ = [
    "cholesky", "cross", "det", "diagonal", "eigh", "eigvalsh", "inv", "matmul", "matrix_norm", "matrix_power",
    "matrix_rank", "matrix_transpose", "outer", "pinv", "qr", "slogdet", "solve", "svd", "svdvals", "tensordot",
    "trace", "vecdot", "vector_norm",
]  # fmt: skip


class EighResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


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
    return apply(primitives.DET, None, _float_matrices("det", x, square=True))


def slogdet(x: Any, /) -> SlogdetResult:
    sign, logarithm = factorise(primitives.SLOGDET, None, _float_matrices("slogdet", x, square=True))
    return SlogdetResult(sign, xp.real(logarithm))


def inv(x: Any, /) -> Tensor:
    return apply(primitives.INV, None, _float_matrices("inv", x, square=True))


def solve(x1: Any, x2: Any, /) -> Tensor:
    """The `y` for which `x1 @ y` is `x2`, which is one vector or a batch of matrices."""
    x1, x2 = promoted(x1, x2)
    a = _float_matrices("solve", x1, square=True)
    b = cast(x2[:, None] if x2.ndim == 1 else x2, a.dtype)
    if b.ndim < 2 or b.shape[-2] != a.shape[-1]:
        raise ValueError(f"solve: shapes {x1.shape} and {x2.shape} don't align")
    batch = broadcast("solve", a.shape[:-2], b.shape[:-2])
    solution = apply(primitives.SOLVE, None, *(xp.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b)))
    return solution[..., 0] if x2.ndim == 1 else solution


def eigh(x: Any, /) -> EighResult:
    """Eigenvalues in ascending order, and eigenvectors as columns. Only the lower triangle is read."""
    values, vectors = factorise(primitives.EIGH, None, _float_matrices("eigh", x, square=True))
    return EighResult(xp.real(values), vectors)


def eigvalsh(x: Any, /) -> Tensor:
    return xp.real(apply(primitives.EIGVALSH, None, _float_matrices("eigvalsh", x, square=True)))


def qr(x: Any, /, *, mode: Literal["reduced", "complete"] = "reduced") -> QRResult:
    if mode not in ("reduced", "complete"):
        raise ValueError(f"qr: mode must be 'reduced' or 'complete', not {mode!r}")
    return QRResult(*factorise(primitives.QR, mode, _float_matrices("qr", x)))


def svd(x: Any, /, *, full_matrices: bool = True) -> SVDResult:
    left, values, right = factorise(primitives.SVD, bool(full_matrices), _float_matrices("svd", x))
    return SVDResult(left, xp.real(values), right)


def svdvals(x: Any, /) -> Tensor:
    return xp.real(apply(primitives.SVDVALS, None, _float_matrices("svdvals", x)))


def _are_significant(x: Tensor, singular_values: Tensor, rtol: Any) -> Tensor:
    if rtol is None:
        rtol = max(x.shape[-2:]) * xp.finfo(x).eps
    return xp.greater(singular_values, (singular_values[..., :1].sum(-1) * rtol)[..., None])


def matrix_rank(x: Any, /, *, rtol: Any = None) -> Tensor:
    """How many singular values exceed `rtol` times the largest. The default is the longer side times epsilon."""
    x = _float_matrices("matrix_rank", x)
    return xp.count_nonzero(_are_significant(x, svdvals(x), rtol), axis=-1)


def pinv(x: Any, /, *, rtol: Any = None) -> Tensor:
    """The pseudo-inverse, from the singular values that `matrix_rank` counts."""
    x = _float_matrices("pinv", x)
    left, values, right = svd(x, full_matrices=False)
    inverses = xp.where(_are_significant(x, values, rtol), 1 / values, 0)
    with autocasting(None):
        return xp.conj((left * inverses[..., None, :]) @ right).mT


def matrix_power(x: Any, n: int, /) -> Tensor:
    square, (n,) = _matrices("matrix_power", x, square=True), as_ints("matrix_power", n)
    if n == 0:
        return xp.broadcast_to(xp.eye(square.shape[-1], dtype=square.dtype, device=square.device), square.shape)
    result = base = inv(square) if n < 0 else square.copy()
    with autocasting(None):
        for bit in f"{abs(n):b}"[1:]:
            result = result @ result @ base if bit == "1" else result @ result
    return result


def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Tensor:
    a, b = aligned_vectors("cross", x1, x2, axis)
    if a.shape[-1] != 3:
        raise ValueError(f"cross: needs vectors of length 3, got {a.shape[-1]}")
    rolled = a * xp.roll(b, -1, axis=-1) - xp.roll(a, -1, axis=-1) * b
    return xp.moveaxis(xp.roll(rolled, -1, axis=-1), -1, axis)


def outer(x1: Any, x2: Any, /) -> Tensor:
    a, b = promoted(x1, x2)
    if a.ndim != 1 or b.ndim != 1:
        raise ValueError(f"outer: needs two vectors, got shapes {a.shape} and {b.shape}")
    return a[:, None] * b


def diagonal(x: Any, /, *, offset: int = 0) -> Tensor:
    matrices = _matrices("diagonal", x)
    *batch, rows, columns = matrices.shape
    row, column = greatest(-as_int(offset), 0), greatest(as_int(offset), 0)
    length, first = greatest(least(rows - row, columns - column), 0), row * columns + column
    return matrices.reshape((*batch, rows * columns))[..., first : first + length * (columns + 1) : columns + 1]


def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Tensor:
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
    unit = alias(sizes, ())  # the norm doesn't depend on it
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
