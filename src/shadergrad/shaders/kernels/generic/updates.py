"""Kernels that write a part of a tensor, at the cost of that part where the device can write in place."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from pathlib import Path

from shadergrad.core.dtypes import DType, int32, int64, uint32
from shadergrad.core.engine import apply, launch
from shadergrad.core.graph.nodes import Node
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning import reuse
from shadergrad.core.planning.kernels import Call, count_named_kernels
from shadergrad.core.runtime.backend import IN_PLACE, Partial
from shadergrad.core.spec import Spec, ceil_div, spec_of
from shadergrad.primitives.elementwise import identity
from shadergrad.primitives.gathering import GATHER, SCATTER, Scatter
from shadergrad.primitives.movement import SET_SLICE, ascending
from shadergrad.primitives.scalars import shader_kind
from shadergrad.primitives.sorting import ARGSORT, ArgSort
from shadergrad.primitives.updates import DYNAMIC_SLICE, PUT, UPDATE_SLICE, Region
from shadergrad.shaders.dispatch import dispatch, gpu_kernel
from shadergrad.shaders.kernels.generic.elementwise import evaluate
from shadergrad.shaders.overwriting import described, over_input

_HERE = Path(__file__).parent
_ALWAYS_SCANNED = 32
_MOST_SCANNED = 1024
_SCAN_COMPARISONS = 1 << 27  # about what the launches of a sort cost


def with_shared_bindings(call: Call, x: Spec) -> Call:
    """For a launch that overwrites `x`, which will share the output's bindings."""
    limits = call.target.limits
    return call._replace(
        target=call.target._replace(limits=replace(limits, bindings=limits.bindings + limits.pages(x)))
    )


def with_copy(call: Call, x: Tensor) -> Partial:
    """The least that the planner needs of a launch that writes a part of `x`."""
    spec = x._value.spec
    return Partial(described(evaluate(Call(identity(x.dtype), (spec,), spec, call.target), x)))


def _overwrite(
    call: Call,
    name: str,
    x: Tensor,
    values: Tensor,
    where: Mapping[str, Tensor],
    sizes: Mapping[str, int],
    **parameters: Hashable,
) -> Tensor:
    """`x` after a launch with one invocation for each of `values`. overwrite.wgsl says what the template defines."""
    write = dispatch(
        with_shared_bindings(call, x._value.spec), _HERE / f"{name}.wgsl", {"x": x, "values": values, **where}, sizes,
        unit="block", count=values.size, JOB="write", **parameters,
    )  # fmt: skip
    return in_part(call, write, name, values.size, where, sizes, **parameters)


def in_part(
    call: Call,
    write: Tensor,
    name: str,
    count: int,
    where: Mapping[str, Tensor],
    sizes: Mapping[str, int],
    **parameters: Hashable,
) -> Tensor:
    """The launch of `write` in its first input's memory. It changes `count` elements, where template `name` says."""
    assert isinstance(write._value, Node)
    x, *others = map(Tensor, write._value.inputs)
    template, spec = _HERE / f"{name}.wgsl", x._value.spec
    roomy = with_shared_bindings(call, spec)
    parts = with_copy(call, x)._replace(places=len(where))
    words = spec_of((ceil_div(spec.nbytes, 4),), uint32)
    patch = spec_of((count * ceil_div(x.itemsize, 4),), int64)
    if spec.nbytes >= reuse.MIN_PATCHED_BYTES and 2 * patch.nbytes <= spec.nbytes and call.target.limits.holds(words):
        x_as_words = Tensor(Node(words, x.device))
        saved = dispatch(
            call, template, {"x": x_as_words, **where}, sizes, name="save_patch", output=patch, JOB="save",
            ITEMSIZE=x.itemsize, **parameters,
        )  # fmt: skip
        inputs_again = {"x": x_as_words, "saved": saved}
        restored = dispatch(
            roomy, _HERE / "restore_patch.wgsl", inputs_again, {}, output=words, unit="block", count=patch.size
        )
        parts = parts._replace(save=described(saved), restore=over_input(described(restored), 0))
    return launch(over_input(described(write), 0, parts), x, *others)


def region_settings(region: Region, x: Spec, index: DType | None) -> tuple[dict[str, int], dict[str, Hashable]]:
    """The uniforms and parameters of region.wgsl. An axis that is covered whole joins the one before it."""
    merged: list[dict[str, int]] = []
    places: list[int | None] = []
    for axis, (start, step, inside, size) in enumerate(zip(*region.slice, x.shape, strict=True)):
        if merged and axis not in region.axes and merged[-1]["step"] == 1 and inside == size:
            merged[-1] |= {key: merged[-1][key] * size for key in ("start", "inside", "size", "scale")}
        else:
            merged.append({"start": start, "step": step, "inside": inside, "size": size, "scale": 1})
            merged[-1] |= {"length": size, "latest": size - inside} if axis in region.axes else {}
            places.append(region.axes.index(axis) if axis in region.axes else None)
    sizes = {f"{key}{axis}": value for axis, own in enumerate(merged) for key, value in own.items()}
    return sizes, {"PLACES": tuple(places), "INDEX": index is not None and shader_kind(index)}


@gpu_kernel(DYNAMIC_SLICE)
def dynamic_slice(call: Call, x: Tensor, starts: Tensor) -> Tensor:
    sizes, parameters = region_settings(call.attrs, call.inputs[0], starts.dtype)
    return dispatch(call, _HERE / "dynamic_slice.wgsl", {"x": x, "starts": starts}, sizes, **parameters)


def may_overwrite(call: Call) -> bool:
    return IN_PLACE in call.target.limits.features and call.output.nbytes >= reuse.MIN_BYTES


def is_ours(call: Call) -> bool:
    """A kernel that a user registered for the decomposition's primitive still gets its calls."""
    return not count_named_kernels(SET_SLICE, call.target)


@gpu_kernel(UPDATE_SLICE, lambda call: is_ours(call) and not may_overwrite(call))
@gpu_kernel(UPDATE_SLICE, lambda call: is_ours(call) and may_overwrite(call), fuses=False)
def update_slice(call: Call, x: Tensor, values: Tensor, starts: Tensor | None = None) -> Tensor:
    values, region = ascending(values, call.attrs.slice)
    sizes, parameters = region_settings(
        call.attrs._replace(slice=region), call.inputs[0], None if starts is None else starts.dtype
    )
    where = {} if starts is None else {"starts": starts}
    if may_overwrite(call):
        return _overwrite(call, "update_slice", x, values, where, sizes, **parameters)
    return dispatch(
        call, _HERE / "update_slice.wgsl", {"x": x, "values": values, **where}, sizes, JOB="copy", **parameters
    )


def _scans_indices(call: Call) -> bool:
    """Whether each invocation may look through all the indices. Otherwise they are sorted first."""
    _, indices, updates = call.inputs
    picks = indices.size
    return picks <= _ALWAYS_SCANNED or (picks <= _MOST_SCANNED and picks * updates.size <= _SCAN_COMPARISONS)


def _is_worth_putting(call: Call) -> bool:
    x, indices, _ = call.inputs
    if count_named_kernels(SCATTER, call.target):
        return False
    least_bytes = reuse.MIN_BYTES if _scans_indices(call) else reuse.MIN_PATCHED_BYTES
    return bool(call.attrs.drops or (x.nbytes >= least_bytes and 4 * indices.size <= x.shape[1]))


@gpu_kernel(PUT, _is_worth_putting, fuses=False, features=[IN_PLACE])
def put(call: Call, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """Of equal indices only the last writes, so there are no atomics and no races."""
    (combine, drops, _), (_, length, inner) = call.attrs, x.shape
    sizes = {"length": length, "inner": inner, "picks": indices.size}
    reading: dict[str, Hashable] = {"INDEX": shader_kind(indices.dtype), "DROPS": drops, "SORTED": False}
    if _scans_indices(call):
        return _overwrite(call, "put", x, updates, {"indices": indices}, sizes, COMBINE=combine, **reading)
    template, for_each_pick = _HERE / "put_picks.wgsl", spec_of(indices.shape, int32)
    positions = dispatch(call, template, {"indices": indices}, sizes, output=for_each_pick, **reading)
    where = {"positions": positions, "order": apply(ARGSORT, ArgSort(descending=False, kept=indices.size), positions)}
    if combine != "replace":
        # A scatter among the picked rows alone leaves each result with the last pick of its position.
        latest = dispatch(call, template, where, sizes, output=for_each_pick, SORTED=True)
        updates = apply(SCATTER, Scatter(combine), apply(GATHER, None, x, positions), latest, updates)
    return _overwrite(call, "put", x, updates, where, sizes, COMBINE="replace", SORTED=True)
