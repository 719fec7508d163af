"""Leaving the matrices that float32 can't decide on to LAPACK, so that a GPU raises what the CPU does."""

from collections.abc import Callable

import numpy as np

from shadergrad.core.dtypes import HostArray
from shadergrad.core.engine import apply
from shadergrad.core.errors import BackendError
from shadergrad.core.graph.primitive import HOST_LAUNCH, PRIMITIVES, Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.planning.lowering import HostLaunch
from shadergrad.core.runtime.backend import Launch
from shadergrad.primitives.lapack import host_function

FAILED = 2  # the doubt of a matrix whose result is of no use. At 1 it is as good as float32 allows.


def _second_opinion(arguments: tuple[str, Call]) -> Callable[..., HostArray | None]:
    name, call = arguments
    on_host = host_function(PRIMITIVES[name], call)

    def revise(is_strict: bool, doubts: HostArray, result: HostArray, *operands: HostArray) -> HostArray | None:
        (chosen,) = np.nonzero(doubts)
        matrices = [x.reshape(len(doubts), *x.shape[-2:])[chosen] for x in operands]
        answers = on_host(*matrices).reshape(len(chosen), -1)
        if not is_strict:
            revised = result.reshape(len(doubts), -1).copy()
            revised[chosen] = answers
            return revised.reshape(call.output.shape)
        if (np.isfinite(matrices[0]).all((1, 2)) & (doubts[chosen] == FAILED)).any():
            raise BackendError(
                f"{name}: a matrix in {call.inputs[0]} is too near to singular, or to the ends of float32's range, "
                f"for {call.target.backend}; strict=False lets it fall back to the CPU"
            )
        return None

    return revise


def checked(primitive: Primitive, call: Call, doubts: Tensor, result: Tensor, *operands: Tensor) -> Tensor:
    """The call's `result`, once its `doubts`, a number for each matrix, have been read.

    `doubts` may go on past the last matrix. The rest isn't read.
    """
    result = result.astype(call.output.dtype)
    check = Launch(primitive.name, _second_opinion, (primitive.name, call), call.output)
    return apply(HOST_LAUNCH, HostLaunch(check, "checks"), doubts, result, *operands)
