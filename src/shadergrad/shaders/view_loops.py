"""A view formula as the body of a loop along one axis, for several outputs and terms at once.

Each value is computed once for all the outputs and terms that it doesn't depend on, and before the loop if it can be.
"""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shadergrad.core.graph.tensor import Tensor
from shadergrad.primitives.view_formulas import ViewFormula
from shadergrad.shaders import types
from shadergrad.shaders.view_formulas import Source, Writer

_NAME = re.compile(r"\b[stx]\d+\b")


class Tile(NamedTuple):
    looped: int  # an axis
    copied: int | None = None  # another, along which an invocation has `copies` outputs
    copies: int = 1
    quads: tuple[int, ...] = ()  # reads that are whole quads along the loop. If there are any, a turn has four terms.

    @property
    def lanes(self) -> int:
        return 4 if self.quads else 1


def axes_of_names(view: ViewFormula) -> dict[str, frozenset[int]]:
    """The axes that each step `s0`, read `x0` and term `t0` depends on."""
    axes = {f"s{place}": own for place, own in enumerate(view.axes_of_steps())}
    for k, read in enumerate(view.reads):
        axes[f"x{k}"] = frozenset().union(*(axes[f"s{x}"] for x in (read.at, read.outside) if x is not None))
    for place, (op, _, args) in enumerate(view.formula.terms):
        names = [] if op == "constant" else [f"{'x' if op == 'input' else 't'}{arg}" for arg in args]
        axes[f"t{place}"] = frozenset().union(*(axes[name] for name in names))
    return axes


class _Body:
    def __init__(self, view: ViewFormula, tile: Tile) -> None:
        self.tile, self.axes = tile, axes_of_names(view)
        self.before, self.inside = list[str](), list[str]()

    def instances(self, name: str) -> Iterator[tuple[int, int]]:
        tile, axes = self.tile, self.axes[name]
        return itertools.product(
            range(tile.copies if tile.copied in axes else 1), range(tile.lanes if tile.looped in axes else 1)
        )

    def renamed(self, text: str, copy: int, lane: int) -> str:
        def instance(match: re.Match[str]) -> str:
            axes = self.axes[match[0]]
            suffixes = {f"_c{copy}": self.tile.copied, f"_l{lane}": self.tile.looped}
            return match[0] + "".join(suffix for suffix, axis in suffixes.items() if axis in axes)

        return _NAME.sub(instance, text)

    def define(self, name: str, kind: str, value: str) -> None:
        lines, indent = (self.inside, 12) if self.tile.looped in self.axes[name] else (self.before, 4)
        line = f"{' ' * indent}let {name}: {kind} = {value};"
        lines += (self.renamed(line, *instance) for instance in self.instances(name))

    def add(self, line: str, copy: int = 0, lane: int = 0) -> None:
        self.inside.append(" " * 12 + self.renamed(line, copy, lane))


def by_turns(view: ViewFormula, tensors: Sequence[Tensor], tile: Tile) -> tuple[str, Source]:
    """For view_reduce.wgsl: the text before the loop, and that inside it, which combines into `run0`, `run1`, ..."""
    writer, body, terms = Writer(view, tensors), _Body(view, tile), view.formula.terms
    for lane in range(tile.lanes):
        body.add(f"let s{tile.looped} = {tile.lanes} * turn + {lane};", lane=lane)
    for place in range(len(view.shape), len(view.steps)):
        body.define(f"s{place}", "i32", writer.step(place, "s{}".format))
    for k, term in enumerate(term for term in terms if term.op == "input"):
        read, kind = view.reads[k], types.scalar_type(term.dtype)
        if k not in tile.quads:
            body.define(f"x{k}", kind, writer.read(read, "s{}".format))
            continue
        for copy, lane in body.instances(f"x{k}"):
            if lane == 0:
                body.add(f"let quad{k}_{copy} = source{read.source}_quad(s{read.at} >> 2u);", copy)
            body.add(f"let x{k}: {kind} = quad{k}_{copy}.{'xyzw'[lane]};", copy, lane)
    for place, term in enumerate(terms):
        body.define(f"t{place}", types.scalar_type(term.dtype), writer.term(term))
    for copy in range(tile.copies):
        values = (body.renamed(f"t{len(terms) - 1}", copy, lane) for lane in range(tile.lanes))
        body.add(f"run{copy} = combined(run{copy}, {functools.reduce('combined({}, {})'.format, values)});")
    return "\n".join(body.before), writer.source("\n".join(body.inside))
