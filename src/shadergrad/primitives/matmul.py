"""The matrix product of (batch, m, k) and (batch, k, n), with k > 0. A batch of 1 is shared."""

from typing import Any

from shadergrad.core.graph.primitive import Application, Batched, Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.spec import Spec, spec_of
from shadergrad.primitives.autocast import with_widening
from shadergrad.primitives.elementwise import sum_to_shape
from shadergrad.primitives.rules import multilinear, shared_or_own


def _rule(_: None, a: Spec, b: Spec) -> Spec:
    return spec_of((b.shape[0] if a.shape[0] == 1 else a.shape[0], a.shape[1], b.shape[2]), a.dtype)


def _gradient(g: Tensor, use: Application, index: int) -> Tensor:
    a, b = use.inputs
    return sum_to_shape(a.mT @ g if index else g @ b.mT, use.inputs[index].shape)


def _batch(use: Batched) -> Any:
    """With one operand mapped, the examples are more of its rows or columns, and the product stays a single one."""
    if all(use.is_mapped):
        return shared_or_own()(use)
    (a, b), (batch, rows, columns), depth = use.inputs, use.outputs[0].shape, use.shape(0)[2]
    if use.is_mapped[0]:
        tall = a.swapaxes(0, 1).reshape(a.shape[1], use.size * rows, depth)
        return use.apply(None, tall, b).reshape(batch, use.size, rows, columns).swapaxes(0, 1)
    wide = xp.moveaxis(b, 0, 2).reshape(b.shape[1], depth, use.size * columns)
    return xp.moveaxis(use.apply(None, a, wide).reshape(batch, rows, use.size, columns), 2, 0)


MATMUL = with_widening(Primitive("matmul", _rule, _gradient, tangent=multilinear, batch=_batch))

# `a.mT @ b` in float32. A pass makes it, and only where the device has a kernel.
TRANSPOSED_MATMUL = Primitive(
    "transposed_matmul", lambda _, a, b: _rule(None, spec_of((a.shape[0], a.shape[2], a.shape[1]), a.dtype), b)
)
