"""Neural network functions and layers. Arguments mean what they mean in `torch.nn.functional`."""

from shadergrad.core.pickling import publish as _publish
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
from shadergrad.nn.attention import cached_attention, scaled_dot_product_attention
from shadergrad.nn.convolution import conv2d, conv2d_backprop_input, conv_transpose2d, depthwise_conv2d
from shadergrad.nn.convolution_ranks import conv1d, conv3d, conv_transpose1d, conv_transpose3d
from shadergrad.nn.dense import dropout, embedding, linear
from shadergrad.nn.detection import non_max_suppression
from shadergrad.nn.layers import (
    BatchNorm,
    Conv1d,
    Conv2d,
    Conv3d,
    ConvTranspose2d,
    Dropout,
    Embedding,
    GroupNorm,
    LayerNorm,
    Linear,
    RMSNorm,
)
from shadergrad.nn.losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    huber_loss,
    kl_div,
    l1_loss,
    mse_loss,
    nll_loss,
    one_hot,
    smooth_l1_loss,
)
from shadergrad.nn.module import Module, Sequential
from shadergrad.nn.multihead import MultiheadAttention
from shadergrad.nn.normalization import batch_norm, group_norm, layer_norm, rms_norm
from shadergrad.nn.packed import PackedWeight, quantize
from shadergrad.nn.pooling import (
    adaptive_avg_pool2d,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    max_pool1d,
    max_pool2d,
    max_pool3d,
)
from shadergrad.nn.recurrent import GRU, LSTM
from shadergrad.nn.resize import resize
from shadergrad.nn.rotary import rotary_embedding
from shadergrad.nn.sampling import grid_sample

__all__ = [
    "GRU",
    "LSTM",
    "BatchNorm",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose2d",
    "Dropout",
    "Embedding",
    "GroupNorm",
    "LayerNorm",
    "Linear",
    "Module",
    "MultiheadAttention",
    "PackedWeight",
    "RMSNorm",
    "Sequential",
    "adaptive_avg_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_norm",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cached_attention",
    "conv1d",
    "conv2d",
    "conv2d_backprop_input",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "cross_entropy",
    "depthwise_conv2d",
    "dropout",
    "elu",
    "embedding",
    "gelu",
    "grid_sample",
    "group_norm",
    "hardsigmoid",
    "hardswish",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_sigmoid",
    "log_softmax",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "mish",
    "mse_loss",
    "nll_loss",
    "non_max_suppression",
    "one_hot",
    "prelu",
    "quantize",
    "relu",
    "relu6",
    "resize",
    "rms_norm",
    "rotary_embedding",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "smooth_l1_loss",
    "softmax",
    "softplus",
]
_publish(__name__, __all__)
