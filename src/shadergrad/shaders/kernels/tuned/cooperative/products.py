"""Matmul, convolution and its backprops on matrix hardware. They use the tiled kernels' fetchers.

A pointwise or NCHW convolution arrives here after the tiled kernels have turned it into a matmul, or into NHWC.
"""

from collections.abc import Callable, Mapping
from typing import Any

from shadergrad.core.dtypes import float32
from shadergrad.core.graph.primitive import Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.sizes import greatest
from shadergrad.core.spec import ceil_div, round_up, spec_of
from shadergrad.primitives.convolution import BACKPROP_FILTER, BACKPROP_INPUT, CONV
from shadergrad.primitives.matmul import MATMUL
from shadergrad.primitives.movement import TRANSPOSE
from shadergrad.primitives.windows import Window
from shadergrad.shaders.dispatch import dispatch, finish_with, gpu_kernel
from shadergrad.shaders.family import COOPERATIVE_MATRIX
from shadergrad.shaders.kernels.generic.contractions import filter_sizes
from shadergrad.shaders.kernels.generic.packed import run_settings
from shadergrad.shaders.kernels.tuned import convolution, gemm
from shadergrad.shaders.kernels.tuned.cooperative import tiles
from shadergrad.shaders.kernels.tuned.cooperative.hardware import PRIORITY, SPEED_UP, matrix_shape, padded
from shadergrad.shaders.kernels.tuned.matmul import batch_strides, matmul_product


def _tiles(call: Call) -> tuple[tiles.Tile, ...]:
    shape = matrix_shape(call, operands=2)
    return tiles.tiles_of(shape, call.target.limits) if shape else ()


def _has_room(call: Call, product: gemm.Product, *padded_axes: int) -> bool:
    """For the parts, and for operands whose axes of these lengths are all padded."""
    largest = greatest(*(spec.size for spec in call.inputs))
    for length in padded_axes:
        largest = ceil_div(largest, length) * round_up(length, 8)
    return gemm.has_room(call, product) and call.target.limits.holds(spec_of((largest,), call.inputs[0].dtype))


def _kernel(primitive: Primitive, suits: Callable[[Call], bool]) -> Callable[..., Any]:
    return gpu_kernel(
        primitive, lambda call: bool(_tiles(call)) and suits(call), priority=PRIORITY, features=[COOPERATIVE_MATRIX]
    )


def multiply_by_plan(
    call: Call, name: str, product: gemm.Product, plan: tuple[tiles.Tile, int], inputs: Mapping[str, Tensor],
    sizes: Mapping[str, int], *, in_octets: bool, partner: int | None = None, adds_parts: bool = True,
    **settings: Any,
) -> Tensor:  # fmt: skip
    """As `gemm.multiply` does, with this tile and about so many parts."""
    tile, parts = plan
    parts, layout = gemm.split(call, product, tile, parts)
    row_quads = inputs["b"].shape[-1] // 4 if "b" in inputs and not tile.by_columns else layout["row_quads"]
    sizes = {**sizes, **layout, "result_quads": layout["row_quads"], "row_quads": row_quads}
    fetch, fetched = ("quad_pair", "vec4u") if in_octets else ("element", "vec2u")
    is_whole = parts == 1 and product.columns % 4 == 0
    result = dispatch(
        call, gemm.HERE / f"{name}_tiled.wgsl", inputs, sizes, name=f"{name}_cooperative",
        output=None if is_whole else spec_of((4 * parts * layout["part_quads"],), float32),
        unit="group", count=parts * product.tiles(tile), threads=tile.threads, trusted=True,
        multiply_adds=tile.sides * call.output.size * product.depth // SPEED_UP, own_operand=partner, PARTNER=partner,
        shared_bytes=tile.shared_bytes, TILE=tile, SHAPE=tile.shape, FETCH=fetch, FETCHED=fetched,
        COOPERATIVE=True, ZEROED_LATER=False, WHOLE_ROWS=True, WHOLE_QUADS=True, A_TRANSPOSED=False,
        HALF=tile.shape.operands, columns=product.columns, **run_settings(tile.run),
        **{"BY_COLUMNS": False, **settings},
    )  # fmt: skip
    return result if is_whole or not adds_parts else gemm.sum_parts(call, [result], layout, parts)


def _multiply(
    call: Call, name: str, product: gemm.Product, inputs: Mapping[str, Tensor], sizes: Mapping[str, int],
    a_run: int, b_run: int,
) -> Tensor:  # fmt: skip
    """Each operand's terms lie in runs of whole quads: a row, or a group's channels."""
    plan = tiles.choose(product, _tiles(call), call.target.limits.tuning)
    return multiply_by_plan(call, name, product, plan, inputs, sizes, in_octets=a_run % 8 == 0 and b_run % 8 == 0)


def _padded_groups(x: Tensor, axis: int, groups: int) -> Tensor:
    """With each group of an axis padded."""
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    return padded(x.reshape(*before, groups, -1, *after), axis + 1).reshape(*before, -1, *after)


def _suits_matmul(call: Call) -> bool:
    product = matmul_product(call)
    return not gemm.is_thin(product) and _has_room(call, product, product.depth, product.columns)


@_kernel(MATMUL, _suits_matmul)
def matmul(call: Call, a: Tensor, b: Tensor) -> Tensor:
    a, b = padded(a, 2), padded(b, 2)
    sizes = {"a_row_stride": a.shape[2], **batch_strides(a, b)}
    return _multiply(call, "matmul", matmul_product(call), {"a": a, "b": b}, sizes, a.shape[2], b.shape[2])


def _suits_filter(call: Call, product: gemm.Product, filter_shape: tuple[int, ...], *padded_axes: int) -> bool:
    filters, channels = filter_shape[:2]
    groups = call.attrs.groups
    is_depthwise = groups > 1 and channels == 1
    return not is_depthwise and _has_room(call, product, channels, filters // groups, *padded_axes)


def _is_windowed(call: Call) -> bool:
    return call.attrs.layout == "NHWC" and not call.attrs.is_pointwise


def _suits_conv(call: Call) -> bool:
    return _is_windowed(call) and _suits_filter(call, convolution.conv_product(call), call.inputs[1].shape)


@_kernel(CONV, _suits_conv)
def conv(call: Call, x: Tensor, w: Tensor) -> Tensor:
    window: Window = call.attrs
    x, w = _padded_groups(x, 3, window.groups), padded(w, 1)
    b = padded(w.reshape(window.groups, -1, w.shape[1], window.taps).transpose(0, 3, 2, 1), 3)
    product = convolution.conv_product(call)._replace(depth=window.taps * w.shape[1])
    return _multiply(call, "conv2d", product, {"image": x, "b": b}, filter_sizes(window, w.shape), *b.shape[2:])


def _suits_backprop_input(call: Call) -> bool:
    if not (_is_windowed(call) and convolution.has_small_stride(call)):
        return False
    return _suits_filter(call, convolution.backprop_input_product(call), call.inputs[1].shape)


@_kernel(BACKPROP_INPUT, _suits_backprop_input)
def backprop_input(call: Call, dy: Tensor, w: Tensor) -> Tensor:
    window: Window = call.attrs
    dy, w = _padded_groups(dy, 3, window.groups), _padded_groups(w, 0, window.groups)
    product = convolution.backprop_input_product(call._replace(inputs=(dy._value.spec, w._value.spec)))
    sizes = {**filter_sizes(window, w.shape), **convolution.live_tap_sizes(window), "groups": window.groups}
    b = padded(w.transpose(2, 3, 0, 1), 3)
    inputs = {"image": dy, "b": b}
    return _multiply(call, "conv2d_backprop_input", product, inputs, sizes, sizes["group_filters"], b.shape[3])


def _suits_backprop_filter(call: Call) -> bool:
    product = convolution.backprop_filter_product(call)
    return _suits_filter(call, product, call.output.shape, product.depth)


@_kernel(BACKPROP_FILTER, _suits_backprop_filter)
def backprop_filter(call: Call, x: Tensor, dy: Tensor) -> Tensor:
    window: Window = call.attrs
    x, by_filter = convolution.backprop_filter_factors(window, x, dy)
    filters, channels = call.output.shape[:2]
    a, image = padded(by_filter.reshape(filters, -1), 1), _padded_groups(x, 3, window.groups)
    shape = (filters, image.shape[3] // window.groups, *window.filter_size)
    padded_call = call._replace(output=spec_of(shape, call.output.dtype), epilogue=None, epilogue_inputs=())
    by_tap = _multiply(
        padded_call, "conv2d_backprop_filter", convolution.backprop_filter_product(padded_call),
        {"a": a, "image": image}, filter_sizes(window, shape) | {"a_row_stride": a.shape[1]}, a.shape[1], shape[1],
    )  # fmt: skip
    return finish_with(call, TRANSPOSE, (0, 2, 1), by_tap.reshape(filters, window.taps, -1)[..., :channels])
