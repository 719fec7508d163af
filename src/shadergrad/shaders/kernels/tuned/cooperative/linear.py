"""Many rows times weights that lie as (out, in), packed or not, on matrix hardware."""

import math

from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.primitives.linear import LINEAR, Linear
from shadergrad.primitives.packing import CHUNK, Packing
from shadergrad.primitives.projections import PROJECTIONS, Projections
from shadergrad.shaders.dispatch import gpu_kernel
from shadergrad.shaders.family import COOPERATIVE_MATRIX
from shadergrad.shaders.kernels.generic.packed import packing_sizes
from shadergrad.shaders.kernels.tuned import gemm
from shadergrad.shaders.kernels.tuned.cooperative import tiles
from shadergrad.shaders.kernels.tuned.cooperative.hardware import PRIORITY, matrix_shape
from shadergrad.shaders.kernels.tuned.cooperative.products import multiply_by_plan
from shadergrad.shaders.kernels.tuned.linear import linear_product, reads_in_runs, weight_settings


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
