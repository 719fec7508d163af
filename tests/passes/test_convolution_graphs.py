"""Scale folding, layout choice and fusion, on graphs of convolutions with captured weights, against eager NumPy."""

import numpy as np
import pytest

import shadergrad as sg
from shadergrad import nn
from tests.support import assert_close, assert_same, kernels_run, small_integers, using


def random_network(seed, layout):
    """Its scales broadcast along any axes, and some values in the middle are read twice or returned."""
    channel_axis = layout.index("C")

    def network(x):
        rng = np.random.default_rng(seed)

        def constant(*shape):
            return sg.asarray(small_integers(rng, shape))

        def scale(y):
            shape = [
                n if rng.random() < (0.8 if axis == channel_axis else 0.2) else 1 for axis, n in enumerate(y.shape)
            ]
            return abs(constant(*shape[rng.integers(2) :])) + 1

        def convolve(y):
            channels = y.shape[channel_axis]
            if rng.random() < 0.3:
                return nn.conv_transpose2d(y, constant(channels, 2, 2, 2), groups=channels, layout=layout)
            return nn.conv2d(y, constant(3, channels, 3, 3), constant(3), padding=1, layout=layout)

        steps = [
            lambda y: y * scale(y) + scale(y),
            lambda y: (y - scale(y)) / scale(y),
            lambda y: scale(y) - y,
            lambda y: nn.relu(y) + y * 2,
            lambda y: y - y.max((1, 3), keepdims=True),
            lambda y: sg.concat([y, y[:, ::-1]], axis=int(rng.integers(4))),
            lambda y: sg.pad(y, rng.integers(0, 2, (4, 2))),
            lambda y: y.transpose(0, 3, 1, 2),
            lambda y: nn.max_pool2d(y, 2, stride=1, layout=layout, padding="same"),
        ]
        values = [x]
        for _ in range(2):
            values.append(convolve(values[-1]))
            for index in rng.integers(len(steps), size=2):
                values.append(steps[index](values[-1]))
        return [y for y in values[1:-1] if rng.random() < 0.2] + values[-1:]

    return network


@pytest.mark.costly
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_passes_keep_every_output(backend, layout):
    x = small_integers(np.random.default_rng(0), (2, 3, 3, 3))
    for seed in range(40 if backend == "cpu" else 4):
        network = random_network(seed, layout)
        with using("cpu"):
            expected = network(sg.asarray(x))
        for actual, wanted in zip(sg.jit(network)(x), expected, strict=True):
            assert_close(actual, wanted)


@pytest.mark.gpu
def test_nothing_is_copied_between_3d_convolutions(gpu_backend):
    rng = np.random.default_rng(0)
    x, first, second = (small_integers(rng, shape) for shape in [(2, 8, 7, 4, 5), (8, 4, 3, 2, 3), (4, 8, 2, 3, 2)])

    def network(x):
        y = nn.relu(nn.conv3d(x, first, padding=((2, 1), 1, 0), stride=(2, 1, 1), groups=2) - 1)
        return nn.conv3d(y, second, second[:, 0, 0, 0, 0], padding=1, dilation=(2, 1, 1))

    with using("cpu"):
        expected = network(x)
    jitted = sg.jit(network)
    jitted(x)
    result, names = kernels_run(jitted, x)
    assert_same(result, expected)
    assert [name for name in names if name != "sum_parts"][1:-1] == ["conv3d_tiled"] * 2
