"""LSTM and GRU steps."""

import numpy as np

from shadergrad.backends.cpu.kernel import HostFunction, cpu_kernel
from shadergrad.core.dtypes import HostArray
from shadergrad.core.planning.kernels import Call
from shadergrad.primitives.recurrence import BACKWARD_RECURRENCE, RECURRENCE, Curves, next_state
from shadergrad.primitives.special import sigmoid


@cpu_kernel(RECURRENCE)
@cpu_kernel(BACKWARD_RECURRENCE)
def recurrence(call: Call) -> HostFunction:
    def run(x: HostArray, weights: HostArray, state: HostArray) -> HostArray:
        states = np.empty(*call.output)
        for step in range(x.shape[1]):
            parts = next_state(call.attrs, Curves(sigmoid, np.tanh), x[:, step], weights, state)
            state = np.concatenate(parts, axis=-1, out=states[:, step])
        return states

    return run
