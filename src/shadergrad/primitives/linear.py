"""Products with weights that lie as a layer holds them, (out, in), and that may be packed."""

from typing import NamedTuple

from shadergrad.core.dtypes import DType, float32, promote
from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Application, Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.spec import Spec, spec_of
from shadergrad.primitives.matmul import MATMUL
from shadergrad.primitives.packing import Packing
from shadergrad.primitives.rules import more_rows, multilinear


class Unpack(NamedTuple):
    packing: Packing
    dtype: DType


def _unpack_rule(unpack: Unpack, words: Spec, rows: Spec) -> Spec:
    return spec_of((*rows.shape, unpack.packing.columns), unpack.dtype)


# Inputs: a packed matrix's words, and the indices of the rows to give, which are read as for `take`.
UNPACK = Primitive(
    "unpack", _unpack_rule, batch=lambda use: NotImplemented if use.is_mapped[0] else use.apply(use.attrs, *use.inputs)
)


def unpacked(packing: Packing, words: Tensor, dtype: DType) -> Tensor:
    return apply(UNPACK, Unpack(packing, dtype), words, xp.arange(packing.rows, device=words.device))


class Linear(NamedTuple):
    packing: Packing | None  # `None` for a matrix of floats, which needn't have x's type
    dtype: DType  # of the result
    is_backward: bool = False  # `x @ weights`, in place of `x @ weights.T`
    columns_beside: int = 0  # of other products of the same x, which may run at the same time


def _linear_rule(linear: Linear, x: Spec, weights: Spec) -> Spec:
    shape = weights.shape if linear.packing is None else linear.packing[1:]
    return spec_of((x.shape[0], shape[1] if linear.is_backward else shape[0]), linear.dtype)


def _linear_gradient(g: Tensor, use: Application, index: int) -> Tensor:
    """Gradients are taken before the passes, so the weights are packed, and this is x's."""
    linear: Linear = use.attrs
    x, weights = use.inputs
    return apply(LINEAR, Linear(linear.packing, x.dtype, not linear.is_backward), g.astype(x.dtype), weights)


def _by_matmul(linear: Linear, x: Tensor, weights: Tensor) -> Tensor:
    wide = promote(x.dtype, float32)
    matrix = weights.astype(wide) if linear.packing is None else unpacked(linear.packing, weights, wide)
    product = apply(MATMUL, None, x.astype(wide)[None], (matrix if linear.is_backward else matrix.T)[None])
    return product[0].astype(linear.dtype)


# Inputs: x, with two axes that aren't empty, and the weights or their words. It sums in at least float32.
LINEAR = Primitive("linear", _linear_rule, _linear_gradient, _by_matmul, tangent=multilinear, batch=more_rows)
