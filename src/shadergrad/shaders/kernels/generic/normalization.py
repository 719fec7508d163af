"""Standardisation along the last axis: two trees of sums for each row, then one pass over the elements."""

from pathlib import Path

from shadergrad.core.dtypes import encode, float32
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.spec import ceil_div, spec_of
from shadergrad.primitives.normalization import DIVIDE_BY_RMS, STANDARDIZE
from shadergrad.shaders.dispatch import dispatch, gpu_kernel
from shadergrad.shaders.types import constant_uniforms

_HERE = Path(__file__).parent
_FAN_IN = 128


def row_uniforms(call: Call) -> dict[str, int]:
    return {"length": call.output.shape[-1], **constant_uniforms("epsilon", encode(call.attrs, float32), float32)}


def _row_totals(call: Call, inputs: dict[str, Tensor], terms: str, centres: bool) -> Tensor:
    count = call.output.shape[-1]
    rows = call.output.size // count
    while True:
        parts = ceil_div(count, _FAN_IN)
        totals = dispatch(
            call, _HERE / "row_totals.wgsl", inputs, {**row_uniforms(call), "terms": count, "parts": parts},
            output=spec_of((rows, parts, 4), float32), unit="quad", TERMS=terms, CENTRES=centres,
        )  # fmt: skip
        if parts == 1:
            return totals
        inputs, count, terms, centres = {"x": totals}, parts, "totals", False


def _normalize(call: Call, name: str, x: Tensor, centres: bool) -> Tensor:
    rough = _row_totals(call, {"x": x}, "values", False)
    moments = _row_totals(call, {"x": x, "rough": rough}, "deviations", centres)
    inputs = {"x": x, "rough": rough, "moments": moments}
    return dispatch(call, _HERE / "normalize.wgsl", inputs, row_uniforms(call), name=name, CENTRES=centres)


def _has_room(call: Call) -> bool:
    """Each row takes a quad, which is more than a very short row's own size."""
    return call.target.limits.holds(spec_of((*call.output.shape[:-1], 4), float32))


@gpu_kernel(STANDARDIZE, _has_room)
def standardize(call: Call, x: Tensor) -> Tensor:
    return _normalize(call, "standardize_elements", x, centres=True)


@gpu_kernel(DIVIDE_BY_RMS, _has_room)
def divide_by_rms(call: Call, x: Tensor) -> Tensor:
    return _normalize(call, "divide_elements_by_rms", x, centres=False)
