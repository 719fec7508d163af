"""Choosing the next token, on the device."""

import math
import secrets
from numbers import Integral, Real
from typing import Any, NamedTuple

import shadergrad as sg

NO_TOKEN = -1  # chosen where the logits aren't finite
_COLDEST = 1e-6  # below this, dividing by the temperature could overflow
_SLACK = 1e-6  # so that a sum which is exactly top_p doesn't let one more token in by its rounding
_TRIES = (8, 16, 32, 64)  # each is a trace
_NEGLIGIBLE = 2.0**-24  # a chance that a sum of float32 shares can't express


class Sampler(NamedTuple):
    """Its numbers are tensors, so they select no trace and are uploaded once."""

    key: sg.Tensor
    temperature: sg.Tensor
    top_k: int | None
    top_p: sg.Tensor | None
    tries: int | None  # of so many draws from all tokens, one is in the nucleus. None where it takes a sort.


def require_count(name: str, value: Any, least: int = 0) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, not {value!r:.40}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)


def _require_number(name: str, value: Any, most: float) -> float:
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r:.40}")
    if not 0 <= float(value) <= most or not math.isfinite(value):
        raise ValueError(f"{name} must be from 0 to {most:g}, not {value}")
    return float(value)


def sampler_for(
    vocabulary: int, temperature: float, top_k: int | None, top_p: float | None, seed: Any, device: Any = None
) -> Sampler | None:
    """`None` stands for taking the likeliest token."""
    temperature = _require_number("generate: temperature", temperature, 1e6)
    top_k = 0 if top_k is None else require_count("generate: top_k", top_k)
    top_p = 1 if top_p is None else _require_number("generate: top_p", top_p, 1)
    key = None if seed is None else sg.random.key(require_count("generate: seed", seed, -(2**63)), device=device)
    if temperature < _COLDEST or top_k == 1 or top_p == 0:
        return None
    key = sg.random.key(secrets.randbits(64), device=device) if key is None else key
    kept = top_k if 0 < top_k < vocabulary else None
    nucleus = sg.asarray(top_p * (1 - _SLACK), device=device) if top_p < 1 else None
    tries = next((tries for tries in _TRIES if (1 - top_p) ** tries < _NEGLIGIBLE), None)
    tries = None if kept or nucleus is None else tries
    return Sampler(key, sg.asarray(temperature, device=device), kept, nucleus, tries)


def _draw_by_rejection(logits: sg.Tensor, sampler: Sampler, key: sg.Tensor) -> sg.Tensor:
    """Draw from all tokens, and keep the first draw whose betters have less than `top_p` between them."""
    drawn = sg.random.categorical(key, logits / sampler.temperature, shape=sampler.tries).astype(sg.int32)[:, None]
    own = sg.take(logits, drawn)
    is_better = (logits > own) | ((logits == own) & (sg.arange(logits.shape[0]) < drawn))
    weights = sg.exp((logits - own) / sampler.temperature)  # finite, since a drawn token is near the best
    excess = sg.sum(weights * (is_better.astype(sg.float32) - sampler.top_p), axis=1)
    return drawn[sg.argmin(sg.maximum(excess, 0)), 0]


def _draw(logits: sg.Tensor, sampler: Sampler, key: sg.Tensor) -> sg.Tensor:
    if sampler.tries:
        return _draw_by_rejection(logits, sampler, key)
    scores = logits / sampler.temperature
    if sampler.top_k is None and sampler.top_p is None:
        return sg.random.categorical(key, scores)
    scores, ids = sg.topk(scores, sampler.top_k or scores.shape[0])
    if sampler.top_p is not None:
        shares = sg.nn.softmax(scores, -1)
        scores = sg.where(sg.cumulative_sum(shares) - shares < sampler.top_p, scores, -math.inf)
    return ids[sg.random.categorical(key, scores)]


def choose(logits: sg.Tensor, sampler: Sampler | None, position: sg.Tensor) -> sg.Tensor:
    """The token for `position`. Its random numbers depend on the seed and the position alone."""
    token = sg.argmax(logits) if sampler is None else _draw(logits, sampler, sg.random.fold_in(sampler.key, position))
    return sg.where(sg.isfinite(logits[token]), token.astype(sg.int32), NO_TOKEN)
