"""Random bits in NumPy."""

import math

import numpy as np

from shadergrad.backends.cpu.kernel import HostFunction, cpu_kernel
from shadergrad.core.dtypes import HostArray
from shadergrad.core.planning.kernels import Call
from shadergrad.primitives.threefry import KEY_PARITY, ROTATIONS, THREEFRY


@cpu_kernel(THREEFRY)
def threefry(call: Call) -> HostFunction:
    shape, both_words = call.attrs

    def run(key: HostArray, first_counter: HostArray | int = 0) -> HostArray:
        schedule = (key[0], key[1], key[0] ^ key[1] ^ KEY_PARITY)
        b = np.arange(math.prod(shape), dtype=np.uint32) + first_counter + key[1]
        a = np.full_like(b, key[0])
        for group, rotations in enumerate(ROTATIONS, 1):
            for rotation in rotations:
                a += b
                b = ((b << rotation) | (b >> (32 - rotation))) ^ a
            a += schedule[group % 3]
            b += schedule[(group + 1) % 3]
            b += group
        words: HostArray = np.stack([a, b], axis=1) if both_words else a ^ b
        return words.reshape(call.output.shape)

    return run
