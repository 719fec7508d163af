"""Attention in one launch, on matrix hardware."""

from pathlib import Path
from typing import NamedTuple

from shadergrad.core.engine import apply
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.runtime.backend import Limits, MatrixShape
from shadergrad.core.sizes import per_size
from shadergrad.core.spec import ceil_div, round_up, spec_of
from shadergrad.primitives.attention import ATTENTION
from shadergrad.primitives.movement import SLICE, Slice
from shadergrad.shaders.dispatch import LOOP_LIMIT, dispatch, finish_with, form_in, gpu_kernel
from shadergrad.shaders.family import COOPERATIVE_MATRIX
from shadergrad.shaders.kernels.tuned.attention.problem import Problem, attention_kernel, is_readable
from shadergrad.shaders.kernels.tuned.cooperative.hardware import (
    MOST_SUMS,
    OCTET_BYTES,
    PRIORITY,
    SPEED_UP,
    matrix_shape,
    padded,
)

_SUBGROUPS = 4
_WIDEST_HEAD = 256
_NARROW_HEAD = 64


class Tile(NamedTuple):
    """A workgroup's queries, and the keys of one round."""

    shape: MatrixShape
    subgroup_size: int
    keys: int
    key_width: int
    value_width: int

    @property
    def threads(self) -> int:
        return _SUBGROUPS * self.subgroup_size

    @property
    def queries(self) -> int:
        return _SUBGROUPS * self.shape.m

    @property
    def key_steps(self) -> int:
        return ceil_div(self.key_width, self.shape.k)

    @property
    def value_matrices(self) -> int:
        return ceil_div(self.value_width, self.shape.n)

    @property
    def key_octets(self) -> int:
        return self.key_steps * self.shape.k // 8

    @property
    def value_octets(self) -> int:
        return self.value_matrices * self.shape.n // 8

    def width(self, name: str) -> int:
        return self.key_width if name in ("q", "k") else self.value_width

    def octets(self, name: str) -> int:
        return self.key_octets if name in ("q", "k") else self.value_octets

    @property
    def key_line(self) -> int:
        return self.key_octets | 1

    @property
    def value_line(self) -> int:
        return self.value_octets | 1

    @property
    def score_line(self) -> int:
        return self.keys // 4 + 2

    @property
    def team_rows(self) -> range:
        """How far the rows of a team of threads lie from its first."""
        return range(0, self.shape.m, 8 * self.subgroup_size // self.keys)

    @property
    def team_distances(self) -> list[int]:
        """For the shuffles that bring a team's values together."""
        return [1 << bit for bit in range((self.keys // 8).bit_length() - 1)]

    @property
    def shared_bytes(self) -> int:
        in_a_round = self.keys * (self.key_line + self.value_line) + self.queries * self.score_line
        return OCTET_BYTES * max(self.queries * self.key_line, in_a_round)

    def fits(self, limits: Limits) -> bool:
        return (
            self.keys <= 8 * self.subgroup_size
            and self.threads <= limits.threads
            and self.shared_bytes <= limits.shared_bytes
            and self.shape.m * max(self.keys, 8 * self.value_octets) <= MOST_SUMS * self.subgroup_size
        )


def tile_for(call: Call, key_matrices: int = 2) -> Tile | None:
    """`key_matrices` is the width of a round's scores."""
    problem, limits, shape = Problem.of(call), call.target.limits, matrix_shape(call, 3)
    keys, key_width, value_width = problem.keys, problem.key_width, problem.value_width
    if shape is None or not 0 < key_width <= _WIDEST_HEAD or value_width > _WIDEST_HEAD:
        return None
    round_keys = max(key_matrices * shape.n, shape.k, 8 * limits.subgroup_size // shape.m)
    tile = Tile(shape, limits.subgroup_size, round_keys, int(key_width), int(value_width))
    return tile if tile.fits(limits) and keys <= LOOP_LIMIT * tile.keys else None


def _suits(call: Call) -> bool:
    return tile_for(call) is not None and is_readable(call)


@per_size
def _is_in_quads(column_stride: int, *steps: int) -> int:
    return int(column_stride == 1 and all(step % 4 == 0 for step in steps))


@attention_kernel(_suits, priority=PRIORITY, features=[COOPERATIVE_MATRIX])
def attention(call: Call, *operands: Tensor) -> Tensor:
    problem = Problem.of(call)
    # Longer rounds need fewer barriers. With wider heads they would leave room for too few groups.
    has_room = max(int(problem.key_width), int(problem.value_width)) <= _NARROW_HEAD
    tile = (has_room and tile_for(call, key_matrices=4)) or tile_for(call)
    assert tile is not None
    inputs = problem.inputs(operands)
    sizes = {**problem.sizes(), "tiles": ceil_div(problem.queries, tile.queries)}
    if mask := problem.views.get("mask"):
        sizes["mask_in_quads"] = _is_in_quads(mask.strides[3], mask.start, *mask.strides[:3])
    return dispatch(
        call, Path(__file__).with_name("attention.wgsl"), inputs, sizes, name="attention_cooperative",
        unit="group", count=problem.batch * sizes["tiles"], threads=tile.threads, trusted=True,
        shared_bytes=tile.shared_bytes, TILE=tile, SHAPE=tile.shape, **problem.parameters(),
        IN_OCTETS=problem.has_whole_rows(8), multiply_adds=problem.multiply_adds // SPEED_UP,
    )  # fmt: skip


def _needs_padding(call: Call) -> bool:
    if tile_for(call) is None or Problem.of(call).has_whole_rows(4):
        return False
    specs = (spec_of((*x.shape[:2], round_up(x.shape[2], 8)), x.dtype) for x in (*call.inputs[:3], call.output))
    return all(map(call.target.limits.holds, specs))


@gpu_kernel(ATTENTION, _needs_padding, priority=PRIORITY, features=[COOPERATIVE_MATRIX])
def with_padded_heads(call: Call, q: Tensor, k: Tensor, v: Tensor, *mask: Tensor) -> Tensor:
    result = apply(form_in(call, ATTENTION), call.attrs, *(padded(x, 2) for x in (q, k, v)), *mask)
    return finish_with(call, SLICE, Slice((0,) * 3, (1,) * 3, call.output.shape), result)
