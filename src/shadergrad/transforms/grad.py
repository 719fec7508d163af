"""Reverse-mode differentiation of functions over nested containers."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from shadergrad.core.dtypes import is_float, is_inexact
from shadergrad.core.errors import warn
from shadergrad.core.graph.late_float import LateFloat
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import Tape, current_tapes, current_trace, open_tapes, recording
from shadergrad.core.spec import as_ints
from shadergrad.ops.creation import ones_like, zeros_like
from shadergrad.ops.transfer import as_tensor, asarray
from shadergrad.transforms import trees
from shadergrad.transforms.bodies import detached
from shadergrad.transforms.grad_tape import Gradients, alias, walk_back, walk_forward
from shadergrad.transforms.notes import Before, mark_notes
from shadergrad.transforms.substitution import Substitution


def is_parameter(leaf: Any, role: trees.Role) -> bool:
    """Of a layer's attributes, only the float tensors that aren't buffers have gradients."""
    if role == "plain":
        return leaf is not None
    return role == "attribute" and isinstance(leaf, Tensor) and is_inexact(leaf.dtype)


def is_numeric(leaf: Any) -> bool:
    return isinstance(leaf, Tensor | float | complex | LateFloat) or (
        hasattr(leaf, "__array__") and hasattr(leaf, "shape")
    )


def _as_inexact(operation: str, leaf: Any, like: Tensor | None, path: str) -> Tensor:
    tensor = None if not is_numeric(leaf) else asarray(leaf) if isinstance(leaf, LateFloat) else as_tensor(leaf, like)
    if tensor is None or not is_inexact(tensor.dtype):
        kind = type(leaf).__name__ if tensor is None else tensor.dtype
        raise TypeError(f"{operation}: can only differentiate by floats, and the leaf at {path!r} is {kind}")
    return tensor


def gradients_like(
    operation: str, gradients: Any, structure: trees.Structure, leaves: Sequence[Any], noun: str = "gradient"
) -> Gradients:
    """A caller's gradients for `leaves`, checked and in their order. Only float tensors get one."""
    named = trees.named_leaves(operation, gradients)
    paths = [path for path, _ in trees.describe(structure)]
    # `None` is zero for a whole container too.
    zeros = tuple(f"{path}." if path else "" for path, g in named.items() if g is None)
    differing = {path for path in named.keys() ^ set(paths) if not f"{path}.".startswith(zeros)}
    if differing and (shown := trees.unmatched(differing, structure)):
        raise ValueError(f"{operation}: the {noun}s and their values differ in structure at {shown}")
    result: list[Tensor | None] = []
    for path, x in zip(paths, leaves, strict=True):
        g = named.get(path)
        if g is None or not isinstance(x, Tensor) or not is_inexact(x.dtype):
            result.append(None)
            continue
        g = as_tensor(g, x)
        if g.shape != x.shape:
            where = f" at {path!r}" if path else ""
            raise ValueError(f"{operation}: a {noun} of shape {g.shape} doesn't match shape {x.shape}{where}")
        result.append(g if g.dtype == x.dtype else g.astype(x.dtype))
    return result


def _tied(leaves: Sequence[Any]) -> list[list[int]]:
    """The positions of each tensor that stands at several."""
    groups: dict[int, list[int]] = {}
    for position, leaf in enumerate(leaves):
        if isinstance(leaf, Tensor):
            groups.setdefault(id(leaf), []).append(position)
    return [positions for positions in groups.values() if len(positions) > 1]


class Run:
    """One recorded call of `function(*primals)`."""

    def __init__(
        self,
        operation: str,
        function: Callable[..., Any],
        primals: Sequence[Any],
        has_aux: bool,
        warned: set[str],
        is_forward: bool = False,
    ) -> None:
        parts = trees.take_apart(tuple(primals))
        leaves, self.structure = parts.leaves, parts.structure
        self._tied = _tied(leaves)
        self._tape, enclosing = Tape(is_forward), current_tapes()
        self._tape.warned = warned
        like = next((leaf for leaf in leaves if isinstance(leaf, Tensor)), None)
        self.sources: list[Tensor | None] = []
        for leaf, (path, role) in zip(leaves, trees.describe(self.structure), strict=True):
            source = None
            if is_parameter(leaf, role):
                # A new value, because the same tensor may also be captured, or given twice.
                source = alias(_as_inexact(operation, leaf, like, path), enclosing)
                self._tape.watched.add(source._value)
            self.sources.append(source)
        given = [leaf if source is None else source.copy() for leaf, source in zip(leaves, self.sources, strict=True)]
        arguments = Substitution(parts, given)
        self._tape.twins = arguments.twins(enclosing)
        before = [(leaf, leaf._value, x) for leaf, x in zip(leaves, given, strict=True) if isinstance(leaf, Tensor)]
        try:
            open_tapes[self._tape] = None
            with recording(current_trace(), (*enclosing, self._tape)):
                result = function(*arguments.tree)
        finally:
            del open_tapes[self._tape]
            self._tape.twins = {}
        if "capture" not in warned and any(leaf._value not in (value, x._value) for leaf, value, x in before):
            warned.add("capture")
            warn(f"{operation}: a tensor was assigned to under a captured name, which its use as an argument misses")
        if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError(f"{operation}: with has_aux, the function must return a pair (value, aux)")
        value, aux = result if has_aux else (result, None)
        # Copies: an output may be a stand-in, and the caller may assign to any before the gradient is taken.
        outputs, self.output_structure = trees.flatten(value)
        self.outputs = [y.copy() if isinstance(y, Tensor) else y for y in outputs]
        arguments.forget_plain_edits()  # `p["w"] = exp(p["w"])` in a loss is a local step, as in JAX
        self.value, self.aux = arguments.finish((value, aux))
        if arguments.has_edits:
            paths = [path for path, _ in trees.describe(self.structure)]
            parameters = {path for path, x in zip(paths, self.sources, strict=True) if x is not None}
            mark_notes(tuple(primals), Before(set(paths), parameters, set(map(id, parts.holders))))

    def tangents(self, seeds: Gradients) -> list[Tensor | None]:
        """One for each of `outputs`, from one for each of `sources`."""
        outputs = [as_tensor(y) if is_numeric(y) else None for y in self.outputs]
        pairs = [(x, t) for x, t in zip(self.sources, seeds, strict=True) if x is not None]
        found = iter(walk_forward(self._tape, pairs, [y for y in outputs if y is not None]))
        return [None if y is None else zeros_like(y) if (t := next(found)) is None else t.copy() for y in outputs]

    def gradients(self, outputs: Sequence[Any], seeds: Gradients, is_last_use: bool) -> Any:
        return trees.unflatten(self.structure, self.gradient_leaves(outputs, seeds, is_last_use))

    def gradient_leaves(self, outputs: Sequence[Any], seeds: Gradients, is_last_use: bool) -> list[Tensor | None]:
        tape = self._tape
        if not is_last_use:
            tape = Tape()
            tape.watched, tape.entries = set(self._tape.watched), list(self._tape.entries)
        found = walk_back(tape, zip(outputs, seeds, strict=True))
        leaves = [
            None if x is None else Tensor(found[x._value].copy()._value) if x._value in found else zeros_like(x)
            for x in self.sources
        ]
        for positions in self._tied:
            tie = object()
            for position in positions:
                if (share := leaves[position]) is not None:
                    share._tie = tie
        return leaves


def vjp(function: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`function(*primals)`, a pullback, and with `has_aux` the function's second result.

    The pullback maps a gradient for the result to a tuple with one for each primal. It may be called many times.

    >>> y, pullback = sg.vjp(lambda x: x * x, sg.asarray([1.0, 2.0]))
    >>> [x.tolist() for x in pullback(sg.asarray([1.0, 10.0]))]
    [[2.0, 40.0]]
    """
    run = Run("vjp", function, primals, has_aux, set())
    outputs, structure = run.outputs, run.output_structure

    def pullback(gradient: Any) -> Any:
        return run.gradients(outputs, gradients_like("vjp", gradient, structure, outputs), is_last_use=False)

    return (run.value, pullback, run.aux) if has_aux else (run.value, pullback)


def chosen_arguments(
    operation: str, function: Callable[..., Any], argnums: int | Sequence[int]
) -> Callable[..., tuple[Callable[..., Any], list[Any]]]:
    """From a call's `args` and `kwargs` to a function of the arguments at `argnums` alone, and those."""
    if not callable(function):
        raise TypeError(f"{operation}: expected a function, got {type(function).__name__}")
    numbers = as_ints(operation, argnums)

    def choose(args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Callable[..., Any], list[Any]]:
        positions = [number % len(args) for number in numbers if -len(args) <= number < len(args)]
        if len(set(positions)) != len(numbers):
            raise ValueError(f"{operation}: argnums {argnums} aren't distinct places among {len(args)} argument(s)")

        def of_chosen(*chosen: Any) -> Any:
            replaced = dict(zip(positions, chosen, strict=True))
            return function(*(replaced.get(position, arg) for position, arg in enumerate(args)), **kwargs)

        return of_chosen, [args[position] for position in positions]

    return choose


def _differentiated(
    operation: str, function: Callable[..., Any], argnums: int | Sequence[int], has_aux: bool
) -> Callable[..., tuple[Any, Any]]:
    choose, warned = chosen_arguments(operation, function, argnums), set[str]()

    def value_and_gradient(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        run = Run(operation, *choose(args, kwargs), has_aux, warned)
        value = asarray(run.value) if is_numeric(run.value) else run.value
        if not isinstance(value, Tensor) or value.ndim or not is_float(value.dtype):
            kind = value._value.spec if isinstance(value, Tensor) else type(value).__name__
            raise TypeError(f"{operation}: the function must return one real float, not {kind}; see vjp and has_aux")
        gradients = run.gradients([as_tensor(run.outputs[0])], [ones_like(value)], is_last_use=True)
        return (value, run.aux) if has_aux else value, gradients if isinstance(argnums, Sequence) else gradients[0]

    return value_and_gradient


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """As `grad`, but the new function returns `(value, gradient)`, or with `has_aux`, `((value, aux), gradient)`.

    >>> [x.tolist() for x in sg.value_and_grad(lambda x: x**2)(3.0)]
    [9.0, 6.0]
    """
    return functools.wraps(function, updated=())(_differentiated("value_and_grad", function, argnums, has_aux))


def grad(function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Callable[..., Any]:
    """The gradient of a function that returns one float, by the argument at `argnums` or by several.

    An argument may be a nested container or a layer, and its gradient has the same form. With `has_aux`,
    `function` returns `(value, aux)` and the new function `(gradient, aux)`.

    >>> sg.grad(lambda x: (x * x).sum())(sg.asarray([1.0, 2.0])).tolist()
    [2.0, 4.0]
    """
    both = _differentiated("grad", function, argnums, has_aux)

    @functools.wraps(function, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return gradient


def stop_gradient(x: Any, /) -> Any:
    """The same tensor, or container of tensors, as a constant to every gradient.

    >>> sg.grad(lambda x: x * sg.stop_gradient(x))(3.0).item()
    3.0
    """
    return trees.tree_map(lambda leaf: detached(leaf) if isinstance(leaf, Tensor) else leaf, x)
