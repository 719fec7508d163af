"""Matrix decompositions on the CPU."""

from functools import partial

from shadergrad.backends.cpu.kernel import cpu_kernel
from shadergrad.primitives.lapack import ROUTINES, host_function

for _primitive in ROUTINES:
    cpu_kernel(_primitive)(partial(host_function, _primitive))
