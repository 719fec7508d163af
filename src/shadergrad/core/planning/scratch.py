"""Packing the values that live and die within a stage into few blocks."""

import bisect
from collections.abc import Hashable, Sequence
from typing import NamedTuple


class Need(NamedTuple):
    kind: Hashable
    capacity: int
    first: int  # the launch that writes it
    last: int  # the last one that reads it
    is_exact: bool  # the planes of one launch need blocks of equal size


class _Block:
    def __init__(self, need: Need) -> None:
        self.kind, self.capacity = need.kind, need.capacity
        self.busy: list[tuple[int, int]] = []  # sorted, and without overlaps

    def claim(self, need: Need) -> bool:
        if self.kind != need.kind or (need.is_exact and self.capacity != need.capacity):
            return False
        after = bisect.bisect(self.busy, (need.last + 1,))
        if after and self.busy[after - 1][1] >= need.first:
            return False
        self.busy.insert(after, (need.first, need.last))
        return True


def pack(needs: Sequence[Need]) -> tuple[list[tuple[Hashable, int]], list[int]]:
    """The blocks' kinds and sizes, and each need's block. The largest choose first, and the others fill their gaps."""
    blocks: list[_Block] = []
    chosen = [0] * len(needs)
    for index in sorted(range(len(needs)), key=lambda index: -needs[index].capacity):
        found = next((place for place, block in enumerate(blocks) if block.claim(needs[index])), None)
        if found is None:
            found = len(blocks)
            blocks.append(_Block(needs[index]))
            blocks[-1].claim(needs[index])
        chosen[index] = found
    return [(block.kind, block.capacity) for block in blocks], chosen
