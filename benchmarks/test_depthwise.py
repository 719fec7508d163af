"""The shared-memory NCHW depthwise kernel against the generic one, and against PyTorch's CUDA kernel."""

import functools

import pytest
import torch

import shadergrad as sg
from benchmarks.measuring import normal, on_device, sized, torch_on_cuda
from tests.support import kernels_run, using


@functools.lru_cache(1)
def problem(taps):
    x = normal(*sized((16, 128, 128, 128), (1, 4, 40, 40)))
    w = normal(x.shape[1], 1, taps, taps)
    return x, w, torch.conv2d(torch.tensor(x), torch.tensor(w), padding=taps // 2, groups=len(w))


@pytest.mark.parametrize("contender", ["shared", "generic", "PyTorch CUDA"])
@pytest.mark.parametrize(("taps", "dtype"), [(3, "float32"), (3, "float16"), (5, "float32"), (7, "float32")])
def test_depthwise(bench, report, taps, dtype, contender):
    x, w, expected = problem(taps)
    x, w = x.astype(dtype), w.astype(dtype)
    work = f"depthwise NCHW {dtype} {x.shape}, filter {taps}"
    settings = {"expected": expected, "calls": sized(32, 1), "nbytes": 2 * x.nbytes}
    settings["tolerance"] = 1e-4 if dtype == "float32" else 2e-3
    if contender == "PyTorch CUDA":
        cuda = torch_on_cuda(report, work, contender).cuda
        run = functools.partial(
            torch.conv2d, torch.tensor(x).cuda(), torch.tensor(w).cuda(), None, 1, taps // 2, 1, len(w)
        )
        bench(work, contender, run, wait=cuda.synchronize, **settings)
        return
    with using("webgpu", fast_kernels=contender == "shared"):
        run = functools.partial(sg.nn.depthwise_conv2d, on_device(x), on_device(w), padding=taps // 2)
        assert kernels_run(run)[1] == ["depthwise_nchw_shared" if contender == "shared" else "conv2d"]
        bench(work, contender, run, **settings)
