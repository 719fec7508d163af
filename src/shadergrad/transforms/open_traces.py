"""The traces of one `jit` function that left sizes open, from which a new size gets its replay."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from shadergrad.core.spec import Spec
from shadergrad.transforms.calls import NO_AMENDMENT, Amendment, Call
from shadergrad.transforms.dynamic import FreeAxes, OpenCall, axes_of_leaves
from shadergrad.transforms.replay import Replay


class _OpenTrace(NamedTuple):
    """Its keys are those of `OpenCall`s."""

    plain_key: Hashable
    amendment: Amendment
    key: Hashable
    replay: Replay


class OpenTraces:
    """It keeps the `most` that were used last."""

    def __init__(self, free_axes: FreeAxes, most: int) -> None:
        self._free_axes, self._most = free_axes, most
        self._traces: list[_OpenTrace] = []  # the latest used first
        self._latest_axes: tuple[Any, Any] = (None, None)  # a call's structure and ranks, and its leaves' free axes

    def __len__(self) -> int:
        return len(self._traces)

    def opened(self, call: Call) -> OpenCall:
        form = call.structure, [len(item.shape) if isinstance(item, Spec) else None for item in call.signature]
        known, axes = self._latest_axes
        if known != form:
            axes = axes_of_leaves(call, self._free_axes)
            self._latest_axes = form, axes
        return OpenCall(call, axes)

    def add(self, plain: Call, call: Call, replay: Replay) -> None:
        """`call` is `plain` with the amendment that the trace needed."""
        trace = _OpenTrace(self.opened(plain).key, call.amendment, self.opened(call).key, replay)
        self._traces = [trace, *(x for x in self._traces if x.replay.guards.hold())][: self._most]

    def resized(self, plain: Call, args: Any, kwargs: Any) -> tuple[Call, Replay] | None:
        """The call as a trace that serves its sizes has amended it, and a replay for them."""
        opened_plain = self.opened(plain)
        for known in self._traces:
            if known.plain_key != opened_plain.key or not known.replay.guards.hold():
                continue
            call = plain if known.amendment is NO_AMENDMENT else Call(args, kwargs, known.amendment)
            opened = opened_plain if call is plain else self.opened(call)
            if opened.key != known.key or (known.replay.has_effects and known.replay.effects.conflicts_in(call)):
                continue
            if replay := known.replay.resized(opened.numbers):
                self._traces = [known, *(other for other in self._traces if other is not known)]
                return call, replay
        return None
