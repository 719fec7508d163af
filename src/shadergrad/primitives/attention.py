"""Scaled dot-product attention: plain, with its mask and shared heads as structure, and its gradient."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from shadergrad.core.dtypes import as_dtype, float32, int32, is_float, promote
from shadergrad.core.engine import apply, apply_several
from shadergrad.core.graph.primitive import Application, Batched, Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.options import autocasting
from shadergrad.core.spec import Spec, spec_of
from shadergrad.primitives.autocast import rounding_for, with_widening
from shadergrad.primitives.normalization import SOFTMAX
from shadergrad.primitives.rules import merged


class Sight(NamedTuple):
    """If causal, a query sees the keys up to its own position, or the last `window` of them."""

    scale: float
    is_causal: bool = False
    window: int | None = None


def as_sight(attrs: float | Sight) -> Sight:
    return attrs if isinstance(attrs, Sight) else Sight(attrs)


def attention_weights(scale: float, q: Tensor, k: Tensor, mask: Tensor | None = None) -> Tensor:
    """In at least single precision: the scores of float16 values overflow."""
    wide = promote(q.dtype, float32)
    scores = (q.astype(wide) @ k.astype(wide).mT) * scale
    return apply(SOFTMAX, 2, scores if mask is None else scores + mask.astype(wide))


def _repeated(x: Tensor, batch: int) -> Tensor:
    """Each item of `x` for the run of the batch that shares it."""
    own, *rest = x.shape
    return x if own == batch else xp.broadcast_to(x[:, None], (own, batch // own, *rest)).reshape(batch, *rest)


class _Spelled(NamedTuple):
    """Structured attention as plain attention's operands."""

    k: Tensor
    v: Tensor
    masks: tuple[Tensor, ...]
    sees: Tensor | None = None  # whether a query sees any key. The mask shows all of them to one that doesn't.


def _spelled_out(sight: Sight, q: Tensor, k: Tensor, v: Tensor, *extra: Tensor) -> _Spelled:
    (batch, queries, _), (key_batch, keys, _) = q.shape, k.shape
    if not sight.is_causal:
        return _Spelled(_repeated(k, batch), _repeated(v, batch), extra)
    rows, columns = (xp.arange(size, dtype=int32, device=q.device) for size in (queries, keys))
    ahead = (rows[:, None] - columns)[None]
    if not extra and sight.window is None:
        return _Spelled(_repeated(k, batch), _repeated(v, batch), (xp.where(ahead >= 0, 0.0, -math.inf),))
    for positions in extra:
        ahead = ahead + positions[:, None, None]
    seen = ahead >= 0 if sight.window is None else (ahead >= 0) & (ahead < sight.window)
    used, sees = seen.any(1)[..., None], seen.any(2, keepdims=True)
    mask = xp.where(seen | ~sees, 0.0, -math.inf)
    if seen.shape[0] > 1:
        used, sees, mask = _repeated(used, key_batch), _repeated(sees, batch), _repeated(mask, batch)
    # A weight of 0 doesn't cancel a NaN.
    k, v = (_repeated(xp.where(used, x, 0), batch) for x in (k, v))
    return _Spelled(k, v, (mask,), sees)


def _rule(attrs: float | Sight, q: Spec, k: Spec, v: Spec, extra: Spec | None = None) -> Spec:
    return spec_of((*q.shape[:2], v.shape[2]), q.dtype)


def _decompose(scale: float, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> Tensor:
    with autocasting(None):
        return (attention_weights(scale, q, k, mask) @ v).astype(q.dtype)


def _decompose_structured(sight: Sight, q: Tensor, *others: Tensor) -> Tensor:
    k, v, masks, sees = _spelled_out(sight, q, *others)
    y = apply(ATTENTION, sight.scale, q, k.astype(q.dtype), v.astype(q.dtype), *masks)
    return y if sees is None else xp.where(sees, y, 0)


class Backward(NamedTuple):
    sight: Sight
    half: str | None  # the type that `autocast` rounds factors to


def _stored_gradients(backward: Backward, g: Tensor, *inputs: Tensor) -> list[Tensor]:
    """Those of the queries, keys, values and scores, by way of the weights in memory."""
    (sight, half), wide = backward, promote(g.dtype, float32)
    g, q, k, v = (x.astype(as_dtype(half or wide)).astype(wide) for x in (g, *inputs[:3]))
    k, v, masks, sees = _spelled_out(sight, q, k, v, *inputs[3:])
    g = g if sees is None else xp.where(sees, g, 0)
    with autocasting(None):
        weights = attention_weights(sight.scale, q, k, *masks)
        pulls = g @ v.mT
        scores = weights * (pulls - (weights * pulls).sum(2, keepdims=True))
        dq, dk, dv = (scores @ k) * sight.scale, (scores.mT @ q) * sight.scale, weights.mT @ g
    return [dq, *(summed_over_sharers(x, inputs[1].shape[0]) for x in (dk, dv)), scores]


def summed_over_sharers(x: Tensor, key_batch: int) -> Tensor:
    """The gradient of shared keys or values, from that of each query head's copy."""
    return x if x.shape[0] == key_batch else x.reshape(key_batch, x.shape[0] // key_batch, *x.shape[1:]).sum(1)


def _decompose_gradient(backward: Backward, y: Tensor, g: Tensor, *inputs: Tensor) -> list[Tensor]:
    gradients = _stored_gradients(backward, g, *inputs)
    return [gradient.astype(x.dtype) for gradient, x in zip(gradients[:3], inputs, strict=False)]


def _gradients(g: Tensor, use: Application, wanted: Sequence[bool]) -> list[Tensor | None]:
    backward = Backward(as_sight(use.attrs), rounding_for(g.dtype))
    if not any(wanted[3:]):
        return [*apply_several(ATTENTION_GRADIENT, backward, use.output, g, *use.inputs), None][: len(wanted)]
    (*gradients, scores), mask = _stored_gradients(backward, g, *use.inputs), use.inputs[3]
    spread = tuple(axis for axis in range(3) if mask.shape[axis] != scores.shape[axis])
    return [*gradients, scores.sum(spread, keepdims=True)]


def _batch(use: Batched) -> Any:
    """The examples are more of the batch. A mask or a position that all of it shares stays as it is."""
    count = 5 if isinstance(use.attrs, Backward) else 3
    inputs = [merged(use.mapped(place)) for place in range(count)]
    for extra in use.inputs[count:]:
        own, *rest = use.shape(count)
        if use.is_mapped[count] or own != 1:
            rows = use.shape(0)[0] if is_float(extra.dtype) else own
            extra = merged(xp.broadcast_to(extra, (use.size, rows, *rest)))
        inputs.append(extra)
    return use.apply(use.attrs, *inputs)


# q is (B, M, D), k is (B, N, D) and v is (B, N, E), with N > 0. An optional mask, added to the scores, broadcasts
# to (B, M, N). The attribute is the scale.
ATTENTION = with_widening(Primitive("attention", _rule, decompose=_decompose, batch=_batch, gradients=_gradients))

# The same with a `Sight`. Keys and values may have a narrower type than q, and a batch that divides B: each then
# serves a run of the queries' batch. Causal attention has no mask. It may have the first query's position in its
# place, as an int32 vector whose length divides the keys' batch. Rows that no query sees then don't matter.
STRUCTURED_ATTENTION = with_widening(
    Primitive("structured_attention", _rule, decompose=_decompose_structured, batch=_batch, gradients=_gradients)
)

# From either one's result, that result's gradient and its inputs: the gradients of q, k and v.
ATTENTION_GRADIENT = Primitive(
    "attention_gradient",
    lambda _, y, g, *inputs: inputs[:3],
    decompose=_decompose_gradient,
    several_outputs=True,
    batch=_batch,
)
