"""Convolution and its two backprops. Each is bilinear, and the other two are its gradients.

The attributes are a `Window`. Filters are (out channels, in channels / groups, height, width) in both layouts.
"""

from typing import Any

from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Application, Batched, Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.spec import Spec, spec_of
from shadergrad.primitives.autocast import apply_product, with_widening
from shadergrad.primitives.rules import merged, more_rows, multilinear
from shadergrad.primitives.windows import Window, as_nchw, in_layout


def _conv_rule(window: Window, x: Spec, w: Spec) -> Spec:
    return spec_of(in_layout(window.layout, x.shape[0], w.shape[0], *window.output_size), x.dtype)


def _backprop_input_rule(window: Window, dy: Spec, w: Spec) -> Spec:
    return spec_of(in_layout(window.layout, dy.shape[0], w.shape[1] * window.groups, *window.input_size), dy.dtype)


def _backprop_filter_rule(window: Window, x: Spec, dy: Spec) -> Spec:
    channels, filters = as_nchw(x.shape, window.layout)[1], as_nchw(dy.shape, window.layout)[1]
    return spec_of((filters, channels // window.groups, *window.filter_size), x.dtype)


def _conv_gradient(g: Tensor, use: Application, index: int) -> Tensor:
    x, w = use.inputs
    return apply_product(BACKPROP_FILTER, use.attrs, x, g) if index else apply_product(BACKPROP_INPUT, use.attrs, g, w)


def _backprop_input_gradient(g: Tensor, use: Application, index: int) -> Tensor:
    dy, w = use.inputs
    return apply_product(BACKPROP_FILTER, use.attrs, g, dy) if index else apply_product(CONV, use.attrs, g, w)


def _backprop_filter_gradient(g: Tensor, use: Application, index: int) -> Tensor:
    x, dy = use.inputs
    return apply_product(CONV, use.attrs, x, g) if index else apply_product(BACKPROP_INPUT, use.attrs, dy, g)


def _as_groups(images: Tensor, window: Window) -> Tensor:
    """Mapped images, with each example's channels after the last one's."""
    size, (batch, channels, height, width) = images.shape[0], as_nchw(images.shape[1:], window.layout)
    moved = xp.moveaxis(images, 0, 1 if window.layout == "NCHW" else 3)
    return moved.reshape(in_layout(window.layout, batch, size * channels, height, width))


def _batch_of_images(use: Batched) -> Any:
    """Examples that share a filter are more images, and the others more groups."""
    if not use.is_mapped[1]:
        return more_rows(use)
    window, shape = use.attrs, use.outputs[0].shape
    grouped = window._replace(groups=window.groups * use.size)
    result = use.apply(grouped, _as_groups(use.mapped(0), window), merged(use.inputs[1]))
    axis = 1 if window.layout == "NCHW" else 3
    return xp.moveaxis(result.reshape(*shape[:axis], use.size, *shape[axis:]), axis, 0)


def _batch_of_filters(use: Batched) -> Any:
    window = use.attrs
    return use.apply(
        window._replace(groups=window.groups * use.size), *(_as_groups(x, window) for x in use.all_mapped())
    )


def _bilinear(name: str, rule: Any, gradient: Any, batch: Any) -> Primitive:
    return with_widening(Primitive(name, rule, gradient, tangent=multilinear, batch=batch))


CONV = _bilinear("conv2d", _conv_rule, _conv_gradient, _batch_of_images)
BACKPROP_INPUT = _bilinear("conv2d_backprop_input", _backprop_input_rule, _backprop_input_gradient, _batch_of_images)
BACKPROP_FILTER = _bilinear(
    "conv2d_backprop_filter", _backprop_filter_rule, _backprop_filter_gradient, _batch_of_filters
)


def _with_bias(attrs: tuple[Primitive, Window], x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    primitive, window = attrs
    return apply(primitive, window, x, w) + bias.reshape(in_layout(window.layout, 1, bias.size, 1, 1))


# Handing the engine both steps at once lets it fuse them outside `jit` too.
WITH_BIAS = Primitive("conv2d_with_bias", lambda attrs, x, w, _: attrs[0].rule(attrs[1], x, w), decompose=_with_bias)
