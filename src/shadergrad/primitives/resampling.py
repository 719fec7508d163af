"""Resampling along one axis. Every mode of resize is this, once an axis, with its own tables."""

from shadergrad.core.graph.primitive import Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.spec import Spec, spec_of


def _rule(axis: int, x: Spec, indices: Spec, weights: Spec) -> Spec:
    return spec_of((*x.shape[:axis], indices.shape[0], *x.shape[axis + 1 :]), x.dtype)


def _decompose(axis: int, x: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    spread = weights.reshape(*weights.shape, *(1,) * (x.ndim - axis - 1))
    return (xp.take(x, indices, axis=axis).astype(weights.dtype) * spread).sum(axis + 1).astype(x.dtype)


# out[..., o, ...] = sum over t of weights[o, t] * x[..., indices[o, t], ...], with int32 indices in range.
RESAMPLE = Primitive(
    "resample",
    _rule,
    decompose=_decompose,
    batch=lambda use: NotImplemented if any(use.is_mapped[1:]) else use.apply(use.attrs + 1, *use.inputs),
)
