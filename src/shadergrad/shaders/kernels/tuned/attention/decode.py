"""Attention of one or a few queries: the keys are streamed, and a long run of them is split over workgroups."""

from pathlib import Path
from typing import NamedTuple

from shadergrad.core.dtypes import float32, is_half
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.sizes import decided, per_size
from shadergrad.core.spec import ceil_div, spec_of
from shadergrad.shaders.dispatch import LOOP_LIMIT, dispatch, group_size, packed_half
from shadergrad.shaders.family import SUBGROUPS
from shadergrad.shaders.kernels.tuned.attention.problem import Problem, attention_kernel, is_readable
from shadergrad.shaders.paging import power_of_two_below

_WIDEST_HEAD = 256
_FEW_QUERIES = 4
_FEW_QUERIES_IF_SPLIT = 16  # a tiled kernel would take all the keys through one workgroup a head
_MOST_UNSPLIT_KEYS = 1024  # with more, the launch that combines the parts pays for itself
_FEWEST_SPLIT_KEYS = 128
_ENOUGH_GROUPS = 256
_MOST_ROWS = 4
_THREADS = 256
_MOST_SUBGROUPS = 32
_MOST_SOURCES = 8  # of the launch that combines


class Plan(NamedTuple):
    rows: int  # of a workgroup
    threads: int
    subgroup: int  # its size, or 0 if teams meet in shared memory
    parts: int  # the quads of one load
    key_width: int
    value_width: int

    @property
    def team(self) -> int:
        return 1 << (max(self.key_width, self.value_width) // (4 * self.parts) - 1).bit_length()

    @property
    def team_distances(self) -> list[int]:
        """For the shuffles that bring a subgroup's teams together."""
        return [1 << bit for bit in range(self.team.bit_length() - 1, self.subgroup.bit_length() - 1)]

    @property
    def sources(self) -> int:
        return self.threads // (self.subgroup or self.team)

    @property
    def shared_bytes(self) -> int:
        return 16 * self.rows * max(self.sources * (self.value_width // 4 + 1), 0 if self.subgroup else self.threads)


@decided
def _most_rows(rows: int, key_batch: int, is_long: bool) -> int:
    """Rows that share a workgroup share its loads. But with few keys, it is the number of groups that counts."""
    most = _MOST_ROWS if is_long else min(_MOST_ROWS, max(1, 2 * rows * key_batch // _ENOUGH_GROUPS))
    return ceil_div(rows, ceil_div(rows, most))


@per_size
def _splits(groups: int, keys: int) -> int:
    if keys <= _MOST_UNSPLIT_KEYS:
        return 1
    wanted = min(_ENOUGH_GROUPS // groups, ceil_div(keys, _FEWEST_SPLIT_KEYS))
    return max(wanted, ceil_div(keys, 8 * LOOP_LIMIT))


def _plan(call: Call) -> Plan | None:
    problem, limits = Problem.of(call), call.target.limits
    if problem.queries > _FEW_QUERIES_IF_SPLIT:
        return None
    is_long = problem.reach(problem.queries) > _MOST_UNSPLIT_KEYS
    if not is_long and problem.queries > _FEW_QUERIES:
        return None
    if not is_readable(call) or max(problem.key_width, problem.value_width) > _WIDEST_HEAD:
        return None
    parts = 2 if is_half(call.inputs[1].dtype) and problem.has_whole_rows(8, "kv") else 1
    rows = _most_rows(problem.batch // problem.key_batch * problem.queries, problem.key_batch, is_long)
    threads = power_of_two_below(min(limits.threads, _THREADS))
    plan = Plan(rows, threads, 0, parts, int(problem.key_width), int(problem.value_width))
    if SUBGROUPS in limits.features and plan.team <= limits.subgroup_size <= threads:
        threads = min(threads, _MOST_SUBGROUPS * limits.subgroup_size)
        plan = plan._replace(subgroup=limits.subgroup_size, threads=threads)
    plans = (plan._replace(rows=fewer) for fewer in range(rows, 0, -1) if fewer * plan.value_width <= 4 * threads)
    return next((plan for plan in plans if plan.shared_bytes <= limits.shared_bytes), None)


@attention_kernel(lambda call: _plan(call) is not None, priority=20)
def attention(call: Call, *operands: Tensor) -> Tensor:
    problem, plan = Problem.of(call), _plan(call)
    assert plan is not None
    chunks = ceil_div(problem.batch // problem.key_batch * problem.queries, plan.rows)
    groups, rows, quads = problem.key_batch * chunks, problem.batch * problem.queries, plan.value_width // 4
    splits = _splits(groups, problem.reach(problem.queries))
    is_split = bool(splits > 1)
    sizes = {**problem.sizes(), "chunks": chunks, "splits": splits}
    result = dispatch(
        call, Path(__file__).with_name("decode.wgsl"), problem.inputs(operands), sizes, name="attention_decode",
        output=spec_of((rows, splits, 4 * quads + 4), float32) if is_split else None,
        unit="group", count=groups * splits, threads=plan.threads, shared_bytes=plan.shared_bytes, trusted=True,
        PLAN=plan, SPLIT=is_split, WINDOWED=problem.sight.window is not None, HALF=packed_half(call, operands[1]),
        **problem.parameters(),
    )  # fmt: skip
    if not is_split:
        return result
    sources = min(_MOST_SOURCES, group_size(call) // quads)
    return dispatch(
        call, Path(__file__).with_name("combine.wgsl"), {"parts": result}, sizes, name="attention_combine",
        unit="group", count=rows, threads=sources * quads, shared_bytes=16 * sources * (quads + 1), trusted=True,
        QUADS=quads, SOURCES=sources, VIEWS=("result",), CAUSAL=problem.sight.is_causal, POSITIONED=False,
    )  # fmt: skip
