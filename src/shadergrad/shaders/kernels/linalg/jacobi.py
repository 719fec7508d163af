"""Eigenvalues and singular values of small matrices, by Jacobi's rotations. A workgroup takes each matrix."""

from typing import NamedTuple

from shadergrad.core.dtypes import float32, int32
from shadergrad.core.engine import apply
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.planning.kernels import Call
from shadergrad.core.sizes import decided, greatest, least
from shadergrad.core.spec import ceil_div, spec_of
from shadergrad.primitives import linalg
from shadergrad.primitives.gathering import GATHER
from shadergrad.primitives.linalg import MOST_FOR_SVD
from shadergrad.shaders.dispatch import dispatch, group_size
from shadergrad.shaders.kernels.linalg.checking import checked
from shadergrad.shaders.kernels.linalg.householder import can_factorise, factorised, product
from shadergrad.shaders.kernels.linalg.workspace import (
    HERE,
    Workspace,
    as_batch,
    has_room,
    linalg_kernel,
    side_by_side,
    units_of,
)

_SWEEPS = 24  # twice what a random matrix needs
_TOLERANCE = 2.0**-22
_ITERATIONS = 40000  # of a thread's loops in one launch
_HELD_BY_FEW = 16 * 33


class _Plan(NamedTuple):
    threads: int
    held: int  # floats of workgroup memory for the matrix, or 0 if it stays in the workspace
    sweeps: int  # in one launch


@decided
def _plan(n: int, threads: int, shared_bytes: int) -> _Plan:
    needed, room = n * (2 * n + 1), (min(shared_bytes, 49152) - 16 * threads - 16) // 4
    if needed <= _HELD_BY_FEW:
        return _Plan(32, _HELD_BY_FEW, _SWEEPS)
    held = next((floats for floats in (4 * _HELD_BY_FEW, room) if needed <= floats), 0)
    lanes = min(threads // ceil_div(n, 2), 16)
    each_sweep = n * (3 * ceil_div(n, lanes) + lanes + 4)
    return _Plan(threads, held, next(count for count in (_SWEEPS, 8, 3, 1) if count * each_sweep <= _ITERATIONS))


def _diagonalised(call: Call, a: Tensor, is_symmetric: bool) -> tuple[Tensor, Tensor, Tensor]:
    """For square matrices of about unit size: doubts, the values in the usual order, and their vectors as rows."""
    matrices, n, _ = a.shape
    output = spec_of((matrices, n + 1, 2 * n), float32)
    space = Workspace(
        call, dispatch(call, HERE / "jacobi_start.wgsl", {"a": a}, {"n": n}, output=output, SYMMETRIC=is_symmetric)
    )
    threads, held, sweeps = _plan(n, group_size(call), call.target.limits.shared_bytes)
    for _ in range(_SWEEPS // sweeps):
        space.change(
            "jacobi", 1, {"sweeps": sweeps}, threads=threads, shared_bytes=16 * threads + 4 * held + 16, HELD=held,
            SYMMETRIC=is_symmetric, TOLERANCE=_TOLERANCE,
        )  # fmt: skip
    values = space.compute("jacobi_results", spec_of((matrices, n), float32), PART="values", SYMMETRIC=is_symmetric)
    doubts = space.compute("jacobi_results", spec_of((matrices,), int32), {"values": values}, PART="doubts")
    order = xp.argsort(values, descending=not is_symmetric)
    vectors = space.compute("jacobi_results", spec_of((matrices, n, n), float32), {"order": order}, PART="vectors")
    return doubts, apply(GATHER, None, values[:, :, None], order[:, :, None])[:, :, 0], vectors


def _is_small(call: Call) -> bool:
    n = least(*call.inputs[0].shape[-2:])
    return n <= MOST_FOR_SVD and has_room(call, 2 * n, n + 1)


def _eigen(call: Call, a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    lower = xp.tril(as_batch(a))
    unit = units_of(call, lower, (1, 2))
    doubts, values, vectors = _diagonalised(call, lower / unit, is_symmetric=True)
    return doubts, values * unit[:, 0], vectors.mT


@linalg_kernel(linalg.EIGH, _is_small)
def eigh(call: Call, a: Tensor) -> Tensor:
    doubts, values, vectors = _eigen(call, a)
    return checked(linalg.EIGH, call, doubts, side_by_side(call, values, vectors), a)


@linalg_kernel(linalg.EIGVALSH, _is_small)
def eigvalsh(call: Call, a: Tensor) -> Tensor:
    doubts, values, _ = _eigen(call, a)
    return checked(linalg.EIGVALSH, call, doubts, values, a)


def _has_a_short_side(call: Call) -> bool:
    shorter, longer = least(*call.inputs[0].shape[-2:]), greatest(*call.inputs[0].shape[-2:])
    return _is_small(call) and can_factorise(call, longer, shorter, is_complete=bool(call.attrs))


def _singular(call: Call, a: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Doubts, singular values and right vectors of `a` or its transpose, whichever is tall, and that matrix, scaled."""
    tall = as_batch(a if a.shape[-2] >= a.shape[-1] else a.mT)
    unit = units_of(call, tall, (1, 2))
    tall = tall / unit
    square = tall if tall.shape[1] == tall.shape[2] else factorised(call, tall, None)[1]
    doubts, values, vectors = _diagonalised(call, square, is_symmetric=False)
    return doubts, values * unit[:, 0], vectors, tall


@linalg_kernel(linalg.SVDVALS, _has_a_short_side)
def svdvals(call: Call, a: Tensor) -> Tensor:
    doubts, values, _, _ = _singular(call, a)
    return checked(linalg.SVDVALS, call, doubts, values, a)


@linalg_kernel(linalg.SVD, _has_a_short_side)
def svd(call: Call, a: Tensor) -> Tensor:
    """The left vectors come from a QR, so they are orthogonal even where a singular value is 0."""
    doubts, values, right, tall = _singular(call, a)
    left, r = factorised(call, product(tall, right.mT), tall.shape[1 if call.attrs else 2])
    assert left is not None
    right = xp.where(xp.linalg.diagonal(r)[:, :, None] < 0, -right, right)
    parts = (left, values, right) if a.shape[-2] >= a.shape[-1] else (right.mT, values, left.mT)
    return checked(linalg.SVD, call, doubts, side_by_side(call, *parts), a)
