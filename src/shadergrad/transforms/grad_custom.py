"""Functions with a gradient of the caller's own."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.spec import as_ints
from shadergrad.ops.creation import zeros_like
from shadergrad.transforms import trees
from shadergrad.transforms.grad import gradients_like
from shadergrad.transforms.grad_tape import Gradients, Pullback, is_watched
from shadergrad.transforms.pullbacks import with_pullback


class CustomVjp:
    """A function whose gradient is given with `defvjp`."""

    def __init__(self, function: Callable[..., Any], nondiff_argnums: tuple[int, ...]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._fixed = sorted(nondiff_argnums)
        self._operation = f"custom_vjp of {getattr(function, '__name__', 'a function')}"
        self._rules: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def defvjp(self, forward: Callable[..., Any], backward: Callable[..., Any]) -> None:
        """`forward(*args)` returns `(result, saved)`, and `backward(saved, gradient)` a tuple with a gradient or
        `None` for each argument. Arguments named in `nondiff_argnums` get none, and come before `saved`.
        """
        self._rules = forward, backward

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not is_watched(*(x for x in trees.flatten((args, kwargs))[0] if isinstance(x, Tensor))):
            return self._function(*args, **kwargs)
        if self._rules is None:
            raise TypeError(f"{self._operation}: call defvjp before taking a gradient")
        bound = inspect.signature(self._function).bind(*args, **kwargs)
        bound.apply_defaults()
        if bound.kwargs or not all(0 <= position < len(bound.args) for position in self._fixed):
            raise TypeError(
                f"{self._operation}: every argument needs a position, and nondiff_argnums must be among them"
            )
        return self._recorded(*self._rules, bound.args)

    def _recorded(self, forward: Callable[..., Any], backward: Callable[..., Any], args: Sequence[Any]) -> Any:
        varying = [position for position in range(len(args)) if position not in self._fixed]
        leaves, structure = trees.flatten(tuple(args[position] for position in varying))
        results: list[Any] = []
        result_structure: trees.Structure = None

        def run(*tensors: Tensor) -> tuple[list[Tensor], Pullback]:
            nonlocal results, result_structure
            given = dict(zip(varying, trees.unflatten(structure, _with_tensors(leaves, tensors)), strict=True))
            pair = forward(*(given.get(position, arg) for position, arg in enumerate(args)))
            if not isinstance(pair, tuple) or len(pair) != 2:
                raise TypeError(f"{self._operation}: forward must return a pair (result, saved)")
            results, result_structure = trees.flatten(pair[0])
            outputs = [y for y in results if isinstance(y, Tensor)]

            def pullback(arriving: Gradients) -> Gradients:
                dense = [zeros_like(y) if g is None else g.copy() for y, g in zip(outputs, arriving, strict=True)]
                gradient = trees.unflatten(result_structure, _with_tensors(results, dense))
                returned = backward(*(args[position] for position in self._fixed), pair[1], gradient)
                if not isinstance(returned, tuple | list) or len(returned) != len(varying):
                    raise TypeError(f"{self._operation}: backward must return a tuple of {len(varying)} gradient(s)")
                checked = gradients_like(self._operation, tuple(returned), structure, leaves)
                return [g for x, g in zip(leaves, checked, strict=True) if isinstance(x, Tensor)]

            return outputs, pullback

        outputs = with_pullback(self._operation, run, *(x for x in leaves if isinstance(x, Tensor)))
        return trees.unflatten(result_structure, _with_tensors(results, outputs))


def _with_tensors(leaves: Sequence[Any], tensors: Sequence[Tensor]) -> list[Any]:
    remaining = iter(tensors)
    return [next(remaining) if isinstance(leaf, Tensor) else leaf for leaf in leaves]


def custom_vjp(function: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> CustomVjp:
    """`function` with a gradient of your own, as in JAX: give it with `.defvjp(forward, backward)`.

    >>> rounded = sg.custom_vjp(sg.round)
    >>> rounded.defvjp(lambda x: (sg.round(x), None), lambda _, g: (g,))
    >>> sg.grad(rounded)(2.3).item()
    1.0
    """
    if not callable(function):
        raise TypeError(f"custom_vjp: expected a function, got {type(function).__name__}")
    return CustomVjp(function, as_ints("custom_vjp", nondiff_argnums))
