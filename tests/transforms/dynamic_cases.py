"""Functions of an (n, m) matrix that one trace must serve at every size from 3 up."""

import numpy as np

import shadergrad as sg
from shadergrad import nn

KEY = np.array([1, 2], np.uint32)
FILTER = np.linspace(-1, 1, 36, dtype=np.float32).reshape(4, 1, 3, 3)


def _image(x):
    return sg.stack([x, -x, x * x, x + 1])[None]


def _heads(x):
    return sg.stack([sg.sin(x.sum(1) * k) for k in range(8)], axis=1)[None]


def _labels(x):
    return sg.arange(x.shape[0]) % x.shape[1]


def _assigned(x, key, values):
    x = x.copy()
    x[key] = values
    return x


CASES = {
    "broadcast": lambda x: x * x[:1] + x[:, :1],
    "size as an operand": lambda x: (x * x.shape[0] + x.size) / x.shape[1] ** 0.5,
    "sizes as a tensor": lambda x: sg.asarray(x.shape) + sg.asarray(x.shape[0]) + sg.full(2, x.shape[1] / 2),
    "reshape": lambda x: x.reshape(-1).reshape(x.shape[::-1]).T[None, ..., None],
    "slices": lambda x: x[1:, ::-2] + x[:-1, -1:] + x[:5, :7].sum() + x[x.shape[0] // 2, -1],
    "assignment": lambda x: _assigned(x, (slice(1, None), x.shape[1] - 1), 3.0),
    "mask assignment": lambda x: _assigned(x, x > 0, 0.0),
    "index arrays": lambda x: x[sg.arange(x.shape[0]), _labels(x)],
    "take_along_axis": lambda x: sg.take_along_axis(x, sg.argsort(x), axis=1),
    "scatter_add": lambda x: sg.scatter_add(x, _labels(x), x @ x.T, axis=1),
    "concat": lambda x: sg.concat([x, x[:1], sg.zeros_like(x)]),
    "pad": lambda x: sg.pad(x, [(1, x.shape[1]), (0, -x.shape[1] % 4)]),
    "pad by reflection": lambda x: sg.pad(x, 1, "reflect"),
    "roll, flip and diff": lambda x: sg.diff(sg.flip(sg.roll(x, 1, axis=0))),
    "tile and repeat": lambda x: sg.repeat(sg.tile(x, (2, x.shape[0])), x.shape[1], axis=0),
    "arange": lambda x: sg.arange(x.shape[0], x.size, 2).sum() + sg.arange(0.5, x.shape[1]),
    "linspace": lambda x: sg.linspace(-1, 1, x.shape[1]) + x,
    "eye and tril": lambda x: sg.eye(*x.shape) + sg.tril(x, k=1),
    "meshgrid": lambda x: sg.add(*sg.meshgrid(x[0], x[:, 0])),
    "statistics": lambda x: x.mean() + x.var(0, ddof=1) + x.std(1).max() + sg.count_nonzero(x),
    "argmax and cumsum": lambda x: x.cumsum(0) + x.argmax(1)[:, None],
    "sort and topk": lambda x: sg.sort(x, axis=0)[0, :2] + sg.topk(x, 2).values[0],
    "searchsorted": lambda x: sg.searchsorted(sg.sort(x[0]), x),
    "products": lambda x: (x @ x.T) @ x + sg.vecdot(x, x)[:, None] + sg.tensordot(x, x, axes=2),
    "einsum": lambda x: sg.einsum("ij,kj->ki", x, x),
    "norms": lambda x: sg.linalg.vector_norm(x, axis=0) + sg.linalg.matrix_norm(x) + sg.linalg.trace(x),
    "outer and diagonal": lambda x: sg.linalg.diagonal(sg.linalg.outer(x[0], x[0])),
    "softmax": lambda x: nn.softmax(x) + nn.log_softmax(x, axis=0),
    "layer_norm": lambda x: nn.layer_norm(x, x.shape[1:], x[0], x[1]) + nn.rms_norm(x, x.shape[1:]),
    "group_norm": lambda x: nn.group_norm(_image(x), 2),
    "batch_norm": lambda x: nn.batch_norm(_image(x), None, None, training=True),
    "linear and embedding": lambda x: nn.linear(nn.embedding(_labels(x), x.T), x.T),
    "attention": lambda x: nn.scaled_dot_product_attention(*[_heads(x)] * 3, is_causal=True),
    "attention of any width": lambda x: nn.scaled_dot_product_attention(x, x, x),
    "cross_entropy": lambda x: nn.cross_entropy(x, _labels(x), label_smoothing=0.1) + nn.mse_loss(x, x * x),
    "conv2d": lambda x: nn.conv2d(_image(x), FILTER.reshape(1, 4, 3, 3), stride=2, padding="same"),
    "depthwise": lambda x: nn.depthwise_conv2d(_image(x), FILTER, padding=1),
    "conv_transpose2d": lambda x: nn.conv_transpose2d(_image(x), FILTER, stride=2, padding=1),
    "conv1d": lambda x: nn.conv1d(x[:, None], FILTER[..., 0], padding=2),
    "max_pool2d": lambda x: nn.max_pool2d(_image(x), 2, ceil_mode=True),
    "avg_pool2d": lambda x: nn.avg_pool2d(_image(x), 3, stride=1, padding=1, count_include_pad=False),
    "adaptive_avg_pool2d": lambda x: nn.adaptive_avg_pool2d(_image(x), (2, 3)),
    "resize": lambda x: nn.resize(nn.resize(_image(x), scale_factor=1.5), x.shape, mode="bicubic"),
    "dropout": lambda x: nn.dropout(x, 0.5, key=KEY),
    "random": lambda x: x + sg.random.normal(KEY, x.shape) + sg.random.categorical(KEY, x)[:, None],
}
