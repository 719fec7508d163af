"""The operator table.

An operator is a function. Its positional parameters are the node's inputs, as tensors, and attributes are passed by
name, so one parameter serves an attribute and the input that replaced it in a later opset. It may also ask for
`opset`, and for `outputs`, the number that the node has.
"""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

OPERATORS: dict[str, "Operator"] = {}


class Operator:
    """`reads` names the inputs that decide a shape or an attribute, and arrive as NumPy arrays.

    `peeks` names those that arrive as they are, host value or tensor.
    `structural` operators get all other inputs that way too, and are never evaluated on the host as a whole.
    `takes_sizes` lets what it reads or peeks at arrive as a `SizeArray`, so that the trace isn't tied to it.
    `splits` marks those that may have to run between two replays, and read what they need themselves.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        reads: str = "",
        peeks: str = "",
        structural: bool = False,
        splits: bool = False,
        takes_sizes: bool = False,
    ) -> None:
        self.name, self.function, self.structural, self.splits = name, function, structural, splits
        self.takes_sizes = takes_sizes
        code = function.__code__
        positional = code.co_varnames[: code.co_argcount]
        self.reads = frozenset(map(positional.index, reads.split()))
        self.peeks = frozenset(map(positional.index, peeks.split()))
        self.parameters = frozenset(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
        self.takes_any_attribute = bool(code.co_flags & inspect.CO_VARKEYWORDS)


def _named(name: str) -> Operator:
    return OPERATORS[name]


def operator(names: str, **traits: Any) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        for name in names.split():
            OPERATORS[name] = Operator(name, function, **traits)
        return function

    return register
