"""Fourier transforms in NumPy."""

import numpy as np

from shadergrad.backends.cpu.kernel import HostFunction, cpu_kernel, widened_bfloat16
from shadergrad.core.planning.kernels import Call
from shadergrad.primitives.fft import FFT


@cpu_kernel(FFT)
def transform(call: Call) -> HostFunction:
    name, axes, sizes, norm = call.attrs
    return lambda x: getattr(np.fft, name)(widened_bfloat16(x), sizes, axes, norm).astype(call.output.dtype, copy=False)
