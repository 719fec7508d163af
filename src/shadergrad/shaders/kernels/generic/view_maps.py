"""Maps that read through views."""

from pathlib import Path

from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.primitives.view_formulas import VIEW_MAP, ViewFormula
from shadergrad.shaders.dispatch import dispatch, gpu_kernel, has_bindings, is_compute
from shadergrad.shaders.formulas import is_supported
from shadergrad.shaders.types import has_quads
from shadergrad.shaders.view_formulas import by_lanes, by_values, is_own_position


def can_read(call: Call) -> bool:
    return is_supported(call.attrs.view.formula) and has_bindings(call, *call.inputs, call.output)


def _lined_up(call: Call) -> tuple[str, ...]:
    """The inputs of which each invocation reads only the quad that it writes, so that it may write into them."""
    view: ViewFormula = call.attrs.view
    elsewhere = {read.source for read in view.reads if read.outside is not None or not is_own_position(view, read.at)}
    elsewhere.update(step.source for step in view.steps)
    alike = (k for k, x in enumerate(call.inputs) if k not in elsewhere and x.dtype == call.output.dtype)
    return tuple(f"source{k}" for k in alike if call.inputs[k].size == call.output.size)


@gpu_kernel(VIEW_MAP, can_read, fuses=False)
def view_map(call: Call, *inputs: Tensor) -> Tensor:
    view: ViewFormula = call.attrs.view
    in_quads = call.target.fast_kernels and has_quads(call.output.dtype)
    source = by_lanes(view, inputs, True, is_compute(call)) if in_quads else by_values(view, inputs)
    return dispatch(
        call, Path(__file__).with_name("view_map.wgsl"), source.inputs, source.sizes, name=view.name,
        unit="quad" if in_quads else "value", VIEW=source.text, ONLY_COPIES=view.name == "view",
        LINED_UP=_lined_up(call) if in_quads else (),
    )  # fmt: skip
