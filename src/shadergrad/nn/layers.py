"""Layers. Parameters have PyTorch's names, shapes and initial distributions, and are drawn from an explicit key."""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from shadergrad import random
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.spec import Shape, as_shape
from shadergrad.nn.arguments import as_integer, as_number
from shadergrad.nn.convolution import conv2d, conv_transpose2d
from shadergrad.nn.convolution_ranks import conv1d, conv3d
from shadergrad.nn.dense import dropout, embedding, linear
from shadergrad.nn.geometry import Ints, Padding, padding_pairs, per_axis
from shadergrad.nn.module import Module
from shadergrad.nn.normalization import batch_norm, group_norm, layer_norm, rms_norm
from shadergrad.ops.creation import arange, ones, zeros
from shadergrad.ops.elementwise import where


def _initial(key: Tensor, shape: Shape, biases: int | None) -> tuple[Tensor, Tensor | None]:
    bound = 1 / math.sqrt(math.prod(shape[1:]) or 1)
    weight = random.uniform(random.fold_in(key, 0), shape, minval=-bound, maxval=bound)
    return weight, None if biases is None else random.uniform(
        random.fold_in(key, 1), biases, minval=-bound, maxval=bound
    )


class Linear(Module):
    """`linear` with a learnt weight and bias."""

    def __init__(self, in_features: int, out_features: int, *, bias: bool = True, key: Tensor) -> None:
        shape = as_shape("Linear", (out_features, in_features))
        self.weight, self.bias = _initial(key, shape, out_features if bias else None)

    def __call__(self, x: Any) -> Tensor:
        return linear(x, self.weight, self.bias)


class _Convolution(Module):
    _rank: ClassVar[int] = 2
    _is_transposed: ClassVar[bool] = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        *,
        stride: Ints = 1,
        padding: Padding = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
        key: Tensor,
    ) -> None:
        name, rank = type(self).__name__, self._rank
        channels = as_shape(name, (in_channels, out_channels) if self._is_transposed else (out_channels, in_channels))
        if as_integer(name, "groups", groups) < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(f"{name}: {in_channels} and {out_channels} channels don't form {groups} equal groups")
        shape = (channels[0], channels[1] // groups, *per_axis(name, "kernel_size", kernel_size, rank))
        pairs = tuple(padding_pairs(name, padding, (0,) * rank))
        self.weight, self.bias = _initial(key, shape, out_channels if bias else None)
        self.stride: Sequence[int] = per_axis(name, "stride", stride, rank)
        self.padding: Padding = padding if isinstance(padding, str) else pairs
        self.dilation: Sequence[int] = per_axis(name, "dilation", dilation, rank)
        self.groups = int(groups)

    def _apply(self, function: Callable[..., Tensor], x: Any, **others: Any) -> Tensor:
        settings = {"stride": self.stride, "padding": self.padding, "dilation": self.dilation, "groups": self.groups}
        return function(x, self.weight, self.bias, **settings, **others)


class Conv1d(_Convolution):
    """A `conv1d` with learnt filters and bias."""

    _rank = 1

    def __call__(self, x: Any) -> Tensor:
        return self._apply(conv1d, x)


class Conv2d(_Convolution):
    """A `conv2d` with learnt filters and bias."""

    def __call__(self, x: Any) -> Tensor:
        return self._apply(conv2d, x)


class Conv3d(_Convolution):
    """A `conv3d` with learnt filters and bias."""

    _rank = 3

    def __call__(self, x: Any) -> Tensor:
        return self._apply(conv3d, x)


class ConvTranspose2d(_Convolution):
    """Takes `Conv2d`'s settings, and `output_padding`."""

    _is_transposed = True

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Ints, *, output_padding: Ints = 0, **settings: Any
    ) -> None:
        super().__init__(in_channels, out_channels, kernel_size, **settings)
        self.output_padding = per_axis("ConvTranspose2d", "output_padding", output_padding, least=0)

    def __call__(self, x: Any) -> Tensor:
        return self._apply(conv_transpose2d, x, output_padding=self.output_padding)


def _neutral(shape: Ints, affine: bool) -> tuple[Tensor | None, Tensor | None]:
    return (ones(shape), zeros(shape)) if affine else (None, None)


class BatchNorm(Module):
    """Batch norm over axis 1, for inputs of any rank. A call with `training=True` updates the running statistics."""

    buffers = ("running_mean", "running_var")

    def __init__(self, num_features: int, *, eps: float = 1e-5, momentum: float = 0.1, affine: bool = True) -> None:
        shape = as_shape("BatchNorm", num_features)
        self.weight, self.bias = _neutral(shape, affine)
        self.running_mean, self.running_var = zeros(shape), ones(shape)
        self.eps = as_number("BatchNorm", "eps", eps, 0)
        self.momentum = as_number("BatchNorm", "momentum", momentum, 0, 1)

    def __call__(self, x: Any, *, training: bool = False) -> Tensor:
        state = (self.running_mean, self.running_var, self.weight, self.bias)
        return batch_norm(x, *state, training=training, momentum=self.momentum, eps=self.eps)


class LayerNorm(Module):
    """`layer_norm` with a learnt weight and bias."""

    def __init__(self, normalized_shape: Ints, *, eps: float = 1e-5, affine: bool = True) -> None:
        self.normalized_shape = as_shape("LayerNorm", normalized_shape)
        self.weight, self.bias = _neutral(self.normalized_shape, affine)
        self.eps = as_number("LayerNorm", "eps", eps, 0)

    def __call__(self, x: Any) -> Tensor:
        return layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    """`rms_norm` with a learnt weight."""

    def __init__(self, normalized_shape: Ints, *, eps: float | None = None, elementwise_affine: bool = True) -> None:
        self.normalized_shape = as_shape("RMSNorm", normalized_shape)
        self.weight = ones(self.normalized_shape) if elementwise_affine else None
        self.eps = None if eps is None else as_number("RMSNorm", "eps", eps, 0)

    def __call__(self, x: Any) -> Tensor:
        return rms_norm(x, self.normalized_shape, self.weight, self.eps)


class GroupNorm(Module):
    """`group_norm` with a learnt weight and bias for each channel."""

    def __init__(self, num_groups: int, num_channels: int, *, eps: float = 1e-5, affine: bool = True) -> None:
        if as_integer("GroupNorm", "num_groups", num_groups) < 1 or num_channels % num_groups:
            raise ValueError(f"GroupNorm: {num_channels} channels don't form {num_groups} equal groups")
        self.weight, self.bias = _neutral(as_shape("GroupNorm", num_channels), affine)
        self.num_groups, self.eps = int(num_groups), as_number("GroupNorm", "eps", eps, 0)

    def __call__(self, x: Any) -> Tensor:
        return group_norm(x, self.num_groups, self.weight, self.bias, self.eps)


class Embedding(Module):
    """A learnt table for `embedding`."""

    def __init__(self, num_embeddings: int, embedding_dim: int, *, padding_idx: int | None = None, key: Tensor) -> None:
        self.weight = random.normal(key, as_shape("Embedding", (num_embeddings, embedding_dim)))
        self.padding_idx = None if padding_idx is None else as_integer("Embedding", "padding_idx", padding_idx)
        if padding_idx is not None:
            if not -num_embeddings <= padding_idx < num_embeddings:
                raise ValueError(f"Embedding: padding_idx {padding_idx} is out of range for {num_embeddings} rows")
            rows = arange(num_embeddings, device=self.weight.device)[:, None]
            self.weight = where(rows == padding_idx % num_embeddings, 0, self.weight)

    def __call__(self, indices: Any) -> Tensor:
        return embedding(indices, self.weight, self.padding_idx)


class Dropout(Module):
    """`dropout` as a layer."""

    def __init__(self, p: float = 0.5) -> None:
        self.p = as_number("Dropout", "p", p, 0, 1)

    def __call__(self, x: Any, *, training: bool = False, key: Tensor | None = None) -> Tensor:
        return dropout(x, self.p, training, key=key)
