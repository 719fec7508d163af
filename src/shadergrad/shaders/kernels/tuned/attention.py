"""Attention in one launch."""

from pathlib import Path

from shadergrad.core.dtypes import encode, float32
from shadergrad.core.kernels import Call
from shadergrad.core.spec import ceil_div, strides_of
from shadergrad.core.tensor import Tensor
from shadergrad.primitives.attention import ATTENTION
from shadergrad.shaders.dispatch import dispatch, gpu_kernel, is_compute
from shadergrad.shaders.types import constant_uniforms

_TILE = 32
_WIDEST_HEAD = 128
_MOST_KEYS = 16384  # keeps the loops short


def _suits(call: Call) -> bool:
    (_, keys, key_width), value_width = call.inputs[1].shape, call.output.shape[2]
    widest = max(key_width, value_width)
    if key_width % 4 or value_width % 4 or not key_width or widest > _WIDEST_HEAD or keys > _MOST_KEYS:
        return False
    shared_bytes = _TILE * (4 * key_width + 16 * (widest // 4 | 1) + 16 * 8 + 4 * 8)
    all_floats = all(spec.dtype.kind == "f" for spec in call.inputs)
    return is_compute(call) and all_floats and shared_bytes <= call.target.limits.shared_bytes


@gpu_kernel(ATTENTION, _suits, priority=10)
def attention(call: Call, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> Tensor:
    batches, queries, _ = q.shape
    inputs = {"q": q, "k": k, "v": v}
    sizes = {"batches": batches, "queries": queries, "keys": k.shape[1], "tiles": ceil_div(queries, _TILE)}
    sizes |= constant_uniforms("scale", encode(call.attrs, float32), float32)
    if mask is not None:
        inputs["mask"], shape = mask, (1,) * (3 - mask.ndim) + mask.shape
        for name, size, stride in zip(("batch", "query", "key"), shape, strides_of(shape), strict=True):
            sizes[f"mask_{name}"] = stride * (size > 1)
    return dispatch(
        call, Path(__file__).with_name("attention.wgsl"), inputs, sizes,
        unit="group", count=batches * sizes["tiles"], threads=64, trusted=True,
        KEY_QUADS=q.shape[2] // 4, VALUE_QUADS=v.shape[2] // 4, MASKED=mask is not None,
    )  # fmt: skip
