"""Attention's gradient in two launches, on matrix hardware."""

from functools import partial
from pathlib import Path

from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.spec import ceil_div, round_up
from shadergrad.primitives.strided_attention import KEY_GRADIENT, QUERY_GRADIENT
from shadergrad.shaders.dispatch import LOOP_LIMIT, dispatch, gpu_kernel
from shadergrad.shaders.family import COOPERATIVE_MATRIX
from shadergrad.shaders.kernels.tuned.attention.problem import Problem, is_readable
from shadergrad.shaders.kernels.tuned.cooperative.attention import Tile, tile_for
from shadergrad.shaders.kernels.tuned.cooperative.hardware import (
    MOST_SUMS,
    OCTET_BYTES,
    PRIORITY,
    SPEED_UP,
    matrix_shape,
)


class GradientTile(Tile):
    """`queries` are the rows that a workgroup owns and `keys` those that pass, also where their roles are swapped."""

    def octets(self, name: str) -> int:
        """Each tensor is both a depth and a matrix's columns."""
        return round_up(self.width(name), max(self.shape.n, self.shape.k)) // 8

    def line(self, name: str) -> int:
        return self.octets(name) | 1

    @property
    def score_line(self) -> int:
        return self.keys // 4 + 1

    @property
    def shared_bytes(self) -> int:
        lines = self.line("k"), self.line("v")
        in_a_round = self.keys * (sum(lines) + 1) + 2 * self.queries * self.score_line
        return OCTET_BYTES * max(self.queries * max(lines), in_a_round)


def _tile(call: Call) -> GradientTile | None:
    if matrix_shape(call, 4) is None or not is_readable(call) or (forward := tile_for(call)) is None:
        return None
    tile, limits = GradientTile(*forward), call.target.limits
    has_registers = tile.shape.m * 8 * (tile.octets("k") + tile.octets("v")) <= MOST_SUMS * tile.subgroup_size
    return tile if has_registers and tile.fits(limits) and Problem.of(call).queries <= LOOP_LIMIT * tile.keys else None


def _launch(of_keys: bool, call: Call, *operands: Tensor) -> Tensor:
    problem, tile = Problem.of(call), _tile(call)
    assert tile is not None
    tiles = ceil_div(problem.keys if of_keys else problem.queries, tile.queries)
    return dispatch(
        call, Path(__file__).with_name("attention_gradient.wgsl"), problem.inputs(operands),
        {**problem.sizes(), "tiles": tiles}, name=f"attention_{'key' if of_keys else 'query'}_gradient_cooperative",
        unit="group", count=problem.batch * tiles, threads=tile.threads, trusted=True, shared_bytes=tile.shared_bytes,
        multiply_adds=problem.multiply_adds // SPEED_UP,
        TILE=tile, SHAPE=tile.shape, OF_KEYS=of_keys, OWNED="kv" if of_keys else "qg",
        PASSING="qg" if of_keys else "kv", IN_OCTETS=problem.has_whole_rows(8, "qkvg"), **problem.parameters(),
    )  # fmt: skip


for _primitive in (QUERY_GRADIENT, KEY_GRADIENT):
    gpu_kernel(
        _primitive, lambda call: _tile(call) is not None, priority=PRIORITY, fuses=False, features=[COOPERATIVE_MATRIX]
    )(partial(_launch, _primitive is KEY_GRADIENT))
