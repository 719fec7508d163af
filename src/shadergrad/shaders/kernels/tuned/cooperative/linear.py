"""Many rows times weights that lie as (out, in), packed or not, on matrix hardware."""

import math
from pathlib import Path
from typing import Any

from shadergrad.core.dtypes import encode, float32, is_half, working_dtype
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.spec import ceil_div, spec_of
from shadergrad.primitives.linear import LINEAR, Linear
from shadergrad.primitives.packing import CHUNK, Packing
from shadergrad.primitives.projections import PROJECTIONS, RESIDUAL_NORM, Projections
from shadergrad.shaders.dispatch import dispatch_planes, gpu_kernel, group_size, has_bindings
from shadergrad.shaders.family import COOPERATIVE_MATRIX
from shadergrad.shaders.kernels.generic.packed import packing_sizes
from shadergrad.shaders.kernels.tuned import gemm
from shadergrad.shaders.kernels.tuned.cooperative import tiles
from shadergrad.shaders.kernels.tuned.cooperative.hardware import PRIORITY, matrix_shape
from shadergrad.shaders.kernels.tuned.cooperative.products import multiply_by_plan
from shadergrad.shaders.kernels.tuned.linear import linear_product, reads_in_runs, weight_settings
from shadergrad.shaders.kernels.tuned.reductions import power_of_two_above
from shadergrad.shaders.types import constant_uniforms

_MOST_KEPT = 8  # quads of a row, by one thread


def _longest_run(packing: Packing | None) -> int:
    return math.gcd(CHUNK, packing.columns, packing.format.group_size) if packing else 8


def _tiles(*linears: Call) -> tuple[tiles.Tile, ...]:
    """For a launch that computes all of these. None if one of them doesn't suit."""
    for call in linears:
        product, shape = linear_product(call), matrix_shape(call, operands=1 if call.attrs.packing else 2)
        if not shape or call.attrs.is_backward or gemm.is_thin(product) or product.depth % 8:
            return ()
        if not reads_in_runs(call, 8):
            return ()
    run = min(_longest_run(call.attrs.packing) for call in linears)
    return tiles.tiles_of(shape, call.target.limits, run, sides=len(linears))


@gpu_kernel(LINEAR, lambda call: bool(_tiles(call)), priority=PRIORITY, features=[COOPERATIVE_MATRIX])
def linear(call: Call, x: Tensor, weights: Tensor) -> Tensor:
    product, (sizes, settings) = linear_product(call), weight_settings(call)
    whole_wave = product._replace(columns=product.columns + call.attrs.columns_beside)
    plan = tiles.choose(whole_wave, _tiles(call), call.target.limits.tuning)
    return multiply_by_plan(call, "linear", product, plan, {"a": x, "b": weights}, sizes, in_octets=True, **settings)


def _each_alone(call: Call) -> list[Call]:
    x, *weights = call.inputs
    return [
        call._replace(attrs=Linear(part.packing, call.attrs.dtype), inputs=(x, own))
        for part, own in zip(call.attrs.parts, weights, strict=True)
    ]


def _pair_tile(call: Call) -> tiles.Tile | None:
    """Only whole sums can meet in the epilogue, so two products that need their depth split stay apart."""
    attrs: Projections = call.attrs
    if attrs.partner is None or attrs.input_names != ["x", "w0", "w1"] or call.output.shape[1] % 4:
        return None
    if not (choices := _tiles(*_each_alone(call))):
        return None
    product = linear_product(call)
    tile, parts = tiles.choose(product, choices, call.target.limits.tuning)
    return tile if gemm.split(call, product, tile, parts)[0] == 1 else None


@gpu_kernel(PROJECTIONS, lambda call: bool(_pair_tile(call)), priority=PRIORITY, features=[COOPERATIVE_MATRIX])
def pair(call: Call, x: Tensor, first: Tensor, second: Tensor) -> Tensor:
    (head, partner), tile = _each_alone(call), _pair_tile(call)
    assert tile is not None
    (sizes, settings), packing = weight_settings(head), partner.attrs.packing
    settings["WEIGHTS"] += (("c", packing and packing.format),)
    return multiply_by_plan(
        call, "linear", linear_product(call), (tile, 1), {"a": x, "b": first, "c": second},
        sizes | packing_sizes("c", packing), in_octets=True, partner=call.attrs.partner, **settings,
    )  # fmt: skip


def _product_of(call: Call) -> Call:
    return call._replace(attrs=call.attrs.linear, inputs=call.inputs[:2], output=call.inputs[2])


def _split_plan(call: Call) -> tuple[tiles.Tile, int] | None:
    """For a residual norm, whose rows must fit in a workgroup's registers."""
    own, (residual, *gains) = _product_of(call), call.inputs[2:]
    columns, choices = residual.shape[1], _tiles(own)
    if not choices or columns % 4 or columns > 4 * _MOST_KEPT * group_size(call) or not is_half(residual.dtype):
        return None
    tile, parts = tiles.choose(linear_product(own), choices, call.target.limits.tuning)
    count, _ = gemm.split(own, linear_product(own), tile, parts)
    tensors = (spec_of((count * residual.size,), float32), *gains, *[residual] * 3)
    are_floats = all(working_dtype(spec.dtype) == float32 for spec in gains)
    return (tile, parts) if count > 1 and are_floats and has_bindings(call, *tensors) else None


@gpu_kernel(
    RESIDUAL_NORM, lambda call: bool(_split_plan(call)), priority=PRIORITY, fuses=False, features=[COOPERATIVE_MATRIX]
)
def residual_norm(call: Call, x: Tensor, weights: Tensor, residual: Tensor, *gains: Tensor) -> Any:
    own, plan, (rows, columns), threads = _product_of(call), _split_plan(call), residual.shape, group_size(call)
    assert plan is not None
    sizes, settings = weight_settings(own)
    parts = multiply_by_plan(
        own, "linear", linear_product(own), plan, {"a": x, "b": weights}, sizes, in_octets=True, adds_parts=False,
        **settings,
    )  # fmt: skip
    sizes = {"parts": parts.size // residual.size, "part_quads": residual.size // 4, "row_quads": columns // 4}
    sizes |= constant_uniforms("epsilon", encode(call.attrs.epsilon, float32), float32)
    inputs = dict(zip(("parts", "residual", "gains"), (parts, residual, *gains), strict=False))
    return dispatch_planes(
        own, Path(__file__).with_name("residual_norm.wgsl"), inputs, sizes, output=own.output, planes=2, unit="group",
        count=rows, threads=threads, shared_bytes=8 * threads, trusted=True,
        KEPT=power_of_two_above(ceil_div(columns, 4 * threads)), GAINS=bool(gains),
    )  # fmt: skip
