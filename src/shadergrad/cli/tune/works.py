"""For each knob, work whose time it decides. Each is about the smallest that reaches its knob."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import shadergrad as sg
from shadergrad.core.runtime.backend import Limits


class Work(NamedTuple):
    function: Callable[..., sg.Tensor]
    shapes: tuple[tuple[int, ...], ...]
    dtype: Any = sg.float32
    packs_last: bool = False

    def arguments(self) -> list[Any]:
        """On the current device."""
        rng = np.random.default_rng(0)
        arrays = [rng.standard_normal(shape, np.float32).astype(self.dtype) for shape in self.shapes]
        tensors: list[Any] = [sg.asarray(array) for array in arrays]
        if self.packs_last:
            tensors[-1] = sg.nn.quantize(arrays[-1])
        return [x.to_device(x.device) for x in tensors]


def _product(rows: int, columns: int, depth: int, dtype: Any = sg.float32) -> Work:
    return Work(sg.matmul, ((rows, depth), (depth, columns)), dtype)


def _depthwise(layout: str, *shape: int) -> Work:
    channels = shape[layout.index("C")]
    return Work(partial(sg.nn.depthwise_conv2d, padding=1, layout=layout), (shape, (channels, 1, 3, 3)))


# The most valuable come first, in case a slow device runs out of time.
_FOR_ANY_DEVICE = {
    "small products": _product(512, 512, 384),
    "square products": _product(2048, 1280, 384),
    "huge products": _product(2560, 2560, 384),
    "parts of deep products": _product(256, 512, 3072),
    "threads for one row": Work(sg.nn.linear, ((1, 2048), (4096, 2048)), sg.float16, packs_last=True),
    "deep products": _product(256, 256, 768),
    "wide products": _product(96, 8192, 768),
    "narrow products": _product(1 << 16, 32, 128),
    "giant products": _product(3072, 3840, 1024),
    "rows of attention": Work(sg.nn.scaled_dot_product_attention, ((2, 16, 512, 64),) * 3),
    "pixels of NHWC depthwise": _depthwise("NHWC", 4, 56, 56, 144),
    "patch of NCHW depthwise": _depthwise("NCHW", 4, 64, 96, 96),
}
_WITH_MATRICES = {
    "huge half products": _product(2048, 2048, 1024, sg.float16),
    "large half products": _product(4096, 1536, 384, sg.float16),
    "square half products": _product(8192, 256, 64, sg.float16),
    "square and deep half products": _product(1024, 1024, 1024, sg.float16),
    "medium half products": _product(512, 512, 512, sg.float16),
    "narrow half products": _product(1 << 16, 32, 64, sg.float16),
    "deep half products": _product(128, 384, 1536, sg.float16),
    "small half products": _product(256, 384, 128, sg.float16),
}


def works_for(limits: Limits) -> dict[str, Work]:
    has_matrices = any(shape.operands == "float16" for shape in limits.matrix_shapes)
    return _FOR_ANY_DEVICE | (_WITH_MATRICES if has_matrices else {})
