"""A stable merge sort and binary search. Every output finds its own source, so the fragment stage runs them too.

The sort works on items of two words, held as int64: a key whose unsigned order is the wanted one, and a position.
"""

from collections.abc import Callable
from pathlib import Path

from shadergrad.core.dtypes import int64
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.sizes import least
from shadergrad.core.spec import ceil_div, spec_of
from shadergrad.primitives.sorting import ARGSORT, SEARCH
from shadergrad.shaders.dispatch import dispatch, gpu_kernel, is_compute

_HERE = Path(__file__).parent
_ITEMS_PER_THREAD = 8
_ITEMS_PER_TEXEL = 2


def _merge_rows(call: Call, items: Tensor, kept: int) -> Tensor:
    """The first `kept` items of each row, in order. No run grows past that, so the rows shrink as they merge."""
    (rows, length), width = items.shape, 1
    per_block = _ITEMS_PER_THREAD if is_compute(call) else _ITEMS_PER_TEXEL
    while width < length:
        merged_width = least(2 * width, kept)
        pairs, rest = divmod(length, 2 * width)
        merged_length = pairs * merged_width + least(rest, merged_width)
        # As scalars, these stay uniforms under every option, and one program serves all passes.
        sizes = {"scalar_width": width, "scalar_merged_width": merged_width}
        sizes |= {"length": length, "merged_length": merged_length}
        items = dispatch(
            call, _HERE / "sort_merge.wgsl", {"items": items}, sizes, output=spec_of((rows, merged_length), int64),
            unit="block", count=ceil_div(rows * merged_length, per_block), ITEMS=per_block,
        )  # fmt: skip
        length, width = merged_length, merged_width
    return items


def sort_by_words(call: Call, x: Tensor, sort_rows: Callable[[Call, Tensor, int], Tensor]) -> Tensor:
    """The call's result, from a stable sort of rows of items that gives the first so many of each."""
    (descending, kept), (outer, length, inner) = call.attrs, x.shape
    sizes = {"length": length, "inner": inner, "scalar_inversion": -descending}
    inputs, words = {"x": x}, 2 if x.dtype == int64 else 1
    for word in range(words):  # the low word first: the second sort keeps that order among its ties
        output = spec_of((outer * inner, length), int64)
        items = dispatch(call, _HERE / "sort_items.wgsl", inputs, sizes, output=output, X=x.dtype, WORD=word)
        inputs = {"x": x, "items": sort_rows(call, items, kept if word == words - 1 else length)}
    return dispatch(call, _HERE / "sort_positions.wgsl", {"items": inputs["items"]}, {"kept": kept, "inner": inner})


@gpu_kernel(ARGSORT)
def argsort(call: Call, x: Tensor) -> Tensor:
    return sort_by_words(call, x, _merge_rows)


@gpu_kernel(SEARCH)
def searchsorted(call: Call, ascending: Tensor, values: Tensor) -> Tensor:
    inputs, sizes = {"ascending": ascending, "values": values}, {"length": ascending.size}
    return dispatch(call, _HERE / "searchsorted.wgsl", inputs, sizes, X=values.dtype, SIDE=call.attrs)
