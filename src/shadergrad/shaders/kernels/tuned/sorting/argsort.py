"""Rows that fit a workgroup are sorted in one launch. Longer ones are then merged, and the longest take a radix sort.

Only the first `kept` items of a run are ever stored, so the same launches find the largest few.
"""

from pathlib import Path
from typing import Any, NamedTuple

from shadergrad.core.dtypes import int64, uint32
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call, has_own_kernel
from shadergrad.core.sizes import greatest, least, per_size
from shadergrad.core.spec import ceil_div, spec_of
from shadergrad.primitives.sorting import ARGSORT, SORT, ArgSort
from shadergrad.shaders.dispatch import dispatch, gpu_kernel, group_size, is_compute
from shadergrad.shaders.kernels.generic.sorting import sort_by_words

_HERE = Path(__file__).parent
_TILE_ITEMS = 8  # of a thread
_WAYS = 8
_MOST_MERGED = 1 << 17
_RADIX = 256  # and the threads of its workgroups
_RADIX_ITEMS = (15, 13, 11, 9, 7, 5)  # odd, to spread over the banks, and few enough to count in four bits
_SCAN_BYTES = 4 * (272 + 16)
_ALL_SHIFTS = (0, 8, 16, 24)
# Where in a key the bytes start that tell a narrow type's values apart.
_SHIFTS = {"bool": (0,), "uint8": (0,), "int8": (0, 24), "bfloat16": (16, 24), "float16": (8, 16, 24)}


class _Rows(NamedTuple):
    """What a launch of items.wgsl reads: the tensor itself, or rows of items."""

    source: Tensor
    count: int  # type: ignore[assignment]
    length: int
    are_items: bool = True


@per_size
def _bits(count: int) -> int:
    return count.bit_length()


@per_size
def _power_of_two(bits: int) -> int:
    return 1 << bits


def _tile(call: Call) -> int:
    return group_size(call) * _TILE_ITEMS


def _kept_of_runs(length: int, run: int, kept: int) -> int:
    """A row's length once each of its runs is cut off."""
    whole, rest = divmod(length, run)
    return whole * least(run, kept) + least(rest, kept)


def _read(call: Call, template: str, rows: _Rows, sizes: dict[str, int], **settings: Any) -> Tensor:
    sizes = {"length": rows.length, "inner": call.inputs[0].shape[2], **sizes}
    sizes["scalar_inversion"] = -(call.attrs.descending if isinstance(call.attrs, ArgSort) else call.attrs)
    inputs = {"source": rows.source, **settings.pop("inputs", {})}
    dtype = None if rows.are_items else rows.source.dtype
    return dispatch(call, _HERE / f"{template}.wgsl", inputs, sizes, X=dtype, trusted=True, **settings)


def _move(
    call: Call, template: str, rows: _Rows, length: int, ends: bool, sizes: dict[str, int], **settings: Any
) -> _Rows:
    """Rows of `length` items. If this launch `ends` the kernel, their source is the call's output."""
    settings |= {"GIVES": "positions"} if ends else {"GIVES": "items", "output": spec_of((rows.count, length), int64)}
    return _Rows(_read(call, template, rows, {"result_length": length, **sizes}, **settings), rows.count, length)


def _sort_tiles(call: Call, rows: _Rows, kept: int, ends: bool) -> _Rows:
    tile = _tile(call)
    span_bits = _bits(greatest(least(rows.length, tile), _TILE_ITEMS) - 1)
    span = _power_of_two(span_bits)
    per_row = ceil_div(rows.length, tile)
    sizes = {"span": span, "span_bits": span_bits, "run": least(span, kept)}
    sizes |= {"per_row": per_row, "segments": rows.count * per_row}
    return _move(
        call, "sort_tiles", rows, _kept_of_runs(rows.length, tile, kept), ends, sizes, unit="group",
        count=ceil_div(rows.count * per_row, tile // span), threads=group_size(call), shared_bytes=8 * tile,
        ITEMS=_TILE_ITEMS,
    )  # fmt: skip


def _by_merging(call: Call, rows: _Rows, kept: int, ends: bool) -> Tensor:
    tile = _tile(call)
    while rows.length > tile and kept * _WAYS <= tile:
        rows = _sort_tiles(call, rows, kept, ends=False)
    is_sorted = bool(rows.length <= tile)
    rows, run = _sort_tiles(call, rows, kept, ends and is_sorted), least(tile, kept)
    while not is_sorted:
        is_sorted, merged_run = bool(rows.length <= _WAYS * run), least(_WAYS * run, kept)
        # As scalars, these stay uniforms under every option, and one program serves all passes.
        sizes = {"scalar_run": run, "scalar_merged_run": merged_run, "scalar_first_step": _power_of_two(_bits(run) - 1)}
        length = _kept_of_runs(rows.length, _WAYS * run, kept)
        settings = {"unit": "block", "count": rows.count * rows.length, "WAYS": _WAYS}
        rows, run = _move(call, "sort_runs", rows, length, ends and is_sorted, sizes, **settings), merged_run
    return rows.source


def _radix_pass(call: Call, rows: _Rows, shift: int, item_words: int) -> tuple[dict[str, int], dict[str, Any]]:
    """Counts one byte of the keys, and gives the sizes and settings of the launch that sorts by it.

    That makes three launches for each byte. So no workgroup waits for another's counts.
    """
    room = (call.target.limits.shared_bytes - _SCAN_BYTES) // (4 * _RADIX) - 1
    items = next(items for items in _RADIX_ITEMS if items * item_words <= room)
    tiles, words = ceil_div(rows.length, _RADIX * items), _RADIX * items * item_words
    table, sizes = spec_of((rows.count, _RADIX, tiles), uint32), {"tiles": tiles, "scalar_shift": shift}
    by_tiles: dict[str, Any] = {"unit": "group", "count": rows.count * tiles, "threads": _RADIX, "ITEMS": items}
    counts = _read(call, "radix_count", rows, sizes, output=table, shared_bytes=4 * _RADIX, GIVES=None, **by_tiles)
    offsets = dispatch(
        call, _HERE / "radix_offsets.wgsl", {"counts": counts}, {"tiles": tiles}, output=table, unit="group",
        count=rows.count * _RADIX, threads=_RADIX, shared_bytes=_SCAN_BYTES, trusted=True,
    )  # fmt: skip
    shared_bytes = 4 * (words + _RADIX) + _SCAN_BYTES
    return sizes, {"inputs": {"offsets": offsets}, "shared_bytes": shared_bytes, "WORDS": words, **by_tiles}


def _by_radix(call: Call, rows: _Rows, kept: int, ends: bool) -> Tensor:
    shifts = _SHIFTS.get(rows.source.dtype.name, _ALL_SHIFTS)
    for shift in shifts:
        (sizes, settings), is_last = _radix_pass(call, rows, shift, item_words=2), shift == shifts[-1]
        rows = _move(call, "radix_scatter", rows, kept if is_last else rows.length, ends and is_last, sizes, **settings)
    return rows.source


def _suits_radix(call: Call, count: int, length: int) -> bool:
    has_room = 2 * call.target.limits.pages(spec_of((count, length), int64)) < call.target.limits.bindings
    return group_size(call) == _RADIX and length > _MOST_MERGED and has_room


def _sort(call: Call, rows: _Rows, kept: int, ends: bool) -> Tensor:
    is_long = _suits_radix(call, rows.count, rows.length) and kept > _tile(call)
    return (_by_radix if is_long else _by_merging)(call, rows, kept, ends)


def _has_long_rows_of_words(call: Call) -> bool:
    (outer, length, inner), dtype = call.output.shape, call.output.dtype
    is_ours = not has_own_kernel(ARGSORT, call._replace(attrs=ArgSort(call.attrs, length)))
    return is_compute(call) and dtype.itemsize == 4 and _suits_radix(call, outer * inner, length) and is_ours


@gpu_kernel(SORT, _has_long_rows_of_words, priority=10, fuses=False)
def sort(call: Call, x: Tensor) -> Tensor:
    """Without positions there is half as much to move, and nothing to gather."""
    outer, length, inner = x.shape
    for shift in _ALL_SHIFTS:
        rows = _Rows(x, outer * inner, length, are_items=False)
        sizes, settings = _radix_pass(call, rows, shift, item_words=1)
        x = _read(call, "radix_scatter", rows, {"result_length": length, **sizes}, GIVES="values", **settings)
    return x


@gpu_kernel(ARGSORT, lambda call: is_compute(call) and 8 * _tile(call) <= call.target.limits.shared_bytes, priority=10)
def argsort(call: Call, x: Tensor) -> Tensor:
    outer, length, inner = x.shape
    if x.dtype == int64:
        return sort_by_words(
            call, x, lambda call, items, kept: _sort(call, _Rows(items, items.shape[0], items.shape[1]), kept, False)
        )
    return _sort(call, _Rows(x, outer * inner, length, are_items=False), call.attrs.kept, ends=True)
