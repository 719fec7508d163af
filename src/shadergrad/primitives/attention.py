"""Scaled dot-product attention. The attribute is the scale."""

from shadergrad.core.dtypes import float32, promote
from shadergrad.core.engine import apply
from shadergrad.core.primitive import Primitive
from shadergrad.core.spec import Spec, spec_of
from shadergrad.core.tensor import Tensor
from shadergrad.primitives.normalization import SOFTMAX


def attention_weights(scale: float, q: Tensor, k: Tensor, mask: Tensor | None = None) -> Tensor:
    """In at least single precision: the scores of float16 values overflow."""
    wide = promote(q.dtype, float32)
    scores = (q.astype(wide) @ k.astype(wide).mT) * scale
    return apply(SOFTMAX, 2, scores if mask is None else scores + mask.astype(wide))


def _rule(scale: float, q: Spec, k: Spec, v: Spec, mask: Spec | None = None) -> Spec:
    return spec_of((*q.shape[:2], v.shape[2]), q.dtype)


def _decompose(scale: float, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> Tensor:
    return (attention_weights(scale, q, k, mask) @ v).astype(q.dtype)


# q is (B, M, D), k is (B, N, D) and v is (B, N, E), with N > 0. An optional mask, added to the scores, broadcasts
# to (B, M, N).
ATTENTION = Primitive("attention", _rule, decompose=_decompose)
