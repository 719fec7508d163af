"""CPU forwarding on and off, and the size at which it stops paying."""

import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import shadergrad as sg
from benchmarks.measuring import normal, sized
from tests.support import using

BOXES_A_LEVEL = [384, 96, 24, 6]


def decode(xp, offsets, scores, anchors):
    """An SSD's post-processing: for each level, turn offsets into corners and zero the weak and the empty boxes."""
    levels = []
    for offset, score, anchor in zip(offsets, scores, anchors, strict=True):
        y, x = (offset[:, k : k + 1] * 0.1 * anchor[:, k + 2 : k + 3] + anchor[:, k : k + 1] for k in (0, 1))
        height, width = (xp.exp(offset[:, k : k + 1] * 0.2) * anchor[:, k : k + 1] * 0.5 for k in (2, 3))
        corners = xp.concat([y - height, x - width, y + height, x + width], axis=1)
        for label in range(1, score.shape[1]):
            keep = (score[:, label : label + 1] > score[:, :1]) & (height > 0.01) & (width > 0.01)
            levels.append(xp.concat([corners, score[:, label : label + 1]], axis=1) * keep)
    return xp.concat(levels, axis=0)


def anchors():
    return [np.abs(normal(count, 4, seed=2)) for count in BOXES_A_LEVEL]


@pytest.fixture(params=["forwarded", "not forwarded"])
def forwarding(request):
    return request.param


@pytest.mark.parametrize("backend", ["webgpu", "vulkan", "opengl-compute", "opengl-fragment"])
def test_post_processing(bench, forwarding, backend):
    arrays = [[normal(n, 4) for n in BOXES_A_LEVEL], [normal(n, 5, seed=1) for n in BOXES_A_LEVEL], anchors()]
    with using(backend, cpu_forward=forwarding == "forwarded"):
        fixed = [sg.asarray(level) for level in arrays[2]]

        def run():
            offsets, scores = ([sg.asarray(level) for level in levels] for levels in arrays[:2])
            return decode(sg, offsets, scores, fixed).numpy()

        bench(f"SSD post-processing, {backend}", forwarding, run, expected=decode(np, *arrays))


def ssdlite(nn, x, weights):
    """Depthwise-separable blocks that each halve the image. The last four feed a head with six boxes a pixel."""
    heads = []
    for depthwise, pointwise, head in weights:
        x = nn.relu(nn.conv2d(x, depthwise, stride=2, padding=1, groups=len(depthwise)))
        x = nn.relu(nn.conv2d(x, pointwise))
        heads.append(nn.conv2d(x, head).reshape(9, -1).mT)
    return heads[-4:]


@pytest.mark.parametrize("read_first", [True, False], ids=["heads read back first", "heads left on the device"])
def test_behind_a_network(bench, read_first):
    widths = [3, *sized([32, 64, 128, 256, 512, 256, 256, 128], [4] * 8)]
    weights = [
        (normal(old, 1, 3, 3) / 2, normal(new, old, 1, 1) * (2 / old) ** 0.5, normal(54, new, 1, 1) / new**0.5)
        for old, new in itertools.pairwise(widths)
    ]
    image = normal(1, 3, 256, 256)

    def post_process(xp, heads, fixed):
        return decode(xp, [head[:, :4] for head in heads], [head[:, 4:] for head in heads], fixed)

    heads = ssdlite(F, torch.tensor(image), [tuple(map(torch.tensor, block)) for block in weights])
    expected = post_process(np, [head.numpy() for head in heads], anchors())
    with using("webgpu"):
        network = sg.jit(lambda x: ssdlite(sg.nn, x, weights))

        def runner(forwards):
            fixed = [sg.asarray(level) for level in anchors()]

            @sg.options(cpu_forward=forwards)
            def run():
                heads = [sg.asarray(head.numpy()) if read_first else head for head in network(image)]
                return post_process(sg, heads, fixed).numpy()

            return run

        heads_are = "read back first" if read_first else "left on the device"
        runs = {"forwarded": runner(True), "not forwarded": runner(False)}
        bench.in_turns(f"SSDLite-style network and post-processing, heads {heads_are}", runs, expected=expected)


@pytest.mark.parametrize("elements", [1 << 12, 1 << 14, 1 << 16, 1 << 17, 1 << 18, 1 << 20])
def test_crossover(bench, forwarding, elements):
    """A chain of elementwise operations, from the host to the host."""

    def chain(xp, x):
        return xp.exp(xp.maximum(x * 0.5 + 1, 0) * -2) * x - xp.abs(x)

    x = normal(elements)
    with using("webgpu", cpu_forward=forwarding == "forwarded", cpu_forward_limit=elements + 1):
        bench(
            f"crossover, {elements} elements",
            forwarding,
            lambda: chain(sg, sg.asarray(x)).numpy(),
            expected=chain(np, x),
        )
