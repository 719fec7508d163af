"""Fourier transforms against cuFFT, through PyTorch."""

import functools

import numpy as np
import pytest
import torch

import shadergrad as sg
from benchmarks.measuring import normal, on_device, sized, torch_on_cuda
from tests.support import using

# The function, and its input's shape on a GPU and on a software rasteriser.
PROBLEMS = {
    "image": ("rfft2", (2048, 2048), (64, 64)),
    "back to an image": ("irfft2", (2048, 1025), (64, 33)),
    "audio frames": ("rfft", (16384, 400), (16, 400)),
    "one long line": ("fft", (1 << 22,), (1 << 12,)),
    "a prime length": ("fft", (16, 65537), (2, 257)),
}


@functools.lru_cache(1)
def problem(name):
    function, *shapes = PROBLEMS[name]
    x = normal(*sized(*shapes))
    x = x if function.startswith("rfft") else x + 1j * normal(*x.shape, seed=1)
    return function, x, getattr(np.fft, function)(x.astype(np.result_type(x, float)))


@pytest.mark.parametrize("contender", ["vulkan", "webgpu", "PyTorch CUDA"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_fft(bench, report, name, contender):
    function, x, expected = problem(name)
    work, settings = f"{function} {x.shape}", {"expected": expected, "tolerance": 1e-5, "calls": sized(32, 1)}
    if contender == "PyTorch CUDA":
        cuda = torch_on_cuda(report, work, contender).cuda
        run = functools.partial(getattr(torch.fft, function), torch.tensor(x).cuda())
        bench(work, contender, run, wait=cuda.synchronize, **settings)
        return
    with using(contender):
        bench(work, contender, functools.partial(sg.jit(getattr(sg.fft, function)), on_device(x)), **settings)
