"""Fourier transforms in NumPy."""

import numpy as np

from shadergrad.backends.cpu.kernel import HostFunction, numpy_kernel
from shadergrad.core.planning.kernels import Call
from shadergrad.primitives.fft import FFT


@numpy_kernel(FFT)
def transform(call: Call) -> HostFunction:
    name, axes, sizes, norm = call.attrs
    return lambda x: getattr(np.fft, name)(x, sizes, axes, norm).astype(call.output.dtype, copy=False)
