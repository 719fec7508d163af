"""Matrix decompositions in NumPy."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from shadergrad.backends.cpu.kernel import HostFunction, cpu_kernel
from shadergrad.core.dtypes import HostArray, working_dtype
from shadergrad.core.graph.primitive import Primitive
from shadergrad.core.planning.kernels import Call
from shadergrad.primitives import linalg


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


def _register(primitive: Primitive, routine: Callable[..., Any]) -> None:
    @cpu_kernel(primitive)
    def build(call: Call) -> HostFunction:
        dtype, batch = call.output.dtype, call.inputs[0].shape[:-2]

        def run(*arrays: HostArray) -> Any:
            try:
                result = routine(call.attrs, *(x.astype(working_dtype(dtype), copy=False) for x in arrays))
            except np.linalg.LinAlgError as error:
                raise np.linalg.LinAlgError(f"{primitive}: {error} (shape {call.inputs[0].shape})") from None
            if isinstance(result, tuple):
                result = np.concat([part.reshape(*batch, math.prod(part.shape[len(batch) :])) for part in result], -1)
            return result.astype(dtype, copy=False)

        return run


_register(linalg.SOLVE, lambda _, a, b: np.linalg.solve(a, b))
_register(linalg.INV, lambda _, x: np.linalg.inv(x))
_register(linalg.DET, lambda _, x: np.linalg.det(x))
_register(linalg.COFACTORS, lambda _, x: _cofactors(x))
_register(linalg.CHOLESKY, lambda _, x: np.linalg.cholesky(x))
_register(linalg.SLOGDET, lambda _, x: np.linalg.slogdet(x))
_register(linalg.EIGH, lambda _, x: np.linalg.eigh(x))
_register(linalg.EIGVALSH, lambda _, x: np.linalg.eigvalsh(x))
_register(linalg.QR, lambda mode, x: np.linalg.qr(x, mode))
_register(linalg.SVD, lambda full_matrices, x: np.linalg.svd(_finite(x), full_matrices))
_register(linalg.SVDVALS, lambda _, x: np.linalg.svdvals(_finite(x)))
