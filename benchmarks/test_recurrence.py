"""LSTM and GRU layers against cuDNN, through PyTorch: two layers, both ways."""

import pytest
import torch

import shadergrad as sg
from benchmarks.measuring import normal, on_device, sized, torch_on_cuda
from tests.support import using


@pytest.mark.parametrize("contender", ["PyTorch CUDA", "vulkan", "webgpu"])
@pytest.mark.parametrize(("name", "batch"), [("LSTM", 1), ("LSTM", 32), ("GRU", 1)])
def test_recurrent_layers(bench, report, name, batch, contender):
    steps, size = sized((200, 256), (5, 8))
    work, x = f"{name} of {size}, {steps} steps, batch {batch}", normal(steps, batch, size)
    torch.manual_seed(0)
    theirs = getattr(torch.nn, name)(size, size, 2, bidirectional=True).requires_grad_(False)
    settings = {"expected": theirs(torch.tensor(x))[0], "calls": sized(4, 1)}
    if contender == "PyTorch CUDA":
        cuda = torch_on_cuda(report, work, contender).cuda
        theirs, x = theirs.cuda(), torch.tensor(x).cuda()
        bench(work, contender, lambda: theirs(x)[0], wait=cuda.synchronize, **settings)
        return
    with using(contender):
        ours = getattr(sg.nn, name)(size, size, 2, bidirectional=True, key=sg.random.key(0))
        for path, weight in theirs.named_parameters():
            setattr(ours, path, sg.asarray(weight.numpy()))
        run, x = sg.jit(lambda x: ours(x)[0]), on_device(x)
        bench(work, contender, lambda: run(x), **settings)
