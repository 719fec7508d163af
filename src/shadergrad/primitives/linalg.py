"""Decompositions of batches of matrices. An operation's inputs have the same leading axes.

One with several results packs them side by side along a last axis, as kernels for interface version 1 expect.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from shadergrad.core.dtypes import int32, is_complex
from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Application, Primitive, like_first_input
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.options import autocasting
from shadergrad.core.sizes import least
from shadergrad.core.spec import Shape, Spec, spec_of
from shadergrad.primitives.rules import leading_axes

MOST_FOR_SVD = 128  # the shorter side of the largest matrix whose eigenvalues or singular values a GPU finds

# From the attributes, one matrix's size and the width of its right side, if it has one, to its results' shapes.
_Layout = Callable[..., list[Shape]]
_LAYOUTS: dict[Primitive, _Layout] = {}


class Triangle(NamedTuple):
    """The part of a matrix that is read. With `is_unit` its diagonal isn't, and counts as ones."""

    is_lower: bool
    is_unit: bool = False


def _packed(
    name: str, layout: _Layout, gradient: Callable[[Tensor, Application, int], Tensor], **rules: Any
) -> Primitive:
    def rule(attrs: Any, x: Spec, *sides: Spec) -> Spec:
        shapes = layout(attrs, *x.shape[-2:], *(side.shape[-1] for side in sides))
        return spec_of((*x.shape[:-2], sum(map(math.prod, shapes))), x.dtype)

    primitive = Primitive(name, rule, gradient, batch=leading_axes, **rules)
    _LAYOUTS[primitive] = layout
    return primitive


def _unpack(primitive: Primitive, attrs: Any, inputs: Sequence[Tensor], packed: Tensor) -> list[Tensor]:
    x, *sides = inputs
    shapes = _LAYOUTS[primitive](attrs, *x.shape[-2:], *(side.shape[-1] for side in sides))
    bounds = itertools.pairwise(itertools.accumulate(map(math.prod, shapes), initial=0))
    return [packed[..., a:b].reshape(x.shape[:-2] + shape) for (a, b), shape in zip(bounds, shapes, strict=True)]


def factorise(primitive: Primitive, attrs: Any, *inputs: Tensor) -> list[Tensor]:
    """The results of a packing primitive, all in the inputs' type."""
    return _unpack(primitive, attrs, inputs, apply(primitive, attrs, *inputs))


def _results_and_gradients(primitive: Primitive, use: Application, g: Tensor) -> list[list[Tensor]]:
    _real_input(primitive.name, use)
    return [_unpack(primitive, use.attrs, use.inputs, packed) for packed in (use.output, g)]


def _real_input(name: str, use: Application) -> Tensor:
    if is_complex(use.inputs[0].dtype):
        raise NotImplementedError(
            f"{name}: has no gradient for complex matrices; stop_gradient treats its input as a constant"
        )
    return use.inputs[0]


def _identity(x: Tensor) -> Tensor:
    return xp.eye(*x.shape[-2:], dtype=x.dtype, device=x.device)


def _triangle_of(x: Tensor, triangle: Triangle) -> Tensor:
    """The elements that are read."""
    part: Tensor = xp.tril(x, k=-triangle.is_unit) if triangle.is_lower else xp.triu(x, k=int(triangle.is_unit))
    return part


def filled_triangle(x: Tensor, triangle: Triangle) -> Tensor:
    return _triangle_of(x, triangle) + _identity(x) if triangle.is_unit else _triangle_of(x, triangle)


def _over_transpose(x: Tensor, upper: Tensor) -> Tensor:
    """`x` times the inverse of an upper triangle's transpose."""
    return apply(SOLVE_TRIANGULAR, Triangle(is_lower=False), upper, x.mT).mT


def _ratio(x: Tensor, gaps: Tensor) -> Tensor:
    """Equal or vanishing values do no harm where the result doesn't depend on how their vectors were chosen."""
    return x / xp.where((gaps == 0) & (x == 0), 1, gaps)


def _of_leading_columns(basis: Tensor, g: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """An orthogonal matrix's first columns, and their gradient. The others turn only as far as these make them."""
    if basis.shape[-1] == count:
        return basis, g
    leading = basis[..., :count]
    return leading, g[..., :count] - basis[..., count:] @ (g[..., count:].mT @ leading)


def _triangular_gradient(g: Tensor, use: Application, index: int) -> Tensor:
    transposed = use.attrs._replace(is_lower=not use.attrs.is_lower)
    of_right_side = apply(SOLVE_TRIANGULAR, transposed, use.inputs[0].mT, g)
    return of_right_side if index else _triangle_of(-(of_right_side @ use.output.mT), use.attrs)


def _lu_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    (factors, pivots), (of_factors, _of_pivots) = (_unpack(LU, None, use.inputs, x) for x in (use.output, g))
    (rows, columns), k = factors.shape[-2:], pivots.shape[-1]
    square, of_square = factors[..., :k, :k], of_factors[..., :k, :k]
    lower, upper = filled_triangle(square, Triangle(is_lower=True, is_unit=True)), xp.triu(square)
    of_lower, of_upper = xp.tril(of_square, k=-1), xp.triu(of_square)

    def under_lower(x: Tensor) -> Tensor:
        return apply(SOLVE_TRIANGULAR, Triangle(is_lower=False, is_unit=True), square.mT, x)

    rest = []
    if columns > k:
        rest = [under_lower(of_factors[..., k:])]
        of_lower = of_lower - rest[0] @ factors[..., k:].mT
    elif rows > k:
        rest = [_over_transpose(of_factors[..., k:, :], upper)]
        of_upper = of_upper - factors[..., k:, :].mT @ rest[0]
    inner = xp.tril(lower.mT @ xp.tril(of_lower, k=-1), k=-1) + xp.triu(xp.triu(of_upper) @ upper.mT)
    swapped = xp.concat([under_lower(_over_transpose(inner, upper)), *rest], axis=-1 if columns > k else -2)
    order = apply(PIVOT_ORDER, rows, xp.real(pivots).astype(int32))
    return xp.take_along_axis(swapped, xp.argsort(order)[..., None], axis=-2)


def _qr_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    (q, r), (of_q, of_r) = _results_and_gradients(QR, use, g)
    x = use.inputs[0]
    k = least(*x.shape[-2:])
    q, of_q = _of_leading_columns(q, of_q, k)
    r, of_r, rest = r[..., :k, :k], of_r[..., :k, :], []
    if x.shape[-1] > k:  # the other columns of R are Q's transpose times those of x
        of_q = of_q + x[..., k:] @ of_r[..., k:].mT
        rest, of_r = [q @ of_r[..., k:]], of_r[..., :k]
    inner = r @ of_r.mT - of_q.mT @ q
    return xp.concat([_over_transpose(of_q + q @ (xp.tril(inner) + xp.tril(inner, k=-1).mT), r), *rest], axis=-1)


def _svd_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    (left, values, right), (of_left, of_values, of_right) = _results_and_gradients(SVD, use, g)
    k, across, down = values.shape[-1], values[..., None, :], values[..., :, None]
    left, of_left = _of_leading_columns(left, of_left, k)
    right, of_right = _of_leading_columns(right.mT, of_right.mT, k)
    left_overlap, right_overlap = left.mT @ of_left, right.mT @ of_right
    together, apart = left_overlap + right_overlap, left_overlap - right_overlap
    inner = _ratio(together - together.mT, across - down) + _ratio(apart - apart.mT, across + down)
    before = left @ (inner * 0.5) + left * of_values[..., None, :]
    if left.shape[-2] > k:
        before = before + _ratio(of_left - left @ left_overlap, across)
    if right.shape[-2] > k:
        return before @ right.mT + left @ _ratio(of_right - right @ right_overlap, across).mT
    return before @ right.mT


def _lstsq_gradient(g: Tensor, use: Application, index: int) -> Tensor:
    """Golub and Pereyra's, which holds while the rank stays the same."""
    (solution, _, _), (of_solution, _, of_values) = _results_and_gradients(LSTSQ, use, g)
    a, b = use.inputs

    def solved(matrix: Tensor, right_side: Tensor) -> Tensor:
        return factorise(LSTSQ, use.attrs, matrix, right_side)[0]

    of_b = solved(a.mT, of_solution)
    if index:
        return of_b
    of_a = (b - a @ solution) @ solved(a, of_b).mT - of_b @ solution.mT
    of_a = of_a + solved(a.mT, solution) @ (of_solution - a.mT @ of_b).mT
    return of_a + _svdvals_gradient(of_values, use, 0) if of_values.shape[-1] else of_a


def _lstsq_by_svd(rcond: float, a: Tensor, b: Tensor) -> Tensor:
    left, values, right = factorise(SVD, False, a)
    sizes = xp.real(values)
    counts = sizes > rcond * sizes[..., :1]
    with autocasting(None):
        solution = xp.conj(right).mT @ xp.where(counts[..., None], (xp.conj(left).mT @ b) / values[..., None], 0)
    solution = solution.reshape((*a.shape[:-2], a.shape[-1] * b.shape[-1]))
    rank = counts.astype(a.dtype).sum(-1, keepdims=True)
    return xp.concat([solution, rank, values[..., : values_of_lstsq(*a.shape[-2:])]], axis=-1)


def values_of_lstsq(m: int, n: int) -> int:
    """How many singular values it gives: all of a small matrix's, and none of a large one's."""
    return least(m, n) if least(m, n) <= MOST_FOR_SVD else 0


def _solve_gradient(g: Tensor, use: Application, index: int) -> Tensor:
    of_right_side = apply(SOLVE, None, use.inputs[0].mT, g)
    return of_right_side if index else -(of_right_side @ use.output.mT)


def _det_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    return g[..., None, None] * apply(COFACTORS, None, use.inputs[0])


def _cofactors_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    inverse = apply(INV, None, use.inputs[0]).mT
    return (g * use.output).sum((-2, -1), keepdims=True) * inverse - use.output @ g.mT @ inverse


def _slogdet_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    return g[..., 1, None, None] * apply(INV, None, _real_input("slogdet", use)).mT


def _cholesky_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    _real_input("cholesky", use)
    upper = use.output.mT
    inner = xp.tril(upper @ g)
    symmetric = (inner + xp.tril(inner, k=-1).mT) * 0.5
    return _over_transpose(_over_transpose(symmetric, upper).mT, upper)


def _eigh_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    (values, vectors), (of_values, of_vectors) = _results_and_gradients(EIGH, use, g)
    overlap = vectors.mT @ of_vectors
    inner = _ratio((overlap - overlap.mT) * 0.5, values[..., None, :] - values[..., :, None])
    return (vectors @ inner + vectors * of_values[..., None, :]) @ vectors.mT


def _eigvalsh_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    vectors = factorise(EIGH, None, _real_input("eigvalsh", use))[1]
    return (vectors * g[..., None, :]) @ vectors.mT


def _svdvals_gradient(g: Tensor, use: Application, _: int) -> Tensor:
    left, _values, right = factorise(SVD, False, _real_input("svdvals", use))
    return (left * g[..., None, :]) @ right


def _qr_layout(mode: Literal["reduced", "complete"], m: int, n: int) -> list[Shape]:
    inner = m if mode == "complete" else least(m, n)
    return [(m, inner), (inner, n)]


def _svd_layout(full_matrices: bool, m: int, n: int) -> list[Shape]:
    k = least(m, n)
    return [(m, m), (k,), (n, n)] if full_matrices else [(m, k), (k,), (k, n)]


SOLVE = Primitive("solve", lambda _, a, b: b, _solve_gradient, batch=leading_axes)
INV = Primitive("inv", like_first_input, lambda g, use, _: -(use.output.mT @ g @ use.output.mT), batch=leading_axes)
DET = Primitive("det", lambda _, x: spec_of(x.shape[:-2], x.dtype), _det_gradient, batch=leading_axes)
# Unlike an inverse, they always exist.
COFACTORS = Primitive("cofactors", like_first_input, _cofactors_gradient, batch=leading_axes)
CHOLESKY = Primitive("cholesky", like_first_input, _cholesky_gradient, batch=leading_axes)
SLOGDET = _packed("slogdet", lambda _, m, n: [(), ()], _slogdet_gradient)
EIGH = _packed("eigh", lambda _, m, n: [(n,), (n, n)], _eigh_gradient)
EIGVALSH = _packed("eigvalsh", lambda _, m, n: [(n,)], _eigvalsh_gradient)
QR = _packed("qr", _qr_layout, _qr_gradient)
SVD = _packed("svd", _svd_layout, _svd_gradient)
SVDVALS = _packed("svdvals", lambda _, m, n: [(least(m, n),)], _svdvals_gradient)
SOLVE_TRIANGULAR = Primitive(
    "solve_triangular",
    lambda _, a, b: b,
    _triangular_gradient,
    lambda triangle, a, b: apply(SOLVE, None, filled_triangle(a, triangle), b),
    batch=leading_axes,
)
# L and U in one matrix, and the row that each one was swapped with in its turn, as a float.
LU = _packed("lu", lambda _, m, n: [(m, n), (least(m, n),)], _lu_gradient)
# The rows' order after such swaps, which are int32 here. The attribute is the number of rows.
PIVOT_ORDER = Primitive(
    "pivot_order", lambda rows, pivots: spec_of((*pivots.shape[:-1], rows), int32), batch=leading_axes
)
# The solution, the rank and singular values. Those up to the attribute times the largest count as zeros.
LSTSQ = _packed(
    "lstsq", lambda _, m, n, width: [(n, width), (), (values_of_lstsq(m, n),)], _lstsq_gradient, decompose=_lstsq_by_svd
)
