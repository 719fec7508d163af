"""A parsed graph, and how it runs.

The steps are traced in order under `jit`. A step that needs a number which exists only at run time ends the trace:
that segment is replayed, the step runs on its results, and the next segment starts after it.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

import shadergrad as sg
from shadergrad.core.errors import BackendError, TracingError
from shadergrad.core.graph.nodes import Node, in_order
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import current_trace, recording
from shadergrad.core.sizes import example
from shadergrad.onnx.limits import check_size, tensor_budget
from shadergrad.onnx.precision import stored_in_float16
from shadergrad.onnx.registry import Operator
from shadergrad.onnx.size_arrays import SizeArray, arithmetic, converted, moved
from shadergrad.onnx.values import (
    MAX_HOST_ELEMENTS,
    Constant,
    UnsupportedError,
    Value,
    boxed,
    dtype_of,
    opened,
    read,
    tensor,
    unboxed,
)
from shadergrad.transforms import trees
from shadergrad.transforms.compilation import Compilation
from shadergrad.transforms.dynamic import all_axes
from shadergrad.transforms.jit import Jitted

_ERROR_TYPES = (
    UnsupportedError,
    TracingError,
    BackendError,
    FloatingPointError,
    MemoryError,
    IndexError,
    TypeError,
    ValueError,
)


class Settings(NamedTuple):
    float16: bool
    max_tensor_bytes: int

    @contextmanager
    def applied(self) -> Iterator[None]:
        token = tensor_budget.set(self.max_tensor_bytes)
        try:
            yield
        finally:
            tensor_budget.reset(token)


class Step(NamedTuple):
    """A node. The name "" is an input or output left out. `captures` are the outer values its subgraphs use."""

    label: str
    operator: Operator
    attributes: Mapping[str, Any]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    captures: tuple[str, ...] = ()


class Body(NamedTuple):
    """A subgraph with the outer values that it uses: what an operator gets for a graph attribute."""

    graph: Graph
    scope: Mapping[str, Value]

    def __call__(self, *inputs: Value) -> list[Value]:
        graph = self.graph
        if len(inputs) != len(graph.inputs):
            raise ValueError(f"a subgraph takes {len(graph.inputs)} inputs, and is given {len(inputs)}")
        values = {name: self.scope[name] for name in graph.captures} | dict(zip(graph.inputs, inputs, strict=True))
        if current_trace():
            return graph.inline(values)
        return [unboxed(value) for value in graph.run({name: boxed(value) for name, value in values.items()})]


def _call(step: Step, arguments: Sequence[Value]) -> list[Value]:
    operator, attributes, count = step.operator, step.attributes, len(step.inputs)
    inputs = list(arguments[:count])
    for index, value in enumerate(inputs):
        if value is not None:
            if isinstance(value, SizeArray) and index in operator.reads | operator.peeks:
                if not operator.takes_sizes:
                    inputs[index] = read(value) if index in operator.reads else tensor(value)
            elif index in operator.reads:
                inputs[index] = read(value)
            elif not operator.structural and index not in operator.peeks:
                inputs[index] = tensor(value)
    if operator.splits:
        scope = dict(zip(step.captures, arguments[count:], strict=True))
        attributes = {name: Body(x, scope) if isinstance(x, Graph) else x for name, x in attributes.items()}
    with np.errstate(all="ignore"):
        result = operator.function(*inputs, **attributes)
    results = list(result) if isinstance(result, tuple) else [result]
    if len(results) < len(step.outputs):
        raise ValueError(f"has {len(step.outputs)} outputs, and gives only {len(results)}")
    return results[: len(step.outputs)]


def _check_sizes(results: list[Value], checked: set[Node]) -> None:
    """Tracing has allocated nothing yet, so this is in time."""
    traced = (x._value for x in results if isinstance(x, Tensor) and isinstance(x._value, Node))
    for node in in_order(traced, checked):
        checked.add(node)
        if node.primitive is not None:
            check_size(node.spec.shape, node.spec.dtype.itemsize)
    for value in results:
        if isinstance(value, np.ndarray):
            check_size(value.shape, 0)


def _on_host(step: Step, arguments: Sequence[Value]) -> list[Value]:
    with recording(None), sg.options(device="cpu"):
        return [None if x is None else read(x) for x in _call(step, arguments)]


def _on_sizes(step: Step, arguments: Sequence[Value]) -> list[Value] | None:
    """For host values with a `SizeArray` among them: the results as host values too, if this step allows it."""
    name = step.operator.name
    if name in ("Concat", "Gather", "Slice", "Split"):
        count = len(arguments) if name == "Concat" else 1
        parts, others = arguments[:count], arguments[count:]
        if any(isinstance(x, SizeArray) for x in parts) and sum(x.size for x in parts) <= MAX_HOST_ELEMENTS:
            return moved(
                parts, lambda *positions: _on_host(step, [*positions, *(x if x is None else read(x) for x in others)])
            )
        return None
    if any(x is None for x in arguments) or math.prod(x.size for x in arguments) > MAX_HOST_ELEMENTS:
        return None
    if name == "Cast":
        result = converted(arguments[0], dtype_of(step.attributes["to"]))
    else:
        result = arithmetic(name, arguments, step.attributes)
    return None if result is None else [result]


def _suits_the_host(x: Tensor) -> bool:
    """Steps on the host would round to float16 one by one. Single numbers stay there, as passes look for those."""
    return x.size <= (1 if x.dtype == sg.float16 else MAX_HOST_ELEMENTS)


def _trace(step: Step, arguments: Sequence[Value], checked: set[Node]) -> list[Value]:
    is_on_host = all(x is None or isinstance(x, np.ndarray | SizeArray) for x in arguments)
    has_sizes = any(isinstance(x, SizeArray) for x in arguments)
    if is_on_host and has_sizes and (found := _on_sizes(step, arguments)) is not None:
        return found
    results = _call(step, arguments)
    _check_sizes(results, checked)
    is_foldable = is_on_host and not has_sizes and not step.operator.structural
    if is_foldable and all(x is None or _suits_the_host(x) for x in results):
        return _on_host(step, arguments)
    return results


def _explained(error: Exception, step: Step, arguments: Sequence[Value]) -> Exception:
    kind = next((kind for kind in _ERROR_TYPES if isinstance(error, kind)), ValueError)
    specs = ", ".join(
        f"{x.dtype}{list(example(x.shape))}" for x in arguments[: len(step.inputs)] if hasattr(x, "shape")
    )
    cause = error if isinstance(error, kind) else f"its inputs or attributes are not valid ({error!r})"
    return kind(f"{step.label} on ({specs}): {cause}")


def _apart(method: Callable[..., Any], *arguments: Any) -> Any:
    """The method's results as new tensors, since a caller may assign to one that is also a feed or a weight."""
    leaves, structure = trees.flatten(method(*arguments))
    return trees.unflatten(structure, [leaf.copy() if isinstance(leaf, Tensor) else leaf for leaf in leaves])


class Graph:
    def __init__(
        self,
        steps: Sequence[Step],
        inputs: Sequence[str],
        outputs: Sequence[str],
        captures: Sequence[str],
        constants: Mapping[str, Value],
        settings: Settings,
    ) -> None:
        self.steps, self.inputs, self.outputs, self.captures = steps, inputs, outputs, captures
        self.constants, self.settings = constants, settings
        self._last_use = {name: at for at, step in enumerate(steps) for name in step.inputs + step.captures}
        self._last_use.update(dict.fromkeys(outputs, len(steps)))
        self._jitted: dict[tuple[str, int], Jitted[Any]] = {}
        self.has_split = False  # in any trace so far
        self.free_axes: Mapping[str, Mapping[int, Hashable]] = {}  # of the inputs that the model declares a shape for
        self._first = Jitted(functools.partial(_apart, self._segment, 0), self._free_axes)

    def run(self, values: dict[str, Value]) -> list[Value]:
        """The outputs. Host values come and go boxed, so a NumPy array among `values` is data."""
        position, *rest = self._first(values)
        while position is not None:
            values = rest[0]
            values.update(self._run_between_segments(position, values))
            position, *rest = self._jit(self._segment, position + 1)(values)
        return list(rest)

    def precompile(self, values: dict[str, Value]) -> Compilation:
        return self._first.precompile(values)

    def inline(self, values: dict[str, Value]) -> list[Value]:
        """Add all steps to the current trace."""
        checked = {x._value for x in values.values() if isinstance(x, Tensor) and isinstance(x._value, Node)}
        for step in self.steps:
            self._advance(step, values, checked)
        return [self._value(name, values) for name in self.outputs]

    def _free_axes(self, path: str, rank: int) -> Mapping[int, Hashable]:
        declared = self.free_axes.get(path.removeprefix("0.0."))  # the first argument is the dict of inputs
        return all_axes(path, rank) if declared is None else declared

    def _jit(self, method: Callable[..., Any], position: int) -> Jitted[Any]:
        key = (method.__name__, position)
        if key not in self._jitted:
            self._jitted.setdefault(key, Jitted(functools.partial(_apart, method, position), all_axes))
        return self._jitted[key]

    def _value(self, name: str, values: Mapping[str, Value], as_stored: bool = False) -> Value:
        if name in values:
            return values[name]
        value = self.constants[name] if name else None
        return value.tensor() if isinstance(value, Constant) and not as_stored else value

    def _advance(self, step: Step, values: dict[str, Value], checked: set[Node]) -> None:
        as_stored = step.operator.constants
        arguments = [self._value(name, values, at in as_stored) for at, name in enumerate(step.inputs + step.captures)]
        try:
            results = _trace(step, arguments, checked)
        except Exception as error:
            raise _explained(error, step, arguments) from error
        values.update((name, result) for name, result in zip(step.outputs, results, strict=True) if name)

    def _segment(self, start: int, given: dict[str, Value]) -> tuple[Any, ...]:
        """Where it stopped and the values still needed there, or `None` and the graph's outputs."""
        values = {name: unboxed(value) for name, value in given.items()}
        checked: set[Node] = set()
        with self.settings.applied():
            for position in range(start, len(self.steps)):
                try:
                    if not current_trace():  # under grad alone, steps run at once
                        values |= {name: unboxed(x) for name, x in self._run_between_segments(position, values).items()}
                        continue
                    self._advance(self.steps[position], values, checked)
                except TracingError:
                    self.has_split = True
                    live = {name: x for name, x in values.items() if self._last_use.get(name, -1) >= position}
                    return position, self._stored({name: boxed(value) for name, value in live.items()}, given)
        return None, *self._stored([boxed(self._value(name, values)) for name in self.outputs], given)

    def _stored(self, results: Any, given: Any) -> Any:
        if not current_trace():
            return results
        leaves, structure = trees.flatten(results)
        outputs, inputs = ([x for x in group if isinstance(x, Tensor)] for group in (leaves, trees.flatten(given)[0]))
        rebuilt = iter(stored_in_float16(outputs, inputs, self.settings.float16))
        return trees.unflatten(structure, [next(rebuilt) if isinstance(leaf, Tensor) else leaf for leaf in leaves])

    def _run_between_segments(self, position: int, values: Mapping[str, Value]) -> dict[str, Value]:
        step = self.steps[position]
        arguments = [unboxed(self._value(name, values)) for name in step.inputs + step.captures]
        try:
            with self.settings.applied():
                if step.operator.splits:
                    results = boxed(_call(step, arguments))
                else:
                    given = [boxed(self._value(name, values)) for name in step.inputs]
                    for at in step.operator.reads:
                        if at < len(given) and isinstance(given[at], Tensor):
                            given[at] = (opened if step.operator.takes_sizes else boxed)(read(given[at]))
                    results = self._jit(self._lone_step, position)(given)
        except Exception as error:
            raise _explained(error, step, arguments) from error
        return {name: result for name, result in zip(step.outputs, results, strict=True) if name}

    def _lone_step(self, position: int, arguments: list[Value]) -> Value:
        """What was read back selects a trace of this step alone, so a new value doesn't trace all that follows."""
        results = _call(self.steps[position], unboxed(arguments))
        _check_sizes(results, set())
        return boxed(results)
