"""A ResNet-18 training step beside PyTorch: forward, backward and SGD with momentum, in float32, data on the device."""

import functools

import numpy as np
import pytest
import torch

import shadergrad as sg
from benchmarks.measuring import normal, on_device, sized, torch_on_cuda
from shadergrad import nn
from tests.support import as_numpy, counting

RATE, MOMENTUM, CLASSES = 1e-3, 0.9, 1000
LOSS_TOLERANCE = 1e-3
# Rounding flips a few of the millions of ReLUs and pool maxima, and each flip is an error of the first order.
# PyTorch's own float32 gradients are off by about 1e-2 at this size. The table shows each contender's error.
GRADIENT_TOLERANCE = 5e-2


def batch():
    count, side = sized((32, 224), (4, 48))
    return normal(count, 3, side, side), np.arange(count) * 31 % CLASSES


def work():
    return f"ResNet-18 training step, {batch()[0].shape}"


def blocks():
    """Input channels, output channels and stride."""
    base = sized(64, 8)
    widths = [base << stage for stage in range(4) for _ in range(2)]
    return [(before, width, width // before) for before, width in zip([base, *widths], widths, strict=False)]


def conv_norm(ins, outs, size, stride):
    settings = {"stride": stride, "padding": size // 2, "bias": False, "key": sg.random.key(0)}
    return nn.Conv2d(ins, outs, size, **settings), nn.BatchNorm(outs)


class Block(nn.Module):
    def __init__(self, ins, outs, stride):
        self.body = nn.Sequential(*conv_norm(ins, outs, 3, stride), nn.relu, *conv_norm(outs, outs, 3, 1))
        self.shortcut = nn.Sequential(*conv_norm(ins, outs, 1, stride) if stride > 1 else ())

    def __call__(self, x, *, training):
        return nn.relu(self.body(x, training=training) + self.shortcut(x, training=training))


def resnet18():
    model = nn.Sequential(
        *conv_norm(3, blocks()[0][0], 7, 2),
        nn.relu,
        lambda x: nn.max_pool2d(x, 3, stride=2, padding=1),
        *(Block(*block) for block in blocks()),
        lambda x: nn.adaptive_avg_pool2d(x, 1),
        lambda x: x.reshape(len(x), -1),
        nn.Linear(blocks()[-1][1], CLASSES, key=sg.random.key(0)),
    )
    initial = torch_resnet18().state_dict()
    for path, parameter in model.parameters().items():
        parameter[...] = initial[path].numpy()
    return model


def torch_conv_norm(ins, outs, size, stride):
    return torch.nn.Conv2d(ins, outs, size, stride, size // 2, bias=False), torch.nn.BatchNorm2d(outs)


class TorchBlock(torch.nn.Module):
    def __init__(self, ins, outs, stride):
        super().__init__()
        layers = *torch_conv_norm(ins, outs, 3, stride), torch.nn.ReLU(inplace=True), *torch_conv_norm(outs, outs, 3, 1)
        self.body = torch.nn.Sequential(*layers)
        self.shortcut = torch.nn.Sequential(*torch_conv_norm(ins, outs, 1, stride) if stride > 1 else ())

    def forward(self, x):
        return self.body(x).add_(self.shortcut(x)).relu_()


def torch_resnet18():
    torch.manual_seed(0)
    return torch.nn.Sequential(
        *torch_conv_norm(3, blocks()[0][0], 7, 2),
        torch.nn.ReLU(inplace=True),
        torch.nn.MaxPool2d(3, 2, 1),
        *(TorchBlock(*block) for block in blocks()),
        torch.nn.AdaptiveAvgPool2d(1),
        torch.nn.Flatten(),
        torch.nn.Linear(blocks()[-1][1], CLASSES),
    )


def torch_trainer(device, dtype, memory_format=torch.contiguous_format):
    """A function that takes a step and returns its loss, and the first step's gradients."""
    model = torch_resnet18().to(device, dtype, memory_format=memory_format)
    optimizer = torch.optim.SGD(model.parameters(), RATE, MOMENTUM)
    x, labels = (torch.tensor(array, device=device) for array in batch())
    x = x.to(dtype, memory_format=memory_format)

    def step():
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    step()
    return step, {path: parameter.grad.cpu().numpy().copy() for path, parameter in model.named_parameters()}


@functools.cache
def exact():
    """The first step's gradients and the second step's loss, in double precision."""
    step, gradients = torch_trainer("cuda" if torch.cuda.is_available() else "cpu", torch.float64)
    return gradients, step().item()


def check_gradients(report, contender, gradients):
    norm = np.linalg.norm
    error = max(norm(as_numpy(gradients[path]) - wanted) / norm(wanted) for path, wanted in exact()[0].items())
    report(f"{work()}: worst gradient's error, in the 2-norm", contender, error, "")
    assert error < GRADIENT_TOLERANCE


@pytest.mark.parametrize("layout", ["contiguous_format", "channels_last"])
def test_pytorch(bench, report, layout):
    contender = f"PyTorch ({layout})"
    torch_on_cuda(report, work(), contender)
    step, gradients = torch_trainer("cuda", torch.float32, getattr(torch, layout))
    check_gradients(report, contender, gradients)
    bench(work(), contender, step, expected=exact()[1], tolerance=LOSS_TOLERANCE, wait=torch.cuda.synchronize, calls=4)


def test_ours(bench, report, compute_backend):
    model = resnet18()
    optimizer = sg.optim.SGD(model, RATE, momentum=MOMENTUM)
    x, labels = map(on_device, batch())

    @sg.jit
    def step(x, labels):
        loss, gradients = sg.value_and_grad(lambda model: nn.cross_entropy(model(x, training=True), labels))(model)
        optimizer.update(model, gradients)
        return loss

    step(x, labels)
    check_gradients(report, compute_backend, optimizer.velocity)  # after one step, that is the gradient
    run = functools.partial(step, x, labels)
    bench(work(), compute_backend, run, expected=exact()[1], tolerance=LOSS_TOLERANCE, calls=sized(4, 1))
    with counting() as change:
        run()
    report(f"{work()}: launches", compute_backend, change.launches, "")
