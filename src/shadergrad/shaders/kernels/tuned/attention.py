"""Attention in one launch."""

from pathlib import Path

from shadergrad.core.dtypes import encode, float32, is_float
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.spec import ceil_div
from shadergrad.primitives.attention import ATTENTION, STRIDED_ATTENTION, Strided, as_strided
from shadergrad.shaders.dispatch import dispatch, gpu_kernel, has_bindings, is_compute, packed_half
from shadergrad.shaders.types import constant_uniforms

_TILE = 32
_THREADS = 128
_WIDEST_HEAD = 128
_MOST_KEYS = 16384  # keeps the loops short


def strided(call: Call) -> Strided:
    return call.attrs if isinstance(call.attrs, Strided) else as_strided(call.attrs, *call.inputs)


def has_whole_rows(attrs: Strided, lanes: int) -> bool:
    """Whether every row, except the mask's, can be taken this many elements at a time."""
    return all(
        view.strides[3] == 1 and all(step % lanes == 0 for step in (view.start, view.shape[3], *view.strides[:3]))
        for view in (*attrs.operands[:3], attrs.result)
    )


def view_sizes(attrs: Strided) -> dict[str, int]:
    """The uniforms that say what to compute, and where its rows lie."""
    sizes = {"queries": attrs.result.shape[2], "keys": attrs.operands[1].shape[2]}
    sizes |= constant_uniforms("scale", encode(attrs.scale, float32), float32)
    for name, view in zip(("result", "q", "k", "v", "mask"), (attrs.result, *attrs.operands), strict=False):
        steps = dict(zip(("sequence", "head", "row", "column"), view.strides, strict=True))
        sizes |= {f"{name}_{key}": step for key, step in {"start": view.start, "heads": view.shape[1], **steps}.items()}
    return sizes


def _shared_bytes(key_width: int, value_width: int) -> int:
    return _TILE * (16 * ((key_width // 4 | 1) + (max(key_width, value_width) // 4 | 1) + 9) + 4 * 8)


def _suits(call: Call) -> bool:
    attrs, limits = strided(call), call.target.limits
    (_, _, keys, key_width), value_width = attrs.operands[1].shape, attrs.result.shape[3]
    widest = max(key_width, value_width)
    if not key_width or widest > _WIDEST_HEAD or keys > _MOST_KEYS:
        return False
    return (
        is_compute(call)
        and all(is_float(spec.dtype) for spec in call.inputs)
        and has_whole_rows(attrs, 4)
        and _shared_bytes(key_width, value_width) <= limits.shared_bytes
        and has_bindings(call, *call.inputs, call.output)
    )


@gpu_kernel(ATTENTION, _suits, priority=10)
@gpu_kernel(STRIDED_ATTENTION, _suits, priority=10)
def attention(call: Call, *operands: Tensor) -> Tensor:
    attrs = strided(call)
    inputs = dict(zip(("q", "k", "v", "mask"), operands, strict=False))
    sequences, heads, queries, value_width = attrs.result.shape
    key_width = attrs.operands[1].shape[3]
    sizes = {**view_sizes(attrs), "tiles": ceil_div(queries, _TILE)}
    half = packed_half(call, inputs["k"])
    return dispatch(
        call, Path(__file__).with_name("attention.wgsl"), inputs, sizes,
        unit="group", count=sequences * heads * sizes["tiles"], threads=_THREADS, trusted=True,
        KEY_QUADS=key_width // 4, VALUE_QUADS=value_width // 4, MASKED="mask" in inputs,
        ROWS=8 * _TILE // _THREADS, KEY_LOADS=ceil_div(8 * key_width, _THREADS),
        VALUE_LOADS=ceil_div(8 * value_width, _THREADS), shared_bytes=_shared_bytes(key_width, value_width),
        HALF=half, FETCHED="vec2u" if half else "vec4f",
    )  # fmt: skip
