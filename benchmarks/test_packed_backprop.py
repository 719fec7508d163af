"""OpenGL's packed backprop-input kernel against the one-value kernel, which also skips dead taps."""

import pytest
import torch
import torch.nn.functional as F

import shadergrad as sg
from benchmarks.measuring import kernel_ms, normal, on_device, sized
from shadergrad.core.planning.kernels import Family, registry
from shadergrad.shaders.family import FAMILY
from tests.support import kernels_run, using

# dy's batch and size, its channels, the result's channels, the filter's size, and the stride.
LAYERS = {
    "8x6x256 to 16x12x256": (1, (8, 6), 256, 256, 4, 2),
    "8x6x256 to 16x12x256, batch 32": (32, (8, 6), 256, 256, 4, 2),
    "stride 1, 16x12x256": (1, (16, 12), 256, 256, 3, 1),
    "3 channels, 128x96x32 to 256x192x3": (1, (128, 96), 32, 3, 4, 2),
}


@pytest.fixture(params=["packed", "one-value"])
def kernel(request, monkeypatch):
    """Takes away just this kernel. `fast_kernels=False` would slow everything around it too."""
    with using("opengl-fragment"):
        if request.param == "one-value":
            key = ("conv2d_backprop_input", Family(FAMILY))
            monkeypatch.setitem(registry.kernels, key, [entry for entry in registry.kernels[key] if not entry.tuned])
    return request.param


def check_kernel(kernel, run):
    assert ("conv2d_backprop_input_packed" in kernels_run(run)[1]) == (kernel == "packed")


@pytest.mark.parametrize("stage", ["fragment", "compute"])
@pytest.mark.parametrize("layer", LAYERS)
def test_layer(bench, report, kernel, layer, stage):
    batch, size, filters, channels, taps, stride = LAYERS[layer]
    filters = sized(filters, 8)
    dy, w = normal(batch, *size, filters), normal(filters, channels, taps, taps)
    expected = F.conv_transpose2d(torch.tensor(dy).permute(0, 3, 1, 2), torch.tensor(w), stride=stride, padding=1)
    with using(f"opengl-{stage}"):
        dy, w = on_device(dy), sg.asarray(w)
        layer_of = sg.jit(lambda dy: sg.nn.conv_transpose2d(dy, w, stride=stride, padding=1, layout="NHWC"))
        check_kernel(kernel, lambda: layer_of(dy))
        work = f"backprop-input, {stage}, {layer}"
        bench(work, kernel, lambda: layer_of(dy), expected=expected.permute(0, 2, 3, 1), calls=sized(8, 1))
        report(f"kernels alone: {work}", kernel, kernel_ms(lambda: layer_of(dy), sized(8, 1)), "ms")


def decoder(nn, x, weights, **layout):
    """Five doublings from 8x6 features to a 256x192 depth map."""
    for up, bias, mix in weights:
        x = nn.relu(nn.conv_transpose2d(x, up, bias, stride=2, padding=1, **layout))
        x = nn.conv2d(x, mix, **layout)
    return nn.sigmoid(x)


@pytest.mark.parametrize("stage", ["fragment", "compute"])
def test_decoder(bench, kernel, stage):
    widths = sized([256, 256, 128, 64, 32, 16], [8] * 6)
    weights = [
        (normal(wide, narrow, 4, 4) / (2 * wide) ** 0.5, normal(narrow), normal(out, narrow, 1, 1) / narrow**0.5)
        for wide, narrow, out in zip(widths, widths[1:], [*widths[1:-1], 1], strict=False)
    ]
    x = normal(1, 8, 6, widths[0])
    expected = decoder(F, torch.tensor(x).permute(0, 3, 1, 2), [tuple(map(torch.tensor, layer)) for layer in weights])
    with using(f"opengl-{stage}"):
        decode = sg.jit(lambda x: decoder(sg.nn, x, weights, layout="NHWC"))
        check_kernel(kernel, lambda: decode(x))
        bench(f"depth decoder, {stage}", kernel, lambda: decode(x).numpy(), expected=expected.permute(0, 2, 3, 1))
