"""Cholesky, LU and triangular systems. Each panel is factorised, and its product is then taken from what is left."""

from shadergrad.core.dtypes import float32, int32
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.planning.kernels import Call
from shadergrad.core.sizes import greatest, least
from shadergrad.core.spec import Spec, ceil_div, spec_of
from shadergrad.primitives import linalg
from shadergrad.primitives.linalg import Triangle
from shadergrad.shaders.dispatch import dispatch, dispatch_planes, gpu_kernel, has_bindings, is_compute
from shadergrad.shaders.kernels.linalg.checking import FAILED, checked
from shadergrad.shaders.kernels.linalg.workspace import (
    HERE,
    MOST_ROWS,
    PANEL,
    Panel,
    Workspace,
    as_batch,
    has_room,
    linalg_kernel,
    panels,
    side_by_side,
)

_SMALL_SIDES, _SMALL_THREADS = (4, 16, 32), 32
_MOST_SMALL_COLUMNS = 64  # each four of them factorise the matrix again
_UNIT_LOWER, _UPPER = Triangle(is_lower=True, is_unit=True), Triangle(is_lower=False, is_unit=False)


def _fits(call: Call, extra: int = 0) -> bool:
    rows, columns = call.inputs[0].shape[-2:]
    return rows <= MOST_ROWS and has_room(call, rows, columns + extra + 1)


def _fits_with_right_side(call: Call) -> bool:
    return _fits(call, call.inputs[-1].shape[-1])


def _doubts(space: Workspace, of: str, **inputs: Tensor) -> Tensor:
    each_pivot = (space.matrices, space.rows)
    if of != "triangle":
        inputs = {"shares": space.compute("pivot_shares", spec_of(each_pivot, float32), inputs, OF=of)}
    return space.compute("doubts", spec_of(each_pivot, int32), inputs, OF=of).max(1)


def _substitute(
    space: Workspace, panel: Panel, triangle: Triangle, first: int, width: int, swaps: bool = False
) -> None:
    sizes = {"first_column": first, "width": width, "swaps": int(swaps), **panel._asdict()}
    sizes |= {"is_lower": int(triangle.is_lower), "is_unit": int(triangle.is_unit)}
    space.change("substitute", ceil_div(width, 4), sizes, threads=4 * PANEL, shared_bytes=4 * PANEL * (PANEL + 5))


def solved(space: Workspace, triangle: Triangle, width: int) -> Tensor:
    """The solution for the `width` columns that follow a triangular matrix."""
    n = space.rows
    for panel in panels(n) if triangle.is_lower else reversed(list(panels(n))):
        _substitute(space, panel, triangle, n, width)
        space.subtract_product(panel, (panel.stop, n) if triangle.is_lower else (0, panel.start), (n, n + width))
    return space.read(n, n, width)


def _eliminated(call: Call, a: Tensor, b: Tensor | int = 0) -> Workspace:
    """L and U in the place of `a`, the inverse of L applied to the swapped rows of `b`, and the pivots."""
    space = Workspace.of(call, a, b, spare=1)
    columns = space.columns - 1
    for panel in panels(least(*a.shape[-2:])):
        space.change("lu_panel", 1, panel._asdict(), threads=space.panel_threads, shared_bytes=4 * PANEL * (PANEL + 5))
        if columns > panel.depth:
            _substitute(space, panel, _UNIT_LOWER, 0, columns - panel.depth, swaps=True)
        space.subtract_product(panel, (panel.stop, space.rows), (panel.stop, columns))
    return space


def _determinant(space: Workspace) -> Tensor:
    return space.compute("determinant", spec_of((space.matrices,), float32), LOGARITHM=False)


@linalg_kernel(linalg.CHOLESKY, _fits)
def cholesky(call: Call, a: Tensor) -> Tensor:
    space, n = Workspace.of(call, a, spare=1), a.shape[-1]
    threads = 2 * PANEL
    for panel in panels(n):
        groups = greatest(ceil_div(n - panel.stop, threads - PANEL), 1)
        space.change("cholesky_panel", groups, panel._asdict(), threads=threads, shared_bytes=4 * PANEL * PANEL)
        space.subtract_product(panel, (panel.stop, n), (panel.stop, n), is_symmetric=True)
    return checked(linalg.CHOLESKY, call, _doubts(space, "cholesky", a=as_batch(a)), space.read(0, n, n, "cholesky"), a)


@linalg_kernel(linalg.SOLVE_TRIANGULAR, _fits_with_right_side)
def solve_triangular(call: Call, a: Tensor, b: Tensor) -> Tensor:
    space = Workspace.of(call, a, b)
    solution = solved(space, call.attrs, b.shape[-1])
    if call.attrs.is_unit:
        return solution.astype(call.output.dtype)
    return checked(linalg.SOLVE_TRIANGULAR, call, _doubts(space, "triangle"), solution, a, b)


@linalg_kernel(linalg.LU, _fits)
def lu(call: Call, a: Tensor) -> Tensor:
    space, (rows, columns) = _eliminated(call, a), a.shape[-2:]
    return side_by_side(call, space.read(0, rows, columns), space.read(columns, least(rows, columns), 1))


@gpu_kernel(linalg.PIVOT_ORDER, lambda call: is_compute(call) and 0 < call.inputs[0].shape[-1] <= MOST_ROWS)
def pivot_order(call: Call, pivots: Tensor) -> Tensor:
    return dispatch(
        call, HERE / "pivot_order.wgsl", {"pivots": pivots}, {"rows": call.attrs, "swaps": pivots.shape[-1]}
    )


def _as_float32(spec: Spec) -> Spec:
    return spec_of(spec.shape, float32)


def _solved_in_registers(call: Call, a: Tensor, b: Tensor | None) -> tuple[Tensor, Tensor]:
    inputs = {"a": as_batch(a)} if b is None else {"a": as_batch(a), "b": as_batch(b)}
    (matrices, rows, _), width = inputs["a"].shape, call.output.shape[-1]
    side, columns = next(side for side in _SMALL_SIDES if rows <= side), 1 if width == 1 else 4
    sizes = {"matrices": matrices, "rows": rows, "width": width, "parts": ceil_div(width, columns)}
    solution, doubts = dispatch_planes(
        call, HERE / "solve_small.wgsl", inputs, sizes, output=_as_float32(call.output), planes=2, unit="group",
        count=ceil_div(matrices * sizes["parts"], _SMALL_THREADS // side), threads=_SMALL_THREADS, trusted=True,
        shared_bytes=8 * _SMALL_THREADS * (side + 4), SIDE=side, COLUMNS=columns, IN_QUADS=bool(rows % 4 == 0),
        HAS_B=b is not None, OF="lu",
    )  # fmt: skip
    return doubts, solution


def _doubts_and_solution(call: Call, a: Tensor, b: Tensor | None) -> tuple[Tensor, Tensor]:
    """Without `b`, the solution is the inverse."""
    rows, width = call.output.shape[-2:]
    is_small = rows <= _SMALL_SIDES[-1] and width <= _MOST_SMALL_COLUMNS
    if is_small and has_bindings(call, *map(_as_float32, (*call.inputs, call.output, call.output))):
        return _solved_in_registers(call, a, b)
    space = _eliminated(call, a, width if b is None else b)
    solution = solved(space, _UPPER, width)
    return _doubts(space, "lu"), solution


@linalg_kernel(linalg.SOLVE, _fits_with_right_side)
def solve(call: Call, a: Tensor, b: Tensor) -> Tensor:
    return checked(linalg.SOLVE, call, *_doubts_and_solution(call, a, b), a, b)


@linalg_kernel(linalg.INV, _fits_with_right_side)
def inv(call: Call, a: Tensor) -> Tensor:
    return checked(linalg.INV, call, *_doubts_and_solution(call, a, None), a)


@linalg_kernel(linalg.COFACTORS, _fits_with_right_side)
def cofactors(call: Call, a: Tensor) -> Tensor:
    """The errors of a tiny pivot cancel between the determinant and the inverse."""
    space = _eliminated(call, a, a.shape[-1])
    inverse = solved(space, _UPPER, a.shape[-1])
    determinant = _determinant(space)
    result = determinant[:, None, None] * inverse.mT
    is_usable = xp.isfinite(result).all((1, 2)) & (abs(determinant) > 2.0**-126)
    return checked(linalg.COFACTORS, call, xp.where(is_usable, 0, FAILED), result, a)


@linalg_kernel(linalg.DET, _fits)
def det(call: Call, a: Tensor) -> Tensor:
    return _determinant(_eliminated(call, a)).astype(call.output.dtype)


@linalg_kernel(linalg.SLOGDET, _fits)
def slogdet(call: Call, a: Tensor) -> Tensor:
    space = _eliminated(call, a)
    both = space.compute("determinant", spec_of((space.matrices, 2), float32), LOGARITHM=True)
    return both.astype(call.output.dtype)
