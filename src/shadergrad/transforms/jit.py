"""`jit`: trace a function once for each signature, then replay it."""

import functools
import itertools
import threading
from collections.abc import Callable, Hashable
from types import MethodType
from typing import Any, Generic, TypeVar

from shadergrad.core.events import recorded
from shadergrad.core.graph.late_float import FloatNeeded
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import open_tapes, recorders
from shadergrad.core.options import current_options, options
from shadergrad.core.sizes import Scope
from shadergrad.ops.transfer import asarray
from shadergrad.transforms import trees
from shadergrad.transforms.advice import Advice
from shadergrad.transforms.calls import NO_AMENDMENT, Amendment, Call, Shortcut, device_of, is_foreign_array
from shadergrad.transforms.compilation import Compilation
from shadergrad.transforms.dynamic import FreeAxes, all_axes
from shadergrad.transforms.grad_tape import is_watched
from shadergrad.transforms.listing import graph_text, shader_texts
from shadergrad.transforms.open_traces import OpenTraces
from shadergrad.transforms.replay import Replay
from shadergrad.transforms.substitution import Substitution
from shadergrad.transforms.tracer import Recording, Tracer

MAX_TRACES = 64

_Result = TypeVar("_Result")
_clock = itertools.count(1)


class Jitted(Generic[_Result]):
    """A function under `jit`. It keeps its most recently used traces."""

    def __init__(self, function: Callable[..., _Result], free_axes: FreeAxes | None = None) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._open_traces = OpenTraces(free_axes, MAX_TRACES) if free_axes else None
        self._advice = Advice(function)
        self._replays: dict[Hashable, Replay] = {}
        self._amendments: dict[Hashable, Amendment] = {}  # by the key that a call has without one
        self._latest: tuple[Replay, Shortcut | None] | None = None
        self._tracing = threading.RLock()  # held to change the tables, never to read them

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> _Result:
        result: _Result
        if recorders.get() is not None:  # the enclosing jit or grad has to see each operation
            return self._call_directly(args, kwargs)
        if self._latest and not kwargs and not open_tapes:  # a loop's calls needn't be taken apart again
            replay, shortcut = self._latest
            if shortcut and shortcut.suits(args) and replay.guards.hold():
                tensors = list(args)
                if not (replay.has_effects and replay.effects.conflicts(tensors, [])):
                    result = replay.run(tensors)
                    return result
        if current_options().check_nan:  # so that the traceback leads to the line
            with options(device=device_of(trees.flatten((args, kwargs))[0])):
                return self._call_directly(args, kwargs)
        call = Call(args, kwargs)
        if call.has_specs:
            raise TypeError("jit: a Spec has no values; pass it to precompile, and tensors to the call")
        if open_tapes and is_watched(*call.tensors):  # by a `grad` in another thread
            return self._call_directly(args, kwargs)
        call, replay = self._replay_for(call, args, kwargs)
        try:
            if open_tapes and is_watched(*(x for x in replay.effects.captured.values() if isinstance(x, Tensor))):
                return self._call_directly(args, kwargs)
            result = replay.run(call.tensors, call.holders, call.floats, call.borrowed)
            return result
        finally:
            self._drop_oldest()  # only now, so that the device needn't wait for it

    def precompile(self, *args: Any, **kwargs: Any) -> Compilation:
        """Start compiling for these arguments, which may be `Spec`s. Nothing runs and nothing is uploaded."""
        return Compilation(self._traced(args, kwargs).plan.start_compiling())

    def graph(self, *args: Any, **kwargs: Any) -> str:
        """The optimised graph for these arguments, which may be `Spec`s, as text. Nothing runs or compiles."""
        return graph_text(self._traced(args, kwargs).plan.graph)

    def shaders(self, *args: Any, **kwargs: Any) -> dict[str, str]:
        """The text of each shader that a replay launches, by kernel name. Nothing runs or compiles."""
        return shader_texts(self._traced(args, kwargs).plan)

    def _call_directly(self, args: Any, kwargs: Any) -> _Result:
        parts = trees.take_apart((args, kwargs))
        if not any(map(is_foreign_array, parts.leaves)):
            return self._function(*args, **kwargs)
        arguments = Substitution(parts, [asarray(leaf) if is_foreign_array(leaf) else leaf for leaf in parts.leaves])
        args, kwargs = arguments.tree
        result: _Result = arguments.finish(self._function(*args, **kwargs))
        return result

    def _traced(self, args: Any, kwargs: Any) -> Replay:
        _, replay = self._replay_for(Call(args, kwargs), args, kwargs)
        self._drop_oldest()
        return replay

    def _replay_for(self, plain: Call, args: Any, kwargs: Any) -> tuple[Call, Replay]:
        call, replay = self._look_up(plain, args, kwargs)
        if replay is None:
            with self._tracing:
                call, replay = self._look_up(plain, args, kwargs)  # another thread may have just made it
                if replay is None:
                    call, replay = self._resize(plain, args, kwargs) or self._trace(plain, call, args, kwargs)
        if self._latest is None or self._latest[0] is not replay:
            replay.last_use = next(_clock)
            has_shortcut = call.is_of_distinct_tensors(args) and not current_options().check_nan
            self._latest = (replay, Shortcut.of(call) if has_shortcut else None)
        return call, replay

    def _look_up(self, call: Call, args: Any, kwargs: Any) -> tuple[Call, Replay | None]:
        if self._amendments and (amendment := self._amendments.get(call.key)):
            call = Call(args, kwargs, amendment)
        replay = self._replays.get(call.key)
        if replay is None or not replay.guards.hold() or (replay.has_effects and replay.effects.conflicts_in(call)):
            return call, None
        return call, replay

    def _resize(self, plain: Call, args: Any, kwargs: Any) -> tuple[Call, Replay] | None:
        """A replay for new sizes, from a trace that left them open."""
        found = self._open_traces.resized(plain, args, kwargs) if self._open_traces else None
        if found:
            self._keep(plain, *found)
        return found

    def _record(self, plain: Call, call: Call) -> tuple[Recording, Replay | None]:
        """One run of the function. There is no replay if it shows that the call has to be amended."""
        opened = None if self._open_traces is None else self._open_traces.opened(call)
        scope = Scope(opened.numbers) if opened and opened.numbers else None
        try:
            recording = Tracer(
                self._function, opened.in_scope(scope) if opened and scope else call, self._advice
            ).record()
            if recording.slots or recording.effects.conflicts_in(call):
                return recording, None
            replay = Replay(recording, call.device, scope)
        finally:
            if scope:
                scope.close()
        if self._open_traces is None or not (opened and scope):
            return recording, replay
        sized = replay.resized(opened.numbers, is_as_traced=True)
        self._open_traces.add(plain, call, replay)
        return recording, sized

    def _trace(self, plain: Call, call: Call, args: Any, kwargs: Any) -> tuple[Call, Replay]:
        """A trace may show that its own arguments were drawn up wrongly. Then they are amended for another."""
        stale = self._replays.get(call.key)
        if stale and stale.guards.hold():  # it is right for other arguments
            call = Call(args, kwargs, call.amendment.extended([], stale.effects.conflicts_in(call)))
        elif stale and call.amendment is not NO_AMENDMENT and not stale.guards.has_assigned_tensor():
            call = plain  # the amendment may name modules that the function no longer reaches
        if not (stale and stale.guards.has_assigned_tensor()):  # new weights are a good reason
            self._advice.count_trace(call, stale.guards.rebound_attribute() if stale else None)
        with recorded("trace", getattr(self, "__name__", "function"), call.device.backend):
            while True:
                try:
                    recording, replay = self._record(plain, call)
                except FloatNeeded:
                    if not call.floats:
                        raise
                    amendment = call.amendment._replace(fixes_floats=True)
                else:
                    if replay:
                        break
                    amendment = call.amendment.extended(recording.slots, recording.effects.conflicts_in(call))
                call = Call(args, kwargs, amendment)
        call.device._counters.traces += 1
        self._keep(plain, call, replay)
        for label in recording.unfollowed:
            self._advice.lost_change(label)
        return call, replay

    def _keep(self, plain: Call, call: Call, replay: Replay) -> None:
        replay.last_use = next(_clock)
        self._replays[call.key] = replay
        self._amendments.pop(plain.key, None)
        if call.amendment is not NO_AMENDMENT:
            self._amendments[plain.key] = call.amendment
        if len(self._amendments) > MAX_TRACES:
            del self._amendments[next(iter(self._amendments))]

    def _drop_oldest(self) -> None:
        if len(self._replays) <= MAX_TRACES:  # nearly always, and then another thread's trace mustn't hold this up
            return
        with self._tracing:
            while len(self._replays) > MAX_TRACES:
                del self._replays[min(self._replays.items(), key=lambda item: item[1].last_use)[0]]


def jit(function: Callable[..., _Result], *, dynamic: bool = False) -> Jitted[_Result]:
    """Trace `function` once for each combination of input shapes and types, optimise it, and replay it.

    Arguments and results may be nested lists, tuples and dicts. Python floats are run-time values; ints,
    bools, strings and `None` select a trace. With `dynamic`, one trace serves every size of the tensor arguments, as
    long as Python code takes the same way for it.

    >>> length = sg.jit(lambda x: sg.sqrt((x * x).sum()))
    >>> length(sg.asarray([3.0, 4.0])).item()
    5.0
    """
    if not callable(function):
        raise TypeError(f"jit: expected a function, got {type(function).__name__}")
    return Jitted(function, all_axes if dynamic else None)
