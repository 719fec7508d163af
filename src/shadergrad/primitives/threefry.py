"""Threefry-2x32 with 20 rounds (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3")."""

import math
from typing import NamedTuple

from shadergrad.core.dtypes import uint32
from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.spec import Shape, Spec, spec_of
from shadergrad.primitives.rules import leading_axes

KEY_PARITY = 0x1BD11BDA
# The key is added in again after each group of rounds.
ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24), (13, 15, 26, 6), (17, 29, 16, 24), (13, 15, 26, 6))


class Threefry(NamedTuple):
    """Element i of `shape` encrypts the counter (0, i)."""

    shape: Shape
    both_words: bool  # along a new last axis; otherwise their exclusive or


def _rule(attrs: Threefry, key: Spec, *first_counter: Spec) -> Spec:
    return spec_of((*attrs.shape, 2) if attrs.both_words else attrs.shape, uint32)


def _by_maps(attrs: Threefry, keys: Tensor, first_counter: Tensor | int = 0) -> Tensor:
    schedule = [keys[..., :1], keys[..., 1:]]
    schedule.append(schedule[0] ^ schedule[1] ^ KEY_PARITY)
    counters = xp.arange(math.prod(attrs.shape), dtype=uint32, device=keys.device)
    a, b = (
        schedule[0],
        counters + (schedule[1] + (first_counter if isinstance(first_counter, int) else first_counter[..., None])),
    )
    for group, rotations in enumerate(ROTATIONS, 1):
        for rotation in rotations:
            a = a + b
            b = ((b << rotation) | (b >> (32 - rotation))) ^ a
        a, b = a + schedule[group % 3], b + schedule[(group + 1) % 3] + group
    return (xp.stack([a, b], axis=-1) if attrs.both_words else a ^ b).reshape(_many_rule(attrs, keys._value.spec).shape)


def _many_rule(attrs: Threefry, keys: Spec, *first_counter: Spec) -> Spec:
    return spec_of((*keys.shape[:-1], *_rule(attrs, keys).shape), uint32)


# `THREEFRY`, for inputs that have the same leading axes.
MANY_THREEFRY = Primitive("many_threefry", _many_rule, decompose=_by_maps, batch=leading_axes)

# Inputs: the key's two words, and optionally one word to add to every counter.
THREEFRY = Primitive("threefry", _rule, batch=lambda use: apply(MANY_THREEFRY, use.attrs, *use.all_mapped()))
