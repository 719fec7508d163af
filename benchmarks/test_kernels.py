"""Single kernels against the device's ceilings: cuBLAS for products, and a plain copy for the rest."""

import functools

import numpy as np
import pytest
import scipy.special

import shadergrad as sg
from benchmarks.measuring import kernel_ms, normal, on_device, sized, torch_on_cuda
from tests.support import using

# (batch, rows, depth, columns)
PRODUCTS = [(1, 4096, 4096, 4096), (1, 1000, 1000, 1000), (1, 1023, 1025, 1027), (1, 16384, 1024, 64)]
PRODUCTS += [(1, 32, 4096, 4096), (1, 1, 4096, 4096), (64, 256, 256, 256), (384, 128, 32, 128)]


@functools.lru_cache(1)
def product(batch, *sizes):
    rows, depth, columns = sized(sizes, [1 + size // 32 for size in sizes])
    a, b = normal(batch, rows, depth), normal(batch, depth, columns, seed=1)
    return a, b, a @ b


@pytest.mark.parametrize("contender", ["webgpu", "vulkan", "opengl-compute", "cuBLAS"])
@pytest.mark.parametrize("shape", PRODUCTS, ids=str)
def test_matmul(bench, report, shape, contender):
    a, b, expected = product(*shape)
    work = f"matmul {a.shape} @ {b.shape}"
    settings = {"expected": expected, "calls": sized(32, 1), "flops": 2 * a.size * b.shape[2]}
    if contender == "cuBLAS":
        torch = torch_on_cuda(report, work, contender)
        run = functools.partial(torch.matmul, torch.tensor(a).cuda(), torch.tensor(b).cuda())
        bench(work, contender, run, wait=torch.cuda.synchronize, **settings)
        return
    with using(contender):
        bench(work, contender, functools.partial(sg.jit(sg.matmul), on_device(a), on_device(b)), **settings)


HALF_PRODUCTS = [(1, 4096, 4096, 4096), (1, 4096, 384, 1536), (1, 1000, 1000, 1000), (1, 1023, 1025, 1027)]


@pytest.mark.parametrize("contender", ["vulkan", "webgpu", "cuBLAS"])
@pytest.mark.parametrize("shape", HALF_PRODUCTS, ids=str)
def test_float16_matmul(bench, report, shape, contender):
    """All sum in float32."""
    a, b, expected = product(*shape)
    a, b = a.astype(np.float16), b.astype(np.float16)
    work = f"float16 matmul {a.shape} @ {b.shape}"
    settings = {"expected": expected, "tolerance": 2e-3, "calls": sized(32, 1), "flops": 2 * a.size * b.shape[2]}
    if contender == "cuBLAS":
        torch = torch_on_cuda(report, work, contender)
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
        run = functools.partial(torch.matmul, torch.tensor(a).cuda(), torch.tensor(b).cuda())
        bench(work, contender, run, wait=torch.cuda.synchronize, **settings)
        return
    with using(contender):
        run = functools.partial(sg.jit(sg.matmul), on_device(a), on_device(b))
        bench(work, contender, run, **settings)
        ms = kernel_ms(run, settings["calls"])
        report(work, "its kernels alone, in a profile", ms, "ms", f"{settings['flops'] / ms / 1e9:.3g} TFLOP/s")


def _layer_norm(x):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)


# Ours, NumPy's, and how many times the tensor's bytes must cross the memory bus.
STREAMS = {
    "copy": (lambda x: sg.flip(x, axis=0), lambda x: x[::-1], 2),
    "elementwise": (lambda x: sg.nn.relu(x * 2 + 1), lambda x: np.maximum(x * 2 + 1, 0), 2),
    "row sums": (lambda x: x.sum(1), lambda x: x.sum(1), 1),
    "column sums": (lambda x: x.sum(0), lambda x: x.sum(0, np.float64), 1),
    "softmax": (sg.nn.softmax, lambda x: scipy.special.softmax(x, 1), 2),
    "layer norm": (lambda x: sg.nn.layer_norm(x, x.shape[1:]), _layer_norm, 2),
    "transpose": (lambda x: x.T, lambda x: x.T, 2),
}


@functools.cache
def stream_input():
    return normal(*sized((16384, 4096), (64, 128)))


@pytest.mark.parametrize("name", STREAMS)
def test_bandwidth(bench, name):
    ours, reference, crossings = STREAMS[name]
    x = stream_input()
    with using("webgpu"):
        run = functools.partial(sg.jit(ours), on_device(x))
        work = f"bandwidth on {x.nbytes >> 20} MiB, webgpu"
        bench(work, name, run, expected=reference(x), calls=sized(32, 1), nbytes=crossings * x.nbytes)
