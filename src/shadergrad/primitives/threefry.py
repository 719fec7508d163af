"""Threefry-2x32 with 20 rounds (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3")."""

from typing import NamedTuple

from shadergrad.core.dtypes import uint32
from shadergrad.core.graph.primitive import Primitive
from shadergrad.core.spec import Shape, Spec, spec_of

KEY_PARITY = 0x1BD11BDA
# The key is added in again after each group of rounds.
ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24), (13, 15, 26, 6), (17, 29, 16, 24), (13, 15, 26, 6))


class Threefry(NamedTuple):
    """Element i of `shape` encrypts the counter (0, i)."""

    shape: Shape
    both_words: bool  # along a new last axis; otherwise their exclusive or


def _rule(attrs: Threefry, key: Spec, *first_counter: Spec) -> Spec:
    return spec_of((*attrs.shape, 2) if attrs.both_words else attrs.shape, uint32)


# Inputs: the key's two words, and optionally one word to add to every counter.
THREEFRY = Primitive("threefry", _rule)
