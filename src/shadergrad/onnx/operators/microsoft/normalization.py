"""Normalisations, with the sums and look-ups before them."""

from collections.abc import Callable

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.spec import as_axis
from shadergrad.onnx.operators.indexing import gather
from shadergrad.onnx.operators.microsoft.fused import with_channels_first
from shadergrad.onnx.operators.normalization import group_normalization, layer_normalization, rms_normalization
from shadergrad.onnx.quantized import dequantized
from shadergrad.onnx.registry import microsoft, operator
from shadergrad.onnx.values import Value, choice
from shadergrad.primitives.elementwise import widened


def _inverse_rms(x: Tensor, axis: int, epsilon: float) -> Tensor:
    squares = sg.mean(sg.square(widened(x)), axis=range(as_axis("axis", axis, x.ndim), x.ndim), keepdims=True)
    return (1 / sg.sqrt(squares + epsilon)).astype(sg.float32)


# ONNX Runtime writes this one into ONNX's own domain.
@operator("SimplifiedLayerNormalization", has_schema=False)
def simplified_layer_normalization(
    x: Tensor, scale: Tensor, *, outputs: int, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> tuple[Tensor, ...]:
    y = rms_normalization(x, scale, axis=axis, epsilon=epsilon)
    return (y,) if outputs < 2 else (y, _inverse_rms(x, axis, epsilon))


def _with_skip(x: Tensor, skip: Tensor, bias: Tensor | None) -> Tensor:
    total = widened(x) + skip if bias is None else widened(x) + bias + skip
    if total.shape != x.shape:
        raise ValueError("the skip and the bias must broadcast to the input")
    return total


@microsoft("SkipLayerNormalization")
def skip_layer_normalization(
    x: Tensor,
    skip: Tensor,
    scale: Tensor,
    shift: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    outputs: int,
    epsilon: float = 1e-12,
) -> tuple[Tensor, ...]:
    total = _with_skip(x, skip, bias)
    y, *statistics = layer_normalization(total, scale, shift, outputs=outputs, epsilon=epsilon)
    return y.astype(x.dtype), *statistics, total.astype(x.dtype)


@microsoft("SkipSimplifiedLayerNormalization")
def skip_simplified_layer_normalization(
    x: Tensor, skip: Tensor, scale: Tensor, bias: Tensor | None = None, *, epsilon: float = 1e-12
) -> tuple[Tensor, ...]:
    total = _with_skip(x, skip, bias)
    y = rms_normalization(total, scale, epsilon=epsilon).astype(x.dtype)
    return y, sg.zeros((*x.shape[:-1], 1)), _inverse_rms(total, -1, epsilon), total.astype(x.dtype)


@microsoft("GroupNorm")
def group_norm(
    x: Tensor,
    scale: Tensor,
    shift: Tensor,
    *,
    groups: int,
    activation: int,
    epsilon: float = 1e-5,
    channels_last: int = 1,
) -> Tensor:
    y = with_channels_first(
        lambda x: group_normalization(x, scale, shift, num_groups=groups, epsilon=epsilon), widened(x), channels_last
    )
    return (sg.nn.silu(y) if choice("activation", activation, 0, 1) else y).astype(x.dtype)


@microsoft("SkipGroupNorm", only={"channels_last": 1})
def skip_group_norm(
    x: Tensor,
    scale: Tensor,
    shift: Tensor,
    skip: Tensor,
    bias: Tensor | None = None,
    *,
    groups: int,
    activation: int,
    epsilon: float = 1e-5,
) -> tuple[Tensor, Tensor]:
    total = _with_skip(x, skip[:, None, None] if skip.ndim == 2 else skip, bias)
    y = group_norm(total, scale, shift, groups=groups, activation=activation, epsilon=epsilon)
    return y.astype(x.dtype), total.astype(x.dtype)


def _embedded(
    rows: Callable[[int, Tensor], Tensor], ids: Tensor, positions: Tensor | None, segments: Tensor | None
) -> Tensor:
    """The sum of the `rows` of tables 0, 1 and 2."""
    if ids.ndim != 2:
        raise ValueError("the ids must have two axes")
    total = rows(0, ids) + rows(1, sg.arange(ids.shape[1]) if positions is None else positions)
    return total if segments is None else total + rows(2, segments)


def _mask_lengths(mask: Tensor | None, ids: Tensor) -> Tensor:
    return sg.zeros(ids.shape[0], dtype=sg.int32) if mask is None else sg.sum(mask == 1, axis=1).astype(sg.int32)


def _check_positions(ids: Tensor, table: Value) -> None:
    if ids.shape[-1] > table.shape[0]:
        raise ValueError(f"the model has positions for {table.shape[0]} tokens, and is given {ids.shape[-1]}")


@microsoft("EmbedLayerNormalization", constants="words places kinds")
def embed_layer_normalization(
    ids: Tensor,
    segments: Tensor | None,
    words: Value,
    places: Value,
    kinds: Value | None,
    scale: Tensor,
    shift: Tensor,
    mask: Tensor | None = None,
    positions: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,  # says only whether the second output is used
) -> tuple[Tensor, ...]:
    if positions is None:
        _check_positions(ids, places)
    tables = (words, places, kinds)
    total = _embedded(lambda at, indices: widened(gather(tables[at], indices)), ids, positions, segments)
    (y,) = layer_normalization(total, scale, shift, outputs=1, epsilon=epsilon)
    return y.astype(scale.dtype), _mask_lengths(mask, ids), total.astype(scale.dtype)


@microsoft("QEmbedLayerNormalization")
def quantized_embed_layer_normalization(
    ids: Tensor,
    segments: Tensor | None,
    words: Tensor,
    places: Tensor,
    kinds: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    mask: Tensor | None,
    *steps_and_zeros: Tensor,
    epsilon: float = 1e-12,
) -> tuple[Tensor, Tensor]:
    """The last ten inputs are the scales, and then the zero points, of the five before the mask."""
    _check_positions(ids, places)

    def restored(at: int, codes: Tensor) -> Tensor:
        return dequantized(codes, steps_and_zeros[at], steps_and_zeros[5 + at])

    tables = (words, places, kinds)
    total = _embedded(lambda at, indices: restored(at, gather(tables[at], indices)), ids, None, segments)
    (y,) = layer_normalization(total, restored(3, scale), restored(4, shift), outputs=1, epsilon=epsilon)
    return y, _mask_lengths(mask, ids)
