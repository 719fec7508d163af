"""Gather, and scatter as a gather: each output collects its own updates, so there are no atomics and no races."""

from pathlib import Path

from shadergrad.core.dtypes import int32
from shadergrad.core.engine import apply
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.spec import spec_of
from shadergrad.primitives.gathering import GATHER, SCATTER
from shadergrad.primitives.scalars import shader_kind
from shadergrad.primitives.sorting import ARGSORT, ArgSort
from shadergrad.shaders.dispatch import dispatch, gpu_kernel
from shadergrad.shaders.kernels.generic.scanning import block_totals
from shadergrad.shaders.types import in_registers

_HERE = Path(__file__).parent
_LONGEST_CHAIN = 1024
_CHAIN_COMPARISONS = 1 << 25  # about what the launches of a sort cost
_ALWAYS_CHAINED = 32
_BLOCK = 64


@gpu_kernel(GATHER)
def gather(call: Call, x: Tensor, indices: Tensor) -> Tensor:
    (_, length, inner), (lists, picks, columns) = x.shape, indices.shape
    sizes = {"length": length, "inner": inner, "picks": picks, "columns": columns}
    sizes["list_stride"] = picks * columns * (lists > 1)
    return dispatch(call, _HERE / "gather.wgsl", {"x": x, "indices": indices}, sizes, INDEX=shader_kind(indices.dtype))


def is_chained(lists: int, length: int, picks: int) -> bool:
    """Whether there are so few picks that they aren't sorted."""
    comparisons = lists * (length + picks) * picks
    return picks <= _ALWAYS_CHAINED or (picks <= _LONGEST_CHAIN and comparisons <= _CHAIN_COMPARISONS)


@gpu_kernel(SCATTER, fuses=False)
def scatter(call: Call, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    (_, length, inner), (lists, picks, _) = x.shape, indices.shape
    sizes = {"length": length, "inner": inner, "picks": picks, "lists": lists}
    if is_chained(lists, length, picks):
        return _by_chains(call, x, indices, updates, sizes)
    return _by_segments(call, x, indices, updates, sizes)


def _by_chains(call: Call, x: Tensor, indices: Tensor, updates: Tensor, sizes: dict[str, int]) -> Tensor:
    """Two launches: link the picks of each position into a chain, then walk the chains."""
    output, kind = spec_of((sizes["lists"], sizes["length"] + sizes["picks"]), int32), shader_kind(indices.dtype)
    links = dispatch(call, _HERE / "scatter_links.wgsl", {"indices": indices}, sizes, output=output, INDEX=kind)
    inputs = {"base": x, "links": links, "updates": updates}
    return dispatch(call, _HERE / "scatter_chains.wgsl", inputs, sizes, COMBINE=call.attrs.combine)


def sorted_segments(call: Call, indices: Tensor, length: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each pick's position, the picks in the order of those, and where each position's begin in that order."""
    lists, picks, _ = indices.shape
    sizes = {"length": length, "picks": picks}
    text = f"fn value(i: i32) -> i32 {{ return position_{shader_kind(indices.dtype)}(indices_at(i), u.length); }}"
    output = spec_of(indices.shape, int32)
    positions = dispatch(call, text, {"indices": indices}, sizes, name="scatter_positions", output=output)
    order = apply(ARGSORT, ArgSort(descending=False, kept=picks), positions)
    inputs, output = {"positions": positions, "order": order}, spec_of((lists, length + 1), int32)
    return positions, order, dispatch(call, _HERE / "scatter_bounds.wgsl", inputs, sizes, output=output)


def _by_segments(call: Call, x: Tensor, indices: Tensor, updates: Tensor, sizes: dict[str, int]) -> Tensor:
    """Sort the updates by position, so that each output owns a segment of them.

    A segment may hold millions. Its ends are read from the updates, and its middle from totals of blocks, of
    blocks of blocks, and so on: one launch for each level.
    """
    combine = call.attrs.combine
    _, order, bounds = sorted_segments(call, indices, sizes["length"])
    level, span = apply(GATHER, None, updates, order), 1
    while True:
        is_top = combine == "replace" or level.shape[1] <= 2 * _BLOCK
        x = dispatch(
            call, _HERE / "scatter_segments.wgsl", {"base": x, "bounds": bounds, "x": level},
            {**sizes, "entries": level.shape[1], "span": span, "is_top": int(is_top)},
            output=None if is_top else spec_of(x.shape, in_registers(x.dtype)), COMBINE=combine, BLOCK=_BLOCK,
        )  # fmt: skip
        if is_top:
            return x
        level, span = block_totals(call, level, combine, _BLOCK), span * _BLOCK
