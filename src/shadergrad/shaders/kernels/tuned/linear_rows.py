"""A few rows times weights, where the time is that of reading the weights."""

import itertools
import math
from typing import Any, NamedTuple

from shadergrad.core.dtypes import encode, float32, working_dtype
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.sizes import decided
from shadergrad.core.spec import ceil_div
from shadergrad.primitives.linear import LINEAR
from shadergrad.primitives.projections import PROJECTED_UPDATE, PROJECTIONS, Part, Projections
from shadergrad.shaders.dispatch import LOOP_LIMIT, dispatch, gpu_kernel, group_size, has_bindings, is_compute
from shadergrad.shaders.kernels.generic import updates
from shadergrad.shaders.kernels.generic.packed import packing_sizes, run_settings
from shadergrad.shaders.kernels.tuned.gemm import HERE
from shadergrad.shaders.paging import power_of_two_below
from shadergrad.shaders.tuning import Knob, numbers
from shadergrad.shaders.types import constant_uniforms

MOST_ROWS = 8
_LINES = 8  # of the weights, for a workgroup
_FEWEST_THREADS = 32
# With this many at work, a GPU has enough loads under way.
_BUSY_THREADS = Knob("threads for one row", numbers(16384, 32768, 65536, 131072), "65536")
_MANY_CODES = 1 << 22  # from here on, unpacking takes longer than starting a launch


class Team(NamedTuple):
    """The threads that share a line's terms."""

    threads: int
    step: int  # the terms that a thread takes at a time
    rows: int
    sides: int  # teams in a workgroup: one for both its fours of lines, or one for each


@decided
def _team(groups: int, rows: int, depth: int, widest_step: int, most_threads: int, busy: int) -> Team:
    """Few groups spread each line over many threads. Many give each thread long steps, which cost less for a term."""
    # The longest step has registers for only four lines.
    has_room = most_threads >= 2 * _FEWEST_THREADS
    sides = 2 if widest_step == 32 and rows == 1 and groups * _LINES * depth >= _MANY_CODES and has_room else 1
    threads, step = most_threads // sides, 8
    while threads > _FEWEST_THREADS and (threads * step >= 2 * depth or sides * threads * groups >= 2 * busy):
        threads //= 2
    while step < min(widest_step, 16 * sides) and 2 * threads * step <= depth and rows == 1:
        step *= 2
    return Team(threads, step, 1 if rows == 1 else 2 if rows == 2 else 4, sides)


def _widest_step(parts: tuple[Part, ...], depth: int) -> int:
    """A step lies within a group of packed weights, or is made of whole ones."""
    if not all(part.packing for part in parts):
        return 8
    sizes = [part.packing.format.group_size for part in parts if part.packing]
    return next(
        step for step in (32, 16, 8) if depth % step == 0 and all(n % step == 0 or step % n == 0 for n in sizes)
    )


def _suits_part(part: Part, is_last_run: bool) -> bool:
    if part.packing and part.packing.format.group_size % 8:
        return False
    return (part.outputs % 4 == 0 or is_last_run) and (part.turn is None or part.turn.width % 8 == 0)


def _suits(call: Call) -> bool:
    projections: Projections = call.attrs
    (rows, depth), specs = call.inputs[0].shape, dict(zip(projections.input_names, call.inputs, strict=True))
    words = {f"w{number}" for number, part in enumerate(projections.parts) if part.packing}
    floats = [call.output, *(spec for name, spec in specs.items() if name not in words)]
    return (
        is_compute(call)
        and rows <= MOST_ROWS
        and depth % 8 == 0
        and (depth >= 64 or call.output.shape[1] <= 4096)  # else most threads of many groups would idle
        and depth <= 8 * _FEWEST_THREADS * LOOP_LIMIT
        and all(working_dtype(spec.dtype) == float32 for spec in floats)
        and all(_suits_part(part, len(projections.parts) == 1 and rows == 1) for part in projections.parts)
        and ("cosines" not in specs or specs["cosines"].shape[-1] % 4 == 0)
        and has_bindings(call, *call.inputs, call.output)
    )


def _stream(
    call: Call, attrs: Projections, inputs: dict[str, Tensor], region: dict[str, int], **parameters: Any
) -> Tensor:
    parts, _, norm, partner = attrs
    (rows, depth), sums = inputs["x"].shape, 3 if norm else 2
    if partner is None:
        jobs, counts = [(n, n) for n in range(len(parts))], [ceil_div(part.outputs, _LINES) for part in parts]
    else:
        jobs, counts = [(0, 1)], [ceil_div(parts[0].outputs, _LINES // 2)]
    room = power_of_two_below(call.target.limits.shared_bytes // (16 * sums * (1 if rows == 1 else 4)))
    busy = _BUSY_THREADS.of(call.target.limits.tuning)
    team = _team(sum(counts), rows, depth, _widest_step(parts, depth), min(group_size(call), room), busy)
    sizes = {"rows": rows, "depth": depth, "row_blocks": ceil_div(rows, team.rows), **region}
    sizes["columns"] = PROJECTIONS.rule(attrs, inputs["x"]._value.spec).shape[1]
    sizes |= {f"first_group{n}": first for n, first in enumerate(itertools.accumulate(counts, initial=0))}
    for number, part in enumerate(parts):
        sizes |= {f"outputs{number}": part.outputs, f"first_column{number}": sum(p.outputs for p in parts[:number])}
        sizes |= packing_sizes(f"w{number}", part.packing) | ({f"width{number}": part.turn.width} if part.turn else {})
    if (cosines := inputs.get("cosines")) is not None:
        sizes |= {"pairs": cosines.shape[-1], "table_line": cosines.shape[-1] * (cosines.size > cosines.shape[-1])}
    if norm:
        sizes |= constant_uniforms("epsilon", encode(norm.epsilon, float32), float32)
    return dispatch(
        call, HERE / "linear_rows.wgsl", inputs, sizes, unit="group", count=sum(counts) * sizes["row_blocks"],
        threads=team.sides * team.threads, shared_bytes=16 * sums * team.rows * team.threads, trusted=True,
        streamed=tuple(f"w{n}" for n in range(len(parts)) if rows <= team.rows), own_operand=partner,
        multiply_adds=2 * rows * depth * sum(part.outputs for part in parts), TEAM=team.threads, SIDES=team.sides,
        STEP=team.step, ROWS=team.rows, SUMS=sums, GATHERED=16 if team.threads > 64 else 8, JOBS=tuple(jobs),
        WEIGHTS=tuple((f"w{n}", part.packing and part.packing.format) for n, part in enumerate(parts)),
        DTYPES=tuple((name, x.dtype) for name, x in inputs.items()), NORM=bool(norm), GAINS="gains" in inputs,
        BIASES=tuple(part.has_bias for part in parts), PARTNER=partner, **run_settings(team.step),
        TURNS=tuple(part.turn and ("neighbours" if part.turn.interleaved else "halves") for part in parts),
        **parameters,
    )  # fmt: skip


@gpu_kernel(PROJECTIONS, _suits, priority=20)
def projections(call: Call, *tensors: Tensor) -> Tensor:
    return _stream(call, call.attrs, dict(zip(call.attrs.input_names, tensors, strict=True)), {}, PLACES=None)


def _suits_update(call: Call) -> bool:
    """The region must be made of whole quads."""
    (attrs, region), (target, *others) = call.attrs, call.inputs
    own = tuple(others[: len(attrs.input_names)])
    if not (updates.is_ours(call) and updates.may_overwrite(call) and has_bindings(call, *call.inputs)):
        return False
    sizes, settings = updates.region_settings(region, target, others[-1].dtype if region.axes else None)
    places: Any = settings["PLACES"]
    last = len(places) - 1
    measures = ["start", "inside", "size"] + ["scale"] * (places[last] is not None)
    in_quads = sizes[f"step{last}"] == 1 and all(sizes[f"{name}{last}"] % 4 == 0 for name in measures)
    return in_quads and _suits(call._replace(attrs=attrs, inputs=own, output=PROJECTIONS.rule(attrs, *own)))


@gpu_kernel(PROJECTED_UPDATE, _suits_update, priority=20, fuses=False)
def projected_update(call: Call, target: Tensor, *tensors: Tensor) -> Tensor:
    attrs, region = call.attrs
    where = {"starts": tensors[-1]} if region.axes else {}
    sizes, parameters = updates.region_settings(region, call.output, tensors[-1].dtype if where else None)
    inputs = {"target": target, **dict(zip(attrs.input_names, tensors, strict=False)), **where}
    write = _stream(updates.with_shared_bindings(call, call.output), attrs, inputs, sizes, **parameters)
    return updates.in_part(call, write, "update_slice", math.prod(region.slice.shape), where, sizes, **parameters)


def _as_projections(call: Call) -> Call:
    return call._replace(attrs=Projections((Part(call.attrs.packing, call.output.shape[1]),), call.output.dtype))


@gpu_kernel(LINEAR, lambda call: not call.attrs.is_backward and _suits(_as_projections(call)), priority=20)
def linear(call: Call, x: Tensor, weights: Tensor) -> Tensor:
    return projections(_as_projections(call), x, weights)
