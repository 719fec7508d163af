"""The warnings of a `jit` function, each given once."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from shadergrad.core.errors import warn
from shadergrad.transforms import trees
from shadergrad.transforms.attributes import Slot
from shadergrad.transforms.calls import Call
from shadergrad.transforms.variables import is_own_function

MANY_TRACES = 32  # for tensors of the same shapes and types
_MAX_SHAPES = 256


class _Tally(NamedTuple):
    traces: int
    signature: tuple[Any, ...]  # of the last


class Advice:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = getattr(function, "__name__", type(function).__name__)
        self._is_quiet = is_own_function(function)
        self._given: set[str] = set()
        self._tallies: dict[Hashable, _Tally] = {}

    def _warn(self, topic: str, message: str) -> None:
        if topic not in self._given and not self._is_quiet:
            self._given.add(topic)
            warn(f"jit: {self._name} {message}")

    def lost_change(self, label: str) -> None:
        self._warn(
            label,
            f"changes {label}, which a replay can't repeat. Pass the value in and return the new one, assign to a "
            "tensor in place (x[...] = new), or keep it in an attribute of a Module.",
        )

    def changed_setting(self, label: str) -> None:
        self._warn(label, f"was traced with an earlier value of {label}, and goes on using it. Pass it as an argument.")

    def count_trace(self, call: Call, rebound: Slot | None) -> None:
        """`rebound` is the attribute of a captured module that made an earlier trace stale."""
        if len(self._tallies) > _MAX_SHAPES:
            self._tallies.clear()
        shapes = tuple(tensor._value.spec for tensor in call.tensors)
        last = self._tallies.get(shapes, _Tally(0, call.signature))
        self._tallies[shapes] = _Tally(last.traces + 1, call.signature)
        if last.traces == MANY_TRACES:
            self._warn(
                "many traces",
                f"has been traced {MANY_TRACES} times for the same shapes, because {_cause(call, last, rebound)} "
                "keeps changing. Make a number that changes from call to call a tensor.",
            )


def _cause(call: Call, last: _Tally, rebound: Slot | None) -> str:
    if rebound:
        return f"the attribute '{type(rebound.module).__name__}.{rebound.name}'"
    for (path, _), now, before in zip(trees.describe(call.structure), call.signature, last.signature, strict=False):
        if now != before:
            return f"argument {path.partition('.')[2]!r}"
    return "a module's setting or the form of an argument"
