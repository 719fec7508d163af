"""Neural network functions and layers. Arguments mean what they mean in `torch.nn.functional`."""

from shadergrad.nn.activations import (
    elu,
    gelu,
    hardsigmoid,
    hardswish,
    leaky_relu,
    log_sigmoid,
    log_softmax,
    mish,
    prelu,
    relu,
    relu6,
    sigmoid,
    silu,
    softmax,
    softplus,
)
from shadergrad.nn.attention import scaled_dot_product_attention
from shadergrad.nn.convolution import conv2d, conv2d_backprop_input, conv_transpose2d, depthwise_conv2d
from shadergrad.nn.convolution_ranks import conv1d, conv3d, conv_transpose1d, conv_transpose3d
from shadergrad.nn.dense import dropout, embedding, linear
from shadergrad.nn.detection import non_max_suppression
from shadergrad.nn.normalization import batch_norm, group_norm, layer_norm, rms_norm
from shadergrad.nn.pooling import (
    adaptive_avg_pool2d,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    max_pool1d,
    max_pool2d,
    max_pool3d,
)
from shadergrad.nn.resize import resize

__all__ = [
    "adaptive_avg_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_norm",
    "conv1d",
    "conv2d",
    "conv2d_backprop_input",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "depthwise_conv2d",
    "dropout",
    "elu",
    "embedding",
    "gelu",
    "group_norm",
    "hardsigmoid",
    "hardswish",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_sigmoid",
    "log_softmax",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "mish",
    "non_max_suppression",
    "prelu",
    "relu",
    "relu6",
    "resize",
    "rms_norm",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
]
