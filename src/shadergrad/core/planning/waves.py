"""Independent launches side by side, for a device that overlaps those with no barrier between them.

A *wave* is a set of launches of which none uses memory that another writes. A launch that is too small to fill the
GPU then costs little more than the largest one beside it.
"""

from collections.abc import Container, Sequence
from itertools import accumulate

from shadergrad.core.graph.nodes import Node
from shadergrad.core.planning.origins import Origin, accesses_of
from shadergrad.core.sizes import example

_FARTHEST = 16  # waves that a launch moves ahead, which keeps its result near its readers, and planning linear


def _peak(made: list[int], freed: list[int]) -> int:
    return max(total - gone for total, gone in zip(accumulate(made), accumulate(freed, initial=0), strict=False))


def waves_of(nodes: Sequence[Node], kept: Container[Origin]) -> list[int]:
    """For each launch the earliest wave in which no more scratch is alive than at the peak of the given order."""
    home, reads, writes = accesses_of(nodes)
    lasting = {home[origin] for origin in home if origin in kept}
    scratch = {own: example(own[0].spec.nbytes) for own in home if home[own] == own and own not in lasting}
    last_use = {origin: turn for turn in range(len(nodes)) for origin in reads[turn] + writes[turn]}
    dying: list[list[Origin]] = [[] for _ in nodes]
    for origin in scratch:
        dying[last_use[origin]].append(origin)
    made = [sum(scratch.get((node, plane), 0) for plane in range(node.attrs.planes)) for node in nodes]
    peak = _peak(made, [sum(map(scratch.__getitem__, origins)) for origins in dying])

    waves: list[int] = []
    written: dict[Origin, int] = {}  # the last wave that does so
    used: dict[Origin, int] = {}
    alive = [0]  # bytes in each wave, and last in the one that would come next
    for own_reads, own_writes, nbytes, ended in zip(reads, writes, made, dying, strict=True):
        after = max([written.get(x, -1) for x in own_reads] + [used.get(x, -1) for x in own_writes])
        wave = following = len(alive) - 1
        while wave > max(after + 1, following - _FARTHEST) and alive[wave - 1] + nbytes <= peak:
            wave -= 1
        if wave == following:
            alive.append(alive[-1])
        alive[wave:] = [total + nbytes for total in alive[wave:]]
        waves.append(wave)
        written.update(dict.fromkeys(own_writes, wave))
        used.update({origin: max(used.get(origin, -1), wave) for origin in own_reads + own_writes})
        for origin in ended:
            alive[used[origin] + 1 :] = [total - scratch[origin] for total in alive[used[origin] + 1 :]]
    return waves
