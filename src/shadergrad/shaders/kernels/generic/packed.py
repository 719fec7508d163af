"""Rows of packed weights, and what every kernel that reads such weights needs to know of them."""

from pathlib import Path
from typing import Any

from shadergrad.core.dtypes import float32, working_dtype
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.primitives.linear import UNPACK
from shadergrad.primitives.packing import Packing, sections
from shadergrad.primitives.scalars import shader_kind
from shadergrad.shaders.dispatch import dispatch, gpu_kernel

_HERE = Path(__file__).parent


def packing_sizes(name: str, packing: Packing | None) -> dict[str, int]:
    """The uniforms of packed_weights.wgsl for one input."""
    if packing is None:
        return {}
    layout = sections(packing)
    sizes = {f"{name}_{key}": section.start for key, section in layout.items()}
    sizes |= {f"{name}_line{field.span}": layout[field.name].shape[1] for field in packing.format.fields}
    return sizes | {f"{name}_row_quads": packing.padded_columns // 4}


def _placed(word: str, source: int, bits: int, target: int) -> str:
    """Code for those bits of a word, moved from one place to another."""
    shift = f"<< {target - source}u" if target >= source else f">> {source - target}u"
    return f"(({word} {shift}) & {((1 << bits) - 1) << target}u)"


def run_settings(run: int) -> dict[str, Any]:
    """The parameters of packed_runs.wgsl."""
    return {"RUN": run, "placed": _placed}


@gpu_kernel(UNPACK, lambda call: working_dtype(call.output.dtype) == float32)
def unpack(call: Call, words: Tensor, indices: Tensor) -> Tensor:
    packing: Packing = call.attrs.packing
    sizes = {"rows": packing.rows, "columns": packing.columns, **packing_sizes("w", packing)}
    return dispatch(
        call, _HERE / "unpack.wgsl", {"w": words, "indices": indices}, sizes,
        WEIGHTS=(("w", packing.format),), INDEX=shader_kind(indices.dtype),
    )  # fmt: skip
