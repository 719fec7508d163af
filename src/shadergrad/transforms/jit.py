"""`jit`: trace a function once for each signature, then replay it."""

import functools
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from types import MethodType
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from shadergrad.core.events import recorded
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import recorders
from shadergrad.core.options import current_options, options
from shadergrad.core.planning.kernels import registry
from shadergrad.core.runtime.device import Device
from shadergrad.core.runtime.discovery import as_device
from shadergrad.core.spec import Spec
from shadergrad.ops.transfer import asarray, from_host, host_array
from shadergrad.transforms import trees
from shadergrad.transforms.compilation import Compilation
from shadergrad.transforms.listing import graph_text, shader_texts
from shadergrad.transforms.replay import Replay, Static

MAX_TRACES = 64

_Result = TypeVar("_Result")


def _is_foreign_array(leaf: Any) -> bool:
    return hasattr(leaf, "__array__") and not isinstance(leaf, Tensor | float | type) and hasattr(leaf, "shape")


def _device_of(leaves: list[Any]) -> Device:
    found = {leaf._value.device for leaf in leaves if isinstance(leaf, Tensor)}
    if len(found) > 1:
        raise ValueError(f"jit: the arguments are on {' and '.join(sorted(map(str, found)))}; move some with to_device")
    return found.pop() if found else as_device()


def _signature_item(leaf: Any) -> Any:
    if isinstance(leaf, Tensor):
        return leaf._value.spec
    if isinstance(leaf, float):
        return float
    if isinstance(leaf, Spec):
        return leaf
    if not isinstance(leaf, Hashable):
        raise TypeError(f"jit: an argument of type {type(leaf).__name__} is no tensor, container or hashable value")
    return Static(leaf)


class _Key(NamedTuple):
    """What selects a trace."""

    structure: trees.Structure
    signature: tuple[Any, ...]
    device: Device
    planning: str
    replacements: int

    def is_for_tensors_alone(self) -> bool:
        """Whether the arguments were one or more tensors, given by position."""
        flat = trees.flatten(((None,) * len(self.signature), {}))[1]
        return self.structure == flat and set(map(type, self.signature)) == {Spec}

    def suits(self, args: tuple[Any, ...]) -> bool:
        """For a key that is for tensors alone."""
        _, specs, device, planning, replacements = self
        if len(args) != len(specs) or planning != current_options().planning or replacements != registry.replacements:
            return False
        for position, x in enumerate(args):
            if type(x) is not Tensor or x._value.spec != specs[position] or x._value.device is not device:
                return False
        return True


class Jitted(Generic[_Result]):
    """A function under `jit`. It keeps its most recently used traces."""

    def __init__(self, function: Callable[..., _Result]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._replays: OrderedDict[Hashable, Replay] = OrderedDict()
        self._latest: tuple[Replay, _Key | None] | None = None  # with its key, if that allows the shortcut
        self._lock = threading.RLock()

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> _Result:
        result: _Result
        if self._latest and not kwargs and recorders.get() is None:  # a loop's calls needn't be taken apart again
            replay, key = self._latest
            if key and key.suits(args) and replay.is_current():
                result = replay.run(list(args), ())
                return result
        leaves, structure = trees.flatten((args, kwargs))
        if recorders.get() is not None:  # the enclosing jit or grad has to see each operation
            return self._call_directly(leaves, structure)
        device = _device_of(leaves)
        if current_options().check_nan:  # so that the traceback leads to the line
            with options(device=device):
                return self._call_directly(leaves, structure)
        borrowed = self._borrow_arrays(leaves, device)
        if any(isinstance(leaf, Spec) for leaf in leaves):
            raise TypeError("jit: a Spec has no values; pass it to precompile, and tensors to the call")
        replay = self._replay(leaves, structure, device)
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        result = replay.run(tensors, [float(leaf) for leaf in leaves if isinstance(leaf, float)])
        if borrowed:
            _stop_sharing(result, replay.changed_by_run(tensors), borrowed)
        return result

    def precompile(self, *args: Any, **kwargs: Any) -> Compilation:
        """Start compiling for these arguments, which may be `Spec`s. Nothing runs and nothing is uploaded."""
        return Compilation(self._traced(args, kwargs).plan.start_compiling())

    def graph(self, *args: Any, **kwargs: Any) -> str:
        """The optimised graph for these arguments, which may be `Spec`s, as text. Nothing runs or compiles."""
        return graph_text(self._traced(args, kwargs).plan.graph)

    def shaders(self, *args: Any, **kwargs: Any) -> dict[str, str]:
        """The text of each shader that a replay launches, by kernel name. Nothing runs or compiles."""
        return shader_texts(self._traced(args, kwargs).plan)

    def _call_directly(self, leaves: list[Any], structure: trees.Structure) -> _Result:
        args, kwargs = trees.unflatten(structure, (asarray(x) if _is_foreign_array(x) else x for x in leaves))
        return self._function(*args, **kwargs)

    def _traced(self, args: Any, kwargs: Any) -> Replay:
        leaves, structure = trees.flatten((args, kwargs))
        device = _device_of(leaves)
        self._borrow_arrays(leaves, device)
        return self._replay(leaves, structure, device)

    @staticmethod
    def _borrow_arrays(leaves: list[Any], device: Device) -> list[Any]:
        """Turn foreign arrays into tensors in place. They are only read during the call, so they aren't copied."""
        borrowed = []
        for index, leaf in enumerate(leaves):
            if type(leaf) is not Tensor and _is_foreign_array(leaf):
                borrowed.append(host_array(leaf, copy=False))
                leaves[index] = from_host(borrowed[-1], device)
        return borrowed

    def _replay(self, leaves: list[Any], structure: trees.Structure, device: Device) -> Replay:
        signature = tuple(map(_signature_item, leaves))
        key = (structure, signature, device, current_options().planning, registry.replacements)
        with self._lock:
            replay = self._replays.get(key)
            if replay is None or not replay.is_current():
                with recorded("trace", getattr(self, "__name__", "function"), device.backend):
                    replay = self._replays[key] = Replay(self._function, structure, signature, device)
                if len(self._replays) > MAX_TRACES:
                    self._replays.popitem(last=False)
            if self._latest is None or self._latest[0] is not replay:
                self._replays.move_to_end(key)
                named = _Key(*key)  # only here: a plain tuple is quicker to make for each lookup
                has_shortcut = named.is_for_tensors_alone() and not current_options().check_nan
                self._latest = (replay, named if has_shortcut else None)
        return replay


def _stop_sharing(result: Any, changed: list[Tensor], borrowed: list[Any]) -> None:
    """A result may be an argument passed through, or on the host a view of one."""
    for leaf in trees.flatten(result)[0] + changed:
        if isinstance(leaf, Tensor):
            storage = leaf._value.storage
            if storage.host is not None and any(np.may_share_memory(storage.host, array) for array in borrowed):
                storage.host = storage.host.copy()


def jit(function: Callable[..., _Result]) -> Jitted[_Result]:
    """Trace `function` once for each combination of input shapes and types, optimise it, and replay it.

    Arguments and results may be nested lists, tuples and dicts. Python floats are run-time values; ints,
    bools, strings and `None` select a trace.
    """
    if not callable(function):
        raise TypeError(f"jit: expected a function, got {type(function).__name__}")
    return Jitted(function)
