"""Changing several tensors and containers as one step, and telling traces that something has changed."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from itertools import starmap
from operator import call
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from shadergrad.core.graph.nodes import Node
    from shadergrad.core.graph.tensor import Tensor
    from shadergrad.core.runtime.storage import StoredValue

# A function that is written in C, followed by its arguments.
Write: TypeAlias = tuple[Any, ...]


class _Latest:
    """Each field becomes a new object after a change, so a replay that has seen it needn't look at what it captured."""

    __slots__ = ("assignment", "rebinding")

    def __init__(self) -> None:
        self.assignment = object()  # to any tensor
        self.rebinding = object()  # of any module's attribute


latest = _Latest()


def commit(tensors: Iterable[Tensor], values: Iterable[StoredValue | Node], others: Iterable[Write] = ()) -> None:
    """Give each tensor its value and make the other writes: all of it or, under Ctrl-C, none.

    Python handles a signal only between bytecodes, and none runs while `deque` drains a chain of built-ins.
    """
    writes: list[Write] = [(setattr, tensor, "_value", value) for tensor, value in zip(tensors, values, strict=True)]
    writes += others
    writes.append((setattr, latest, "assignment", object()))
    deque(starmap(call, writes), maxlen=0)
