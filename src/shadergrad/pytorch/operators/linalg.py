"""Linear algebra. A singular or indefinite matrix raises, so PyTorch keeps the operators whose `info` is read."""

import functools
from typing import Any

import torch
from torch.fx import Node

import shadergrad as sg
from shadergrad import Tensor, linalg
from shadergrad.core.engine import apply
from shadergrad.primitives.linalg import PIVOT_ORDER
from shadergrad.pytorch import native
from shadergrad.pytorch.operators.common import cast
from shadergrad.pytorch.table import argument, operator


def _ignores_info(node: Node) -> bool:
    infos = [user for user in node.users if user.args[1] == len(node.meta["val"]) - 1]
    return all(reader.target is torch.ops.aten._linalg_check_errors.default for info in infos for reader in info.users)


def _pivots(node: Node) -> bool:
    return bool(argument(node, "pivot"))


def _no_errors(x: Tensor) -> Any:
    return lambda: sg.zeros(x.shape[:-2], dtype=sg.int32)


def _adjoint(x: Tensor) -> Tensor:
    return sg.conj(x).mT


@functools.cache
def _factors_the_transpose(target: Any, operands: int) -> bool:
    with native.with_real_tensors():
        factors = target(*[torch.tensor([[4.0, 1.0], [2.0, 3.0]], dtype=torch.float32, device="cpu")] * operands)
        return bool(next(x for x in reversed(factors) if x.is_floating_point())[0, 1] == 2)


def _lu_as_in_pytorch(node: Node) -> dict[str, bool]:
    """Some versions' operators factor a row-major real matrix's transpose, and their gradients count on that."""
    x = argument(node, "A")
    may_transpose = x.is_contiguous() and not x.is_complex()
    return {"transposes": may_transpose and _factors_the_transpose(node.target, len(node.args))}


def _lu(x: Tensor, transposes: bool) -> tuple[Any, Any]:
    """On demand, the factors and PyTorch's pivots, which count from 1."""
    factored = functools.cache(lambda: linalg.lu_factor(x.mT if transposes else x))
    return lambda: factored()[0], lambda: factored()[1] + 1


_with_lu = functools.partial(operator, traced=_lu_as_in_pytorch)

operator("_linalg_check_errors")(lambda info, name, *, is_matrix: None)
_with_lu("_linalg_det")(lambda x, *, transposes: (linalg.det(x), *_lu(x, transposes)))
_with_lu("_linalg_slogdet")(lambda x, *, transposes: (*linalg.slogdet(x), *_lu(x, transposes)))
operator("linalg_lu", when=_pivots)(lambda x, *, pivot=True: linalg.lu(x))
operator("cholesky")(lambda x, upper=False: linalg.cholesky(x, upper=upper))
operator("cholesky_solve")(lambda b, factor, upper=False: linalg.cho_solve(factor, b, upper=upper))


@operator("linalg_cholesky_ex", when=_ignores_info)
def cholesky(x: Tensor, *, upper: bool = False, check_errors: bool = False) -> Any:
    return linalg.cholesky(x, upper=upper), _no_errors(x)


@operator("cholesky_inverse")
def cholesky_inverse(factor: Tensor, upper: bool = False) -> Tensor:
    return linalg.cho_solve(factor, sg.eye(factor.shape[-1], dtype=factor.dtype), upper=upper)


@operator("linalg_inv_ex", when=_ignores_info)
def inv(x: Tensor, *, check_errors: bool = False) -> Any:
    return linalg.inv(x), _no_errors(x)


@operator("linalg_lu_factor_ex", when=_pivots)
def lu_factor(x: Tensor, *, pivot: bool = True, check_errors: bool = False) -> Any:
    factors, pivots = linalg.lu_factor(x)

    def first_zero() -> Tensor:
        is_zero = linalg.diagonal(factors) == 0
        return sg.where(is_zero.any(-1), is_zero.astype(int).argmax(-1) + 1, 0) if x.size else _no_errors(x)()

    return factors, pivots + 1, first_zero


@operator("lu_unpack")
def lu_unpack(factors: Tensor, pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True) -> Any:
    rows, inner, nothing = factors.shape[-2], min(factors.shape[-2:]), sg.zeros(0)

    def permutation() -> Tensor:
        if not unpack_pivots:
            return nothing
        return apply(PIVOT_ORDER, rows, cast(pivots - 1, sg.int32))[..., None, :] == sg.arange(rows)[:, None]

    lower = sg.tril(factors[..., :inner], k=-1) + sg.eye(rows, inner, dtype=factors.dtype)
    return (permutation, lower, sg.triu(factors[..., :inner, :])) if unpack_data else (permutation, nothing, nothing)


@operator("linalg_lu_solve")
def lu_solve(factors: Tensor, pivots: Tensor, b: Tensor, *, left: bool = True, adjoint: bool = False) -> Tensor:
    pair = factors, pivots - 1
    if left:
        return linalg.lu_solve(pair, b, "C" if adjoint else "N")
    return _adjoint(linalg.lu_solve(pair, _adjoint(b), "N" if adjoint else "C"))


@_with_lu("_linalg_solve_ex", when=_ignores_info)
def solve(a: Tensor, b: Tensor, *, transposes: bool, left: bool = True, check_errors: bool = False) -> Any:
    if b.ndim == 1 or b.shape == a.shape[:-1]:
        solution = linalg.solve(a, b[..., None])[..., 0]
    else:
        solution = linalg.solve(a, b) if left else linalg.solve(a.mT, b.mT).mT
    return solution, *_lu(a, transposes), _no_errors(a)


@operator("linalg_solve_triangular")
def solve_triangular(a: Tensor, b: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False) -> Tensor:
    solved = functools.partial(linalg.solve_triangular, a, upper=upper, unit_diagonal=unitriangular)
    return solved(b) if left else solved(b.mT, "T").mT


@operator("triangular_solve")
def triangular_solve(b: Tensor, a: Tensor, upper: bool = True, transpose: bool = False, unit: bool = False) -> Any:
    solution = linalg.solve_triangular(a, b, "T" if transpose else "N", upper=upper, unit_diagonal=unit)
    return solution, sg.broadcast_to(a, solution.shape[:-2] + a.shape[-2:])


@operator("linalg_qr")
def qr(x: Tensor, mode: Any = "reduced") -> Any:
    return (sg.zeros(0), linalg.qr(x).R) if mode == "r" else linalg.qr(x, mode=mode)


@operator("_linalg_svd")
def svd(x: Tensor, full_matrices: bool = False, compute_uv: bool = True, *, driver: str | None = None) -> Any:
    return linalg.svd(x, full_matrices=full_matrices) if compute_uv else (sg.zeros(0), linalg.svdvals(x), sg.zeros(0))


def _hermitian(x: Tensor, triangle: str) -> Tensor:
    return x if triangle.upper() == "L" else _adjoint(x)


@operator("_linalg_eigh")
def eigh(x: Tensor, triangle: str = "L", compute_v: bool = True) -> Any:
    return (
        linalg.eigh(_hermitian(x, triangle)) if compute_v else (linalg.eigvalsh(_hermitian(x, triangle)), sg.zeros(0))
    )


@sg.custom_vjp
def _mirrored(x: Tensor) -> Tensor:
    """The Hermitian matrix with this lower triangle. As in PyTorch, the gradient goes to both triangles."""
    return sg.tril(x) + _adjoint(sg.tril(x, k=-1))


_mirrored.defvjp(lambda x: (_mirrored(x), None), lambda _, gradient: (gradient,))


@operator("linalg_pinv.atol_rtol_tensor")
def pinv(x: Tensor, *, atol: Tensor | None = None, rtol: Any = None, hermitian: bool = False) -> Tensor:
    if not x.size:
        return x.mT
    x = _mirrored(x) if hermitian else x
    if atol is None:
        return linalg.pinv(x, rtol=rtol)
    default = sg.where(atol > 0, 0.0, max(x.shape[-2:]) * float(sg.finfo(x).eps))
    largest = sg.stop_gradient(linalg.svdvals(x)[..., 0])
    return linalg.pinv(x, rtol=sg.maximum(default if rtol is None else rtol, sg.where(atol > 0, atol / largest, 0)))
