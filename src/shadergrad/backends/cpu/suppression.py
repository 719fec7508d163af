"""Non-maximum suppression in NumPy."""

import numpy as np

from shadergrad.backends.cpu.kernel import HostFunction, cpu_kernel
from shadergrad.core.dtypes import HostArray
from shadergrad.core.planning.kernels import Call
from shadergrad.primitives.suppression import SUPPRESS


def _suppress(candidates: HostArray, boxes: HostArray, threshold: HostArray) -> HostArray:
    stays = np.zeros_like(candidates)
    for row, corners in enumerate(boxes):
        low, high = np.minimum(corners[:, :2], corners[:, 2:]), np.maximum(corners[:, :2], corners[:, 2:])
        areas = (high - low).prod(1)
        remaining = np.flatnonzero(candidates[row])
        while remaining.size:
            best, others = remaining[0], remaining[1:]
            stays[row, best] = True
            shared = np.maximum(np.minimum(high[best], high[others]) - np.maximum(low[best], low[others]), 0).prod(1)
            remaining = others[~(shared / (areas[best] + areas[others] - shared) > threshold)]
    return stays


@cpu_kernel(SUPPRESS)
def suppress(call: Call) -> HostFunction:
    return _suppress
