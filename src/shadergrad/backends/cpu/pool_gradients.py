"""The gradients of pools in NumPy."""

import numpy as np

from shadergrad.backends.cpu.kernel import HostFunction, cpu_kernel
from shadergrad.backends.cpu.windows import by_group, from_groups, live_taps
from shadergrad.core.dtypes import HostArray
from shadergrad.core.planning.kernels import Call
from shadergrad.primitives.pooling import POOL_PICK, POOL_SPREAD, POOL_WINNERS
from shadergrad.primitives.windows import Window


def _pixel_numbers(window: Window) -> HostArray:
    height, width = window.input_size
    return np.arange(height * width, dtype=np.int32).reshape(height, width, 1)


@cpu_kernel(POOL_WINNERS)
def winners(call: Call) -> HostFunction:
    window: Window = call.attrs.window
    pixels = _pixel_numbers(window)

    def run(x: HostArray, y: HostArray) -> HostArray:
        x, y = by_group(x, window), by_group(y, window)
        found = np.full(y.shape, pixels.size, np.int32)
        for _, inputs, outputs in reversed(list(live_taps(window))):
            np.copyto(found[outputs], pixels[inputs], where=(x[inputs] == y[outputs]) | np.isnan(x[inputs]))
        return from_groups(found, call, window)

    return run


@cpu_kernel(POOL_SPREAD)
def spread(call: Call) -> HostFunction:
    window: Window = call.attrs.window
    pixels = _pixel_numbers(window)

    def run(dy: HostArray, winners: HostArray | None = None) -> HostArray:
        dy = by_group(dy, window)
        winners = None if winners is None else by_group(winners, window)
        dx = np.zeros((*dy.shape[:2], *window.input_size, dy.shape[-1]), dy.dtype)
        for _, inputs, outputs in live_taps(window):
            dx[inputs] += (
                dy[outputs] if winners is None else np.where(winners[outputs] == pixels[inputs], dy[outputs], 0)
            )
        return from_groups(dx / window.taps if winners is None else dx, call, window)

    return run


@cpu_kernel(POOL_PICK)
def pick(call: Call) -> HostFunction:
    window: Window = call.attrs.window
    pixels = _pixel_numbers(window)

    def run(x: HostArray, winners: HostArray) -> HostArray:
        x, winners = by_group(x, window), by_group(winners, window)
        y = np.zeros(winners.shape, x.dtype)
        for _, inputs, outputs in live_taps(window):
            np.copyto(y[outputs], x[inputs], where=winners[outputs] == pixels[inputs])
        return from_groups(y, call, window)

    return run
