"""A complex matrix product as one real product, which the tuned kernels take."""

from pathlib import Path

from shadergrad.core.dtypes import float32, is_complex
from shadergrad.core.engine import apply
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call
from shadergrad.core.spec import Spec, spec_of
from shadergrad.primitives.matmul import MATMUL
from shadergrad.shaders.dispatch import dispatch, gpu_kernel, has_bindings

_TEMPLATE = Path(__file__).with_name("complex_factors.wgsl")
_FEWEST_TERMS = 1 << 15  # below this, the generic kernel's one launch is quicker than four


def _real_forms(call: Call) -> tuple[Spec, Spec]:
    (left_batches, rows, depth), (right_batches, _, columns) = (x.shape for x in call.inputs)
    return spec_of((left_batches, rows, 2 * depth), float32), spec_of((right_batches, 2 * depth, 2 * columns), float32)


def _suits(call: Call) -> bool:
    if not is_complex(call.output.dtype) or call.output.size * call.inputs[0].shape[2] < _FEWEST_TERMS:
        return False
    left, right = _real_forms(call)
    fits = all(map(call.target.limits.holds, (left, right)))
    return fits and has_bindings(call, left, left, right, right, call.output, call.output)


@gpu_kernel(MATMUL, _suits, priority=30, complex64=True)
def complex_matmul(call: Call, a: Tensor, b: Tensor) -> Tensor:
    left, right = _real_forms(call)
    pairs = dispatch(call, _TEMPLATE, {"x": a}, {}, output=left, JOB="pairs")
    blocks = dispatch(call, _TEMPLATE, {"x": b}, {"columns": b.shape[2]}, output=right, JOB="blocks")
    return dispatch(call, _TEMPLATE, {"x": apply(MATMUL, None, pairs, blocks)}, {}, JOB="numbers")
