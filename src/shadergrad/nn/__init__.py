"""Neural network functions. Arguments mean what they mean in `torch.nn.functional`."""

from shadergrad.nn.activations import gelu, relu, sigmoid, softmax
from shadergrad.nn.convolution import conv2d, conv2d_backprop_input, conv_transpose2d, depthwise_conv2d
from shadergrad.nn.normalization import batch_norm
from shadergrad.nn.pooling import avg_pool2d, max_pool2d
from shadergrad.nn.resize import resize

__all__ = [
    "avg_pool2d",
    "batch_norm",
    "conv2d",
    "conv2d_backprop_input",
    "conv_transpose2d",
    "depthwise_conv2d",
    "gelu",
    "max_pool2d",
    "relu",
    "resize",
    "sigmoid",
    "softmax",
]
