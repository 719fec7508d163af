"""Architectures that no kernel was tuned for, through `convert` and `jit`: a host array in, a host array out."""

import time

import pytest
import torch

import shadergrad as sg
import shadergrad.pytorch
from benchmarks import peers
from benchmarks.measuring import missing, normal, sized
from benchmarks.test_models import TOLERANCE
from tests.pytorch.torchvision_models import SHAPES, torchvision_model
from tests.support import using

PEERS = {"PyTorch eager": peers.pytorch_eager, "PyTorch CUDA graph": peers.pytorch_cuda_graph}


@pytest.fixture(scope="module", params=[(name, batch) for name in SHAPES for batch in sized((1, 32), (1,))], ids=str)
def problem(request):
    name, batch = request.param
    module, x = torchvision_model(name).requires_grad_(False), normal(batch, *sized(*SHAPES[name]))
    with sg.options(device="cpu"):
        converted = sg.pytorch.convert(module, (torch.tensor(x),))
    return f"torchvision {name}, batch {batch}", module, converted, x


def eager_result(module, x):
    try:
        return next(peers.pytorch_eager(module, x))[1]()
    except peers.Missing:
        return module(torch.tensor(x))


@pytest.mark.parametrize("contender", ["vulkan", *PEERS])
def test_architecture(bench, report, problem, contender):
    work, module, converted, x = problem
    expected = eager_result(module, x)
    if contender in PEERS:
        try:
            ((_, run),) = PEERS[contender](module, x)
        except peers.Missing:
            missing(report, work, contender)
        bench(work, contender, run, expected=expected, tolerance=TOLERANCE, wait=time.perf_counter)
        return
    with using(contender):
        model = sg.tree_map(lambda weight: sg.asarray(weight.numpy()), converted)
        network = sg.jit(lambda x: model(x))
        bench(work, contender, lambda: network(x).numpy(), expected=expected, tolerance=TOLERANCE)
