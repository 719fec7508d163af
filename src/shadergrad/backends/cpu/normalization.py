"""Row normalisations in NumPy. Double precision holds the squares, and the exact sum, of equal float32 values."""

from typing import Any

import numpy as np

from shadergrad.backends.cpu.kernel import HostFunction, cpu_kernel
from shadergrad.core.dtypes import HostArray, float64
from shadergrad.core.planning.kernels import Call
from shadergrad.primitives.normalization import DIVIDE_BY_RMS, STANDARDIZE


def _has_wider_type(call: Call) -> bool:
    return call.output.dtype != float64


def _normalizer(call: Call, centres: bool) -> HostFunction:
    def run(x: HostArray) -> Any:
        wide = x.astype(float64)
        if centres:
            wide -= wide.mean(-1, keepdims=True)
        wide *= 1 / np.sqrt(np.einsum("...i,...i", wide, wide)[..., None] / x.shape[-1] + call.attrs)
        return wide.astype(x.dtype)

    return run


@cpu_kernel(STANDARDIZE, condition=_has_wider_type)
def standardize(call: Call) -> HostFunction:
    return _normalizer(call, centres=True)


@cpu_kernel(DIVIDE_BY_RMS, condition=_has_wider_type)
def divide_by_rms(call: Call) -> HostFunction:
    return _normalizer(call, centres=False)
