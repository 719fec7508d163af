"""Attention in one launch and its gradient in two, through tiles in shared memory."""

import math
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.sizes import decided
from shadergrad.core.spec import ceil_div
from shadergrad.primitives.strided_attention import KEY_GRADIENT, QUERY_GRADIENT
from shadergrad.shaders.dispatch import dispatch, gpu_kernel, packed_half
from shadergrad.shaders.kernels.tuned.attention.problem import Problem, attention_kernel, is_readable
from shadergrad.shaders.tuning import Knob, numbers

_THREADS = 128
_PASSING = 32  # rows in a round
_WIDEST_HEAD = 128
_MOST_ITERATIONS = 60_000  # of all of a thread's loops
_ENOUGH_GROUPS = 256  # with fewer, a smaller tile is faster
_MOST_ROWS = Knob("rows of attention", numbers(4, 2, 1), "4")  # of a thread


class Tile(NamedTuple):
    rows: int  # of a thread. The workgroup owns 16 times as many.
    key_quads: int
    value_quads: int

    def quads(self, name: str) -> int:
        return self.key_quads if name in ("q", "k") else self.value_quads

    def together(self, name: str) -> int:
        """The quads of a product that are unrolled, so that the reads of one overlap the arithmetic of another."""
        return math.gcd(self.quads(name), 4)

    def turns(self, name: str) -> range:
        """How far from its first lie the quads that a thread fetches of a round's rows."""
        return range(0, _PASSING * self.quads(name), _THREADS)

    @property
    def line(self) -> int:
        widest = max(self.key_quads, self.value_quads)
        return widest if widest % 8 == 0 else widest | 1

    def shared_bytes(self, owned: str) -> int:
        return 16 * (16 * self.rows * (sum(map(self.quads, owned)) + 8) + _PASSING * self.line)


@decided
def _most_rows(batch: int, own_rows: int) -> int:
    return 4 if own_rows > 32 and batch * ceil_div(own_rows, 64) >= _ENOUGH_GROUPS else 2


def _tile(owned: str, call: Call) -> Tile | None:
    """`owned` names the tensors whose rows a workgroup keeps."""
    problem = Problem.of(call)
    if not is_readable(call) or max(problem.key_width, problem.value_width) > _WIDEST_HEAD:
        return None
    quads = int(problem.key_width) // 4, int(problem.value_width) // 4
    own_rows, passing_rows = (problem.keys, problem.queries) if "k" in owned else (problem.queries, problem.reach(64))
    iterations = 1 + sum(Tile(1, *quads).quads(name) + 10 for name in owned)
    if passing_rows > _MOST_ITERATIONS // iterations * _PASSING:
        return None
    most_rows = min(_most_rows(problem.batch, own_rows), _MOST_ROWS.of(call.target.limits.tuning))
    tiles = (Tile(rows, *quads) for rows in (4, 2, 1) if rows <= most_rows)
    return next((tile for tile in tiles if tile.shared_bytes(owned) <= call.target.limits.shared_bytes), None)


def _suits(owned: str, call: Call) -> bool:
    return _tile(owned, call) is not None


def _launch(call: Call, operands: tuple[Tensor, ...], owned: str, template: str, **settings: Any) -> Tensor:
    problem, tile = Problem.of(call), _tile(owned, call)
    assert tile is not None
    inputs = problem.inputs(operands)
    tiles = ceil_div(problem.keys if "k" in owned else problem.queries, 16 * tile.rows)
    return dispatch(
        call, Path(__file__).with_name(template), inputs, {**problem.sizes(), "tiles": tiles},
        unit="group", count=problem.batch * tiles, threads=_THREADS, trusted=True, multiply_adds=problem.multiply_adds,
        shared_bytes=tile.shared_bytes(owned), TILE=tile, OWNED=owned, **problem.parameters(), **settings,
        HALVES=tuple((name, packed_half(call, inputs[name])) for name in "qkvg" if name in inputs),
    )  # fmt: skip


@attention_kernel(partial(_suits, "q"), priority=10)
def attention(call: Call, *operands: Tensor) -> Tensor:
    return _launch(call, operands, "q", "tiled.wgsl", name="attention", GRADIENT=False, SUMMED="v")


@gpu_kernel(QUERY_GRADIENT, partial(_suits, "qg"), priority=10, fuses=False)
def query_gradient(call: Call, *operands: Tensor) -> Tensor:
    return _launch(call, operands, "qg", "tiled.wgsl", name="attention_query_gradient", GRADIENT=True, SUMMED="k")


@gpu_kernel(KEY_GRADIENT, partial(_suits, "kv"), priority=10, fuses=False)
def key_gradient(call: Call, *operands: Tensor) -> Tensor:
    return _launch(call, operands, "kv", "tiled_keys.wgsl", name="attention_key_gradient")
