"""`vmap`: trace a function for one example, and run it on all."""

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from shadergrad.core.graph.tensor import Tensor, assign_all
from shadergrad.core.sizes import as_int
from shadergrad.core.spec import as_axis, spec_of
from shadergrad.ops.manipulation import moveaxis
from shadergrad.transforms import trees
from shadergrad.transforms.batching import as_mapped, evaluate_mapped, is_mapped
from shadergrad.transforms.bodies import device_for, trace_bodies
from shadergrad.transforms.holders import table_of
from shadergrad.transforms.layouts import Layout, at, tensor_of
from shadergrad.transforms.records import is_dataclass


def _entries(axes: Any, layout: Layout, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """By path. A dataclass of axes holds no tensor, so it is opened here. Its fields for settings are passed over."""
    for path, axis in trees.named_leaves("vmap", axes).items():
        path = prefix + path
        if is_dataclass(type(axis)):
            inside = f"{path}." if path else ""
            names = {each.removeprefix(inside).partition(".")[0] for each in layout.paths if each.startswith(inside)}
            yield from _entries({name: x for name, x in table_of(axis).items() if name in names}, layout, inside)
        else:
            yield path, axis


def _axes_for(name: str, axes: Any, layout: Layout) -> list[int | None]:
    """For each of the data, the entry of `axes` at its path or at that of a container around it."""
    given = dict(_entries(axes, layout))
    for axis in given.values():
        if axis is not None and (isinstance(axis, bool) or not hasattr(axis, "__index__")):
            raise TypeError(f"vmap: {name} holds ints and None, not {axis!r}")
    found, unused = [], {path for path, axis in given.items() if path and axis is not None}
    for path in layout.paths:
        key = path
        while key and key not in given:
            key = key.rpartition(".")[0]
        if key not in given:
            raise ValueError(f"vmap: {name} {axes!r} has no entry for the value{at(path)}")
        found.append(given[key])
        unused.discard(key)
    if unused and (unused := {key for key in unused if not _leads_to_nothing(key, layout)}):
        raise ValueError(f"vmap: {name} has an entry{at(min(unused))}, where there is no value")
    return found


def _leads_to_nothing(key: str, layout: Layout) -> bool:
    """Whether the path is that of a leaf without data, such as `None`, or of one of a call's arguments."""
    paths = (path for path, _ in trees.describe(layout.parts.structure))
    return any(f"{path}.".startswith(f"{key}.") for path in paths) or (key.isdigit() and int(key) < _count(layout))


def _count(layout: Layout) -> int:
    return len(layout.parts.structure[2]) if layout.parts.structure else 0


class _Arguments:
    """A call's arguments, and each distinct tensor that is mapped, with its axis moved to the front."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any], in_axes: Any) -> None:
        if isinstance(in_axes, tuple | list) and len(in_axes) != len(args):
            raise ValueError(f"vmap: in_axes has {len(in_axes)} entries for {len(args)} positional argument(s)")
        self._args, self._names = (*args, *kwargs.values()), list(kwargs)
        self._layout = layout = Layout.of(self._args)
        each = in_axes if isinstance(in_axes, tuple | list) else [in_axes] * len(args)
        axes = _axes_for("in_axes", (*each, *[0] * len(kwargs)), layout)
        self.device = device_for([x for x in layout.data if isinstance(x, Tensor)])
        self.sources: list[tuple[Any, int]] = []
        self.tensors: list[Tensor] = []
        self._numbers: list[int | None] = []
        self.sizes: dict[str, int] = {}
        known: dict[tuple[int, int], int] = {}
        for leaf, axis, path in zip(layout.data, axes, layout.paths, strict=True):
            if axis is None:
                self._numbers.append(None)
                continue
            x = tensor_of(leaf, self.device)
            axis = as_axis(f"vmap, for the argument{at(path)}", axis, x.shape)
            self._numbers.append(known.setdefault((id(leaf), axis), len(known)))
            if len(known) > len(self.tensors):
                self.sources.append((leaf, axis))
                self.tensors.append(moveaxis(x, axis, 0))
                self.sizes[path] = x.shape[axis]

    def call(self, function: Callable[..., Any], examples: Sequence[Tensor]) -> Any:
        layout = self._layout
        data = [
            leaf if number is None else examples[number]
            for leaf, number in zip(layout.data, self._numbers, strict=True)
        ]
        mapped = {
            int(path.partition(".")[0]) for path, x in zip(layout.paths, self._numbers, strict=True) if x is not None
        }
        given = [new if place in mapped else self._args[place] for place, new in enumerate(layout.build(data))]
        count = len(given) - len(self._names)
        return function(*given[:count], **dict(zip(self._names, given[count:], strict=True)))


def _common_size(sizes: dict[str, int], axis_size: int | None) -> int:
    if axis_size is not None:
        sizes = {"axis_size": as_int(axis_size), **sizes}
    if not sizes:
        raise ValueError("vmap: no argument is mapped; give an axis in in_axes, or axis_size")
    first, *others = sizes.values()
    if first < 0 or any(size != first for size in others):
        raise ValueError(f"vmap: the mapped axes must have one size, and by argument they have {sizes}")
    return first


def _mapped_call(function: Callable[..., Any], arguments: _Arguments, size: int, out_axes: Any) -> Any:
    layouts: list[Layout] = []
    assigned: list[int] = []

    def one_example(*examples: Tensor) -> list[Tensor]:
        before = [x._value for x in examples]
        layouts.append(Layout.of(arguments.call(function, examples)))
        assigned.extend(number for number, x in enumerate(examples) if x._value is not before[number])
        return [*(tensor_of(y, arguments.device) for y in layouts[0].data), *(examples[number] for number in assigned)]

    specs = [spec_of(x.shape[1:], x.dtype) for x in arguments.tensors]
    traced = trace_bodies([one_example], specs, arguments.device)
    traced.check(arguments.tensors)
    (layout,), body = layouts, traced.body
    axes = _axes_for("out_axes", out_axes, layout)
    outputs = evaluate_mapped(body, [*arguments.tensors, *traced.state, *traced.closed], size)
    pairs = list(zip(outputs, body.outputs, strict=True))
    results = []
    for (y, spec), axis, path in zip(pairs, axes, layout.paths, strict=False):
        if axis is None and is_mapped(y, spec):
            raise ValueError(f"vmap: out_axes is None for the result{at(path)}, which depends on a mapped argument")
        results.append(
            y if axis is None else moveaxis(as_mapped(y, spec, size), 0, as_axis("vmap", axis, len(spec.shape) + 1))
        )
    if any(is_mapped(y, spec) for y, spec in pairs[len(pairs) - len(traced.state) :]):
        raise ValueError(
            "vmap: the function assigned a value that differs among the examples to a tensor that isn't mapped"
        )
    traced.finish(outputs)
    changes = ((*arguments.sources[number], *pair) for number, pair in zip(assigned, pairs[len(axes) :], strict=False))
    if new := [
        (x, moveaxis(as_mapped(y, spec, size), 0, axis)) for x, axis, y, spec in changes if isinstance(x, Tensor)
    ]:
        assign_all(new)
    return layout.build(results)


def vmap(
    fun: Callable[..., Any],
    in_axes: Any = 0,
    out_axes: Any = 0,
    axis_name: Hashable = None,
    axis_size: int | None = None,
) -> Callable[..., Any]:
    """A function that applies `fun` to each slice of its arguments along `in_axes`, in one batch, as in JAX.

    `in_axes` is an axis, `None` for an argument that all examples share, or a tuple with an entry for each positional
    argument, which may be a container like it. Keyword arguments are mapped along axis 0. The results are stacked
    along `out_axes`. `axis_name` has no effect.

    >>> sg.vmap(sg.dot, in_axes=(0, None))(sg.asarray([[1, 2], [3, 4]]), sg.asarray([1, 10])).tolist()
    [21, 43]
    """
    if not callable(fun):
        raise TypeError(f"vmap: expected a function, got {type(fun).__name__}")

    @functools.wraps(fun, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        arguments = _Arguments(args, kwargs, in_axes)
        return _mapped_call(fun, arguments, _common_size(arguments.sizes, axis_size), out_axes)

    return mapped
