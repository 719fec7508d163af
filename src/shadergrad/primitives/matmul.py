"""The matrix product of (batch, m, k) and (batch, k, n), with k > 0. A batch of 1 is shared."""

from shadergrad.core.graph.primitive import Application, Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.spec import Spec, spec_of
from shadergrad.primitives.autocast import with_widening
from shadergrad.primitives.elementwise import sum_to_shape


def _rule(_: None, a: Spec, b: Spec) -> Spec:
    return spec_of((b.shape[0] if a.shape[0] == 1 else a.shape[0], a.shape[1], b.shape[2]), a.dtype)


def _gradient(g: Tensor, use: Application, index: int) -> Tensor:
    a, b = use.inputs
    return sum_to_shape(a.mT @ g if index else g @ b.mT, use.inputs[index].shape)


MATMUL = with_widening(Primitive("matmul", _rule, _gradient))
