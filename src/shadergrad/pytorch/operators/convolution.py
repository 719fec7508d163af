"""Convolutions, and their gradients."""

from collections.abc import Sequence
from typing import Any

import shadergrad as sg
from shadergrad import Tensor, nn
from shadergrad.core.spec import Shape
from shadergrad.pytorch.operators.common import gradients, per_axis
from shadergrad.pytorch.table import operator


@operator("convolution")
def convolution(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: Shape, padding: Shape, dilation: Shape, transposed: bool,
    output_padding: Shape, groups: int,
) -> Tensor:  # fmt: skip
    rank = weight.ndim - 2
    settings = {"stride": stride, "padding": padding, "dilation": dilation}
    settings |= {"output_padding": output_padding} if transposed else {}
    function = getattr(nn, f"conv_transpose{rank}d" if transposed else f"conv{rank}d")
    result: Tensor = function(
        x, weight, bias, groups=groups, **{name: per_axis(v, rank) for name, v in settings.items()}
    )
    return result


@operator("convolution_backward")
def convolution_backward(g: Tensor, x: Tensor, weight: Tensor, bias_sizes: Any, *settings: Any) -> Sequence[Any]:
    *settings_of_forward, _ = settings
    dx, d_weight = gradients(lambda x, weight: convolution(x, weight, None, *settings_of_forward), g, x, weight)
    return dx, d_weight, lambda: sg.sum(g, axis=(0, *range(2, g.ndim)))
