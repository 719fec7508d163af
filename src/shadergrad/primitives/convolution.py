"""Convolution and its two backprops. Each is bilinear, and the other two are its gradients.

The attributes are a `Window`. Filters are (out channels, in channels / groups, height, width) in both layouts.
"""

from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Application, Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.spec import Spec, spec_of
from shadergrad.primitives.autocast import apply_product, with_widening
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


CONV = with_widening(Primitive("conv2d", _conv_rule, _conv_gradient))
BACKPROP_INPUT = with_widening(Primitive("conv2d_backprop_input", _backprop_input_rule, _backprop_input_gradient))
BACKPROP_FILTER = with_widening(Primitive("conv2d_backprop_filter", _backprop_filter_rule, _backprop_filter_gradient))


def _with_bias(attrs: tuple[Primitive, Window], x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    primitive, window = attrs
    return apply(primitive, window, x, w) + bias.reshape(in_layout(window.layout, 1, bias.size, 1, 1))


# Handing the engine both steps at once lets it fuse them outside `jit` too.
WITH_BIAS = Primitive("conv2d_with_bias", lambda attrs, x, w, _: attrs[0].rule(attrs[1], x, w), decompose=_with_bias)
