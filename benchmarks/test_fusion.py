"""Programs of views, broadcasts, scans and scatters under `jit`, against PyTorch's eager operations."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import shadergrad as sg
from benchmarks.measuring import normal, on_device, sized, torch_on_cuda
from tests.support import using


class Work(NamedTuple):
    arguments: Callable
    ours: Callable
    theirs: Callable | None = None  # if it is spelled differently
    tolerance: float = 1e-4


def ten_times(step):
    return lambda u: functools.reduce(lambda u, _: step(u), range(10), u)


def rolled(roll):
    return ten_times(lambda u: u + 0.1 * (roll(u, 1, 0) + roll(u, -1, 0) + roll(u, 1, 1) + roll(u, -1, 1) - 4 * u))


def laplacian(u):
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]


def interior(u):
    u = u.clone() if isinstance(u, torch.Tensor) else u.copy()
    u[1:-1, 1:-1] += 0.1 * laplacian(u)
    return u


def forces(x, mass):
    apart = x[None] - x[:, None]
    return (apart * (mass * ((apart * apart).sum(-1) + 0.01) ** -1.5)[..., None]).sum(1)


def windows(x, roll, permute):
    """Swin's shifted windows, there and back, around a stand-in for attention."""
    batch, size, _, channels = x.shape
    split = roll(x, (-3, -3), (1, 2)).reshape(batch, size // 7, 7, size // 7, 7, channels)
    mixed = permute(split, (0, 1, 3, 2, 4, 5)).reshape(-1, 49, channels)
    mixed = (mixed - mixed.mean(1)[:, None]).reshape(batch, size // 7, size // 7, 7, 7, channels)
    return x + roll(permute(mixed, (0, 1, 3, 2, 4, 5)).reshape(x.shape), (3, 3), (1, 2))


def shuffled(x, w, nn, concat, permute):
    """Four of ShuffleNet's units, each with one convolution."""
    batch, channels, *size = x.shape
    for _ in range(4):
        x = concat([x[:, : channels // 2], nn.relu(nn.conv2d(x[:, channels // 2 :], w))], axis=1)
        x = permute(x.reshape(batch, 2, -1, *size), (0, 2, 1, 3, 4)).reshape(x.shape)
    return x


def volumes(x, w, nn):
    for _ in range(3):
        x = nn.relu(nn.conv3d(x, w, padding=1))
    return x


def our_roll(x, shift, axis):
    return sg.roll(x, shift, axis=axis)


def grid():
    return [normal(*sized((2048, 2048), (32, 32)))]


def long_vector():
    return [normal(sized(10**7, 10**4))]


def histogram(bins):
    def arguments():
        (weights,) = long_vector()
        return np.random.default_rng(0).integers(bins, size=len(weights), dtype=np.int32), weights

    return Work(
        arguments,
        lambda at, weights: sg.scatter_add(sg.zeros(bins), at, weights),
        lambda at, weights: weights.new_zeros(bins).index_add_(0, at, weights),
    )


def embedding_gradient(rows, tokens, width):
    def arguments():
        count = sized(tokens, 2048)
        return np.random.default_rng(0).integers(rows, size=count, dtype=np.int32), normal(count, sized(width, 8))

    return Work(
        arguments,
        lambda ids, g: sg.grad(lambda table: (table[ids] * g).sum())(sg.zeros((rows, g.shape[1]))),
        lambda ids, g: torch.ops.aten.embedding_dense_backward(g, ids, rows, -1, False),
    )


WORKS = {
    "ten stencil steps by roll, 2048²": Work(grid, rolled(our_roll), rolled(torch.roll)),
    "ten stencil steps by pad, 2048²": Work(
        grid,
        ten_times(lambda u: u + 0.1 * laplacian(sg.pad(u, 1))),
        ten_times(lambda u: u + 0.1 * laplacian(F.pad(u, (1, 1, 1, 1)))),
    ),
    "ten stencil steps by assignment, 2048²": Work(grid, ten_times(interior)),
    "forces between 8,192 bodies": Work(lambda: [normal(sized(8192, 96), 3), normal(sized(8192, 96)) ** 2], forces),
    "L1 distances, 4,096 by 4,096 by 64": Work(
        lambda: [normal(sized(4096, 48), 64, seed=seed) for seed in (0, 1)], lambda a, b: abs(a[:, None] - b).sum(-1)
    ),
    "shifted windows, 32 x 56² x 96": Work(
        lambda: [normal(*sized((32, 56, 56, 96), (1, 14, 14, 8)))],
        lambda x: windows(x, our_roll, sg.permute_dims),
        lambda x: windows(x, torch.roll, torch.permute),
    ),
    "channel shuffles, 32 x 116 x 28²": Work(
        lambda: [normal(sized(32, 1), 116, 28, 28), normal(58, 58, 1, 1) / 8],
        lambda x, w: shuffled(x, w, sg.nn, sg.concat, sg.permute_dims),
        lambda x, w: shuffled(x, w, F, torch.cat, torch.permute),
    ),
    "three 3-D convolutions, 2 x 32 x 16 x 56²": Work(
        lambda: [normal(2, 32, *sized((16, 56, 56), (3, 4, 4))), normal(32, 32, 3, 3, 3) / 30],
        lambda x, w: volumes(x, w, sg.nn),
        lambda x, w: volumes(x, w, F),
    ),
    "argmax of 10⁷": Work(long_vector, lambda x: x.argmax(), tolerance=0),
    "argmax of 128,256": Work(lambda: [normal(128_256)], lambda x: x.argmax(), tolerance=0),
    "cumulative sum of 10⁷": Work(long_vector, sg.cumulative_sum, lambda x: x.cumsum(0)),
    "histogram of 10⁷ in 256 bins": histogram(256),
    "histogram of 10⁷ in 100,000 bins": histogram(100_000),
    "embedding gradient, 4,096 of 8,192 x 384": embedding_gradient(8192, 4096, 384),
}


@functools.lru_cache(1)
def prepared(name):
    """The arguments, and PyTorch's result."""
    work = WORKS[name]
    arguments = work.arguments()
    torch.backends.cudnn.allow_tf32 = False
    tensors = [torch.tensor(x, device="cuda" if torch.cuda.is_available() else "cpu") for x in arguments]
    return arguments, (work.theirs or work.ours)(*tensors).cpu()


@pytest.mark.parametrize("contender", ["PyTorch CUDA", "webgpu", "vulkan"])
@pytest.mark.parametrize("name", WORKS)
def test_programs(bench, report, name, contender):
    work, (arguments, expected) = WORKS[name], prepared(name)
    settings = {"expected": expected, "tolerance": work.tolerance, "calls": sized(16, 1)}
    if contender == "PyTorch CUDA":
        torch_on_cuda(report, name, contender)
        run = functools.partial(work.theirs or work.ours, *(torch.tensor(x).cuda() for x in arguments))
        bench(name, contender, run, wait=torch.cuda.synchronize, **settings)
        return
    with using(contender):
        bench(name, contender, functools.partial(sg.jit(work.ours), *map(on_device, arguments)), **settings)
