"""Causal attention, alone and with its gradient, against PyTorch's fused kernels."""

import functools

import pytest
import torch

import shadergrad as sg
from benchmarks.measuring import normal, on_device, sized, torch_on_cuda
from tests.support import using


def pytorch_attention(with_gradient, q, k, v, g):
    """With the gradient, that of the keys stands for all three, which are all computed."""
    with torch.set_grad_enabled(with_gradient):
        y = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    return torch.autograd.grad(y, (q, k, v), g)[1] if with_gradient else y


def our_attention(with_gradient, q, k, v, g):
    attend = functools.partial(sg.nn.scaled_dot_product_attention, is_causal=True)
    return sg.vjp(attend, q, k, v)[1](g) if with_gradient else attend(q, k, v)


@functools.cache
def problem(with_gradient):
    arrays = [normal(*sized((1, 16, 2048, 64), (1, 2, 40, 16)), seed=seed) for seed in range(4)]
    return arrays, pytorch_attention(with_gradient, *(torch.tensor(x, requires_grad=True) for x in arrays))


@pytest.mark.parametrize("contender", ["PyTorch CUDA", "vulkan", "webgpu"])
@pytest.mark.parametrize("with_gradient", [False, True], ids=["forward", "gradient"])
def test_attention(bench, report, with_gradient, contender):
    arrays, expected = problem(with_gradient)
    work = f"Causal attention {arrays[0].shape[1:]}" + " and its gradient" * with_gradient
    settings = {"expected": expected, "calls": sized(16, 1)}
    if contender == "PyTorch CUDA":
        cuda = torch_on_cuda(report, work, contender).cuda
        tensors = [torch.tensor(x, device="cuda", requires_grad=True) for x in arrays]
        bench(work, contender, lambda: pytorch_attention(with_gradient, *tensors), wait=cuda.synchronize, **settings)
        return
    with using(contender):
        run, tensors = sg.jit(functools.partial(our_attention, with_gradient)), [on_device(x) for x in arrays]
        bench(work, contender, lambda: run(*tensors)[1] if with_gradient else run(*tensors), **settings)
