"""How fast each pair of a head turns with the position, under each kind of scaling."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shadergrad.llm.settings import flag, number, table

_Vector = NDArray[np.float64]
_Settings = Mapping[str, Any]
_ORIGINAL_LENGTH = "original_max_position_embeddings"
_OUTSIDE = ("rope_theta", "partial_rotary_factor", _ORIGINAL_LENGTH)  # where older configs have them
_COMMON = {*_OUTSIDE, "rope_type", "type", "factor", "finetuned"}


class Rotary(NamedTuple):
    frequencies: tuple[float, ...]  # in radians a position
    amplitude: float = 1.0


def _unscaled(frequencies: _Vector, settings: _Settings) -> Rotary:
    if number(settings, "factor", 1) != 1:
        raise ValueError("the rotary settings have a factor, but no type of scaling")
    return Rotary(tuple(frequencies))


def _linear(frequencies: _Vector, settings: _Settings) -> Rotary:
    return Rotary(tuple(frequencies / number(settings, "factor")))


def _blended(frequencies: _Vector, factor: float, slowed_share: _Vector) -> tuple[float, ...]:
    share = np.clip(slowed_share, 0, 1)
    return tuple(frequencies * (1 - share + share / factor))


def _llama3(frequencies: _Vector, settings: _Settings) -> Rotary:
    """Pairs that turn less than `low` times in the original length slow down, and those above `high` times don't."""
    low, high = number(settings, "low_freq_factor"), number(settings, "high_freq_factor")
    turns = frequencies * number(settings, _ORIGINAL_LENGTH) / math.tau
    return Rotary(_blended(frequencies, number(settings, "factor"), (high - turns) / max(high - low, 1e-9)))


def _yarn(frequencies: _Vector, settings: _Settings) -> Rotary:
    """The same idea, but linear in the pair's index, and with larger scores."""
    factor, pairs = number(settings, "factor"), len(frequencies)

    def pair_that_turns(times: float) -> float:
        return pairs * math.log(number(settings, _ORIGINAL_LENGTH) / (times * math.tau), settings["rope_theta"])

    def growth(rate: float) -> float:
        return 1 + 0.1 * rate * math.log(max(factor, 1))

    first, last = pair_that_turns(number(settings, "beta_fast", 32)), pair_that_turns(number(settings, "beta_slow", 1))
    if flag(settings, "truncate", True):
        first, last = math.floor(first), math.ceil(last)
    first, last = max(first, 0), min(last, 2 * pairs - 1)
    amplitude = growth(1)
    if settings.get("mscale") and settings.get("mscale_all_dim"):
        amplitude = growth(number(settings, "mscale")) / growth(number(settings, "mscale_all_dim"))
    slowed_share = (np.arange(pairs, dtype=np.float64) - first) / (last - first or 1e-3)
    return Rotary(_blended(frequencies, factor, slowed_share), number(settings, "attention_factor", amplitude))


# Each type's rule, and the settings that only it reads.
_TYPES = {
    "default": (_unscaled, ()),
    "linear": (_linear, ()),
    "llama3": (_llama3, ("low_freq_factor", "high_freq_factor")),
    "yarn": (_yarn, ("beta_fast", "beta_slow", "truncate", "attention_factor", "mscale", "mscale_all_dim")),
}


def rotary_of(config: _Settings, head_size: int) -> Rotary:
    newer, older = (table(config, name) for name in ("rope_parameters", "rope_scaling"))
    nested = older or newer
    settings = {_ORIGINAL_LENGTH: config["max_position_embeddings"]}
    for source in ({name: config.get(name) for name in _OUTSIDE}, newer, older):
        settings |= {name: value for name, value in source.items() if value is not None}
    kind = str(nested.get("rope_type") or nested.get("type") or "default")
    if kind not in _TYPES:
        raise ValueError(f"the rotary type {kind!r} is not supported; these are: {', '.join(_TYPES)}")
    rule, own_settings = _TYPES[kind]
    if unknown := sorted(settings.keys() - _COMMON - set(own_settings)):
        raise ValueError(f"the rotary setting {unknown[0]} is not supported with the type {kind!r}")
    if number(settings, "partial_rotary_factor", 1) != 1:
        raise ValueError("the setting partial_rotary_factor is not supported: whole heads are turned")
    if head_size % 2 or number(settings, "rope_theta") <= 1:
        raise ValueError(f"heads of size {head_size} can't be turned in pairs by rope_theta {settings['rope_theta']}")
    return rule(number(settings, "rope_theta") ** (-np.arange(0, head_size, 2) / head_size), settings)
