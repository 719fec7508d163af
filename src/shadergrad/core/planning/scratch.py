"""Packing the values that live and die within a stage into few blocks."""

import bisect
import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from shadergrad.core.sizes import example, greatest, identity_key, is_symbolic


class Need(NamedTuple):
    kind: Hashable
    capacity: int
    first: int  # the wave of launches that writes it
    last: int  # the last one that reads it
    is_exact: bool  # the planes of one launch need blocks of equal size


class _Gap(NamedTuple):
    """The waves during which a block is free."""

    first: float
    last: float
    block: int


class _Gaps:
    """The free times of some blocks, for needs that come in the order of their first wave."""

    def __init__(self, gaps: Sequence[_Gap] = ()) -> None:
        self._coming = sorted(gaps)  # a heap
        self._begun: list[tuple[float, int, float]] = []  # last wave, block and first wave, sorted
        self._passed: list[_Gap] = []

    def claim(self, need: Need) -> int | None:
        """The block of the gap that ends soonest among those that hold `need`."""
        while self._coming and self._coming[0].first <= need.first:
            gap = heapq.heappop(self._coming)
            bisect.insort(self._begun, (gap.last, gap.block, gap.first))
        place = bisect.bisect_left(self._begun, (need.last,))
        if place == len(self._begun):
            return None
        last, block, first = self._begun.pop(place)
        self.add_around(need, _Gap(first, last, block))
        return block

    def add_around(self, need: Need, gap: _Gap) -> None:
        if gap.first < need.first:
            self._passed.append(_Gap(gap.first, need.first - 1, gap.block))
        if need.last < gap.last:
            heapq.heappush(self._coming, _Gap(need.last + 1, gap.last, gap.block))

    def left(self) -> list[_Gap]:
        return [*self._passed, *(_Gap(first, last, block) for last, block, first in self._begun), *self._coming]


def pack(needs: Sequence[Need]) -> tuple[list[tuple[Hashable, int]], list[int]]:
    """The blocks' kinds and sizes, and each need's block. Symbolic sizes share blocks as their present values would."""
    if not is_symbolic(*(need.capacity for need in needs)):
        return _pack_numbers(needs)
    _, chosen = _pack_numbers([_for_every_size(need) for need in needs])
    sharing = defaultdict[int, list[Need]](list)
    for need, block in zip(needs, chosen, strict=True):
        sharing[block].append(need)
    groups = [sharing[block] for block in range(len(sharing))]
    return [(group[0].kind, greatest(*(need.capacity for need in group))) for group in groups], chosen


def _for_every_size(need: Need) -> Need:
    """A need that is exact may share a block only with those that are equal to it at every size."""
    kind = (need.kind, identity_key(need.capacity) if need.is_exact else None)
    return need._replace(kind=kind, capacity=example(need.capacity))


def _pack_numbers(needs: Sequence[Need]) -> tuple[list[tuple[Hashable, int]], list[int]]:
    """The largest choose first, and the others fill their gaps.

    It sweeps the waves once for each capacity, and the pool has only eight capacities an octave.
    """
    by_kind = defaultdict[Hashable, list[int]](list)
    for index in sorted(range(len(needs)), key=lambda index: (-needs[index].capacity, needs[index].first)):
        by_kind[needs[index].kind].append(index)
    blocks: list[tuple[Hashable, int]] = []
    chosen = [0] * len(needs)
    for kind, indices in by_kind.items():
        larger = _Gaps()
        for capacity, of_one_size in itertools.groupby(indices, key=lambda index: needs[index].capacity):
            equal = _Gaps()
            for index in of_one_size:
                need = needs[index]
                block = None if need.is_exact else larger.claim(need)
                block = equal.claim(need) if block is None else block
                if block is None:
                    block = len(blocks)
                    blocks.append((kind, capacity))
                    equal.add_around(need, _Gap(0, math.inf, block))
                chosen[index] = block
            larger = _Gaps(larger.left() + equal.left())
    return blocks, chosen
