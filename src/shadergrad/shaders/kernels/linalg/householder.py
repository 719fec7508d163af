"""QR by reflections, and least squares through it."""

from shadergrad.core.dtypes import float32
from shadergrad.core.engine import apply
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.planning.kernels import Call
from shadergrad.core.sizes import greatest, least
from shadergrad.core.spec import ceil_div, round_up
from shadergrad.primitives import linalg
from shadergrad.primitives.linalg import MOST_FOR_SVD, Triangle
from shadergrad.primitives.matmul import MATMUL
from shadergrad.shaders.dispatch import group_size
from shadergrad.shaders.kernels.linalg.checking import FAILED, checked
from shadergrad.shaders.kernels.linalg.elimination import solved
from shadergrad.shaders.kernels.linalg.workspace import (
    MOST_ROWS,
    PANEL,
    Panel,
    Workspace,
    as_batch,
    has_room,
    linalg_kernel,
    panels,
    side_by_side,
    units_of,
)

_SHORTEST_PIECE = 1024
_POWER_STEPS = 3


def product(a: Tensor, b: Tensor) -> Tensor:
    """Of two batches, whatever `autocast` says."""
    return apply(MATMUL, None, a, b)


def can_factorise(call: Call, rows: int, columns: int, is_complete: bool = False) -> bool:
    if rows > MOST_ROWS:
        if is_complete or 4 * columns > MOST_ROWS:
            return False
        rows = round_up(rows, _piece(columns))
    return has_room(call, rows, columns + (rows if is_complete else least(rows, columns)) + least(columns, PANEL))


def _piece(columns: int) -> int:
    return greatest(_SHORTEST_PIECE, 4 * columns)


def _reflect(space: Workspace, panel: Panel, side: int, first: int, stop: int, from_last: bool) -> None:
    if stop > first:
        sizes = {"side": side, "first_column": first, "stop_column": stop, "from_last": int(from_last)}
        threads = least(greatest(space.panel_threads, 4 * PANEL), 2 * group_size(space.call))
        shared = 16 * threads + 4 * PANEL * (PANEL + 5)
        space.change(
            "reflect", ceil_div(stop - first, 4), sizes | panel._asdict(), threads=threads, shared_bytes=shared
        )


def _in_pieces(call: Call, a: Tensor, has_q: bool) -> tuple[Tensor | None, Tensor]:
    """A very tall matrix is a batch of pieces. The R of their stacked Rs is its own."""
    (matrices, rows, columns), piece = a.shape, _piece(a.shape[2])
    count = ceil_div(rows, piece)
    pieces = xp.pad(a, [(0, 0), (0, count * piece - rows), (0, 0)]).reshape((matrices * count, piece, columns))
    own_q, own_r = factorised(call, pieces, columns if has_q else None)
    joint_q, r = factorised(call, own_r.reshape((matrices, count * columns, columns)), columns if has_q else None)
    if own_q is None or joint_q is None:
        return None, r
    q = product(own_q, joint_q.reshape(own_r.shape))
    return q.reshape((matrices, count * piece, columns))[:, :rows], r


def factorised(call: Call, a: Tensor, inner: int | None) -> tuple[Tensor | None, Tensor]:
    """The first `inner` columns of Q, if any are wanted, and R."""
    _, rows, columns = a.shape
    if rows > MOST_ROWS:
        return _in_pieces(call, a, inner is not None)
    units, reflectors = units_of(call, a, (1,)), least(rows, columns)
    space = Workspace.of(call, a / units, 0 if inner is None else inner, spare=least(reflectors, PANEL))
    side, threads = columns if inner is None else columns + inner, greatest(space.panel_threads, 4 * PANEL)
    for panel in panels(reflectors):
        space.change(
            "qr_panel", 1, {"side": side, **panel._asdict()}, threads=threads, shared_bytes=4 * threads + 12 * PANEL
        )
        _reflect(space, panel, side, panel.stop, columns, from_last=False)
    if inner is None:
        return None, space.read(0, reflectors, columns, "upper") * units
    for panel in reversed(list(panels(reflectors))):
        _reflect(space, panel, side, columns + panel.start, side, from_last=True)
    return space.read(columns, rows, inner), space.read(0, inner, columns, "upper") * units


def _suits_qr(call: Call) -> bool:
    rows, columns = call.inputs[0].shape[-2:]
    return can_factorise(call, rows, columns, call.attrs == "complete")


@linalg_kernel(linalg.QR, _suits_qr)
def qr(call: Call, a: Tensor) -> Tensor:
    q, r = factorised(call, as_batch(a), a.shape[-2] if call.attrs == "complete" else least(*a.shape[-2:]))
    assert q is not None
    return side_by_side(call, q, r)


def _length(x: Tensor) -> Tensor:
    return xp.sqrt((x * x).sum(1, keepdims=True))


def _largest_singular_value(x: Tensor) -> Tensor:
    """A little less than it, by the power method, from each row's length."""
    vector, transposed = _length(x.mT).mT, x.mT
    for factor in [transposed, x] * _POWER_STEPS:
        vector = product(factor, vector / _length(vector))
    return _length(vector).flatten()


def _is_too_large_for_svd(call: Call) -> bool:
    shorter, longer = least(*call.inputs[0].shape[-2:]), greatest(*call.inputs[0].shape[-2:])
    right_side = greatest(shorter, call.inputs[1].shape[-1])
    fits = can_factorise(call, longer, shorter) and has_room(call, shorter, shorter + right_side)
    return shorter > MOST_FOR_SVD and fits


@linalg_kernel(linalg.LSTSQ, _is_too_large_for_svd)
def lstsq(call: Call, a: Tensor, b: Tensor) -> Tensor:
    """For a matrix of full rank. One whose condition number says otherwise is left to the CPU."""
    (rows, columns), rank, upper = a.shape[-2:], least(*a.shape[-2:]), Triangle(is_lower=False, is_unit=False)
    q, r = factorised(call, as_batch(a if rows >= columns else a.mT), rank)
    assert q is not None
    if rows >= columns:
        solution = solved(Workspace.of(call, r, product(as_batch(b).mT, q).mT), upper, b.shape[-1])
    else:
        solution = product(q, solved(Workspace.of(call, r.mT, b), upper._replace(is_lower=True), b.shape[-1]))
    scaled = r / units_of(call, r, (1, 2))
    inverse = solved(Workspace.of(call, scaled, rank), upper, rank)
    condition = _largest_singular_value(scaled) * _largest_singular_value(inverse)
    doubts = xp.where(condition * call.attrs < 0.5, 0, xp.where(condition * call.attrs < 1, 1, FAILED))
    ranks = xp.full((r.shape[0], 1), rank, dtype=float32, device=a.device)
    return checked(linalg.LSTSQ, call, doubts, side_by_side(call, solution, ranks), a, b)
