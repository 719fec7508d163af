"""The operator table.

An operator is a function. Its positional parameters are the node's inputs, as tensors, and attributes are passed by
name, so one parameter serves an attribute and the input that replaced it in a later opset. It may also ask for
`opset`, and for `outputs`, the number that the node has.
"""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar, get_args

_Function = TypeVar("_Function", bound=Callable[..., Any])

OPERATORS: dict[str, "Operator"] = {}
MICROSOFT = "com.microsoft"
CONTEXT = ("opset", "outputs", "state")  # parameters that the parser fills in


class Operator:
    """`reads` names the inputs that decide a shape or an attribute, and arrive as NumPy arrays.

    `peeks` names those that arrive as they are, host value or tensor.
    `structural` operators get all other inputs that way too, and are never evaluated on the host as a whole.
    `takes_sizes` lets what it reads or peeks at arrive as a `SizeArray`, so that the trace isn't tied to it.
    `splits` marks those that may have to run between two replays, and read what they need themselves.
    `constants` names inputs that it peeks at, and that may also arrive as a `Constant`, which is on no device yet.
    `only` has the one value that is supported of some attributes, and `None` for inputs that must be left out.
    Without `has_schema`, the onnx package doesn't know it, and a node is checked against the function's signature.
    `passes_on` then names the attributes that it takes as `**attributes`.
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
        constants: str = "",
        only: Mapping[str, Any] | None = None,
        has_schema: bool = True,
        passes_on: str = "",
    ) -> None:
        self.name, self.function, self.structural, self.splits = name, function, structural, splits
        self.takes_sizes, self.only, self.has_schema = takes_sizes, only or {}, has_schema
        code = function.__code__
        self._positional = positional = code.co_varnames[: code.co_argcount]
        self.reads = frozenset(map(positional.index, reads.split()))
        self.constants = frozenset(map(positional.index, constants.split()))
        self.peeks = frozenset(map(positional.index, peeks.split())) | self.constants
        self.parameters = frozenset(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
        self.takes_any_attribute = has_schema and bool(code.co_flags & inspect.CO_VARKEYWORDS)
        self._passed_on = frozenset(passes_on.split())

    def refused(self, inputs: Sequence[str], attributes: Mapping[str, Any]) -> list[str]:
        """The names of a node's attributes and inputs that this operator can't honour."""
        known = (
            self.parameters if self.has_schema else self.parameters - {*self._positional, *CONTEXT} | self._passed_on
        )
        names = [
            f"{name}={value!r}" if name in self.only else name
            for name, value in attributes.items()
            if (value != self.only[name] if name in self.only else name not in known and not self.takes_any_attribute)
        ]
        return names + [
            name for name, given in zip(self._positional, inputs, strict=False) if given and name in self.only
        ]

    def check_signature(self, inputs: Sequence[str], attributes: Collection[str]) -> None:
        """An input may be left out if its parameter has a default, or its type admits `None`."""
        code = self.function.__code__
        if len(inputs) > code.co_argcount and not code.co_flags & inspect.CO_VARARGS:
            raise ValueError(f"can't have {len(inputs)} inputs")
        for at, name in enumerate(self._positional[: code.co_argcount - len(self.function.__defaults__ or ())]):
            if at >= len(inputs) or not (inputs[at] or type(None) in get_args(self.function.__annotations__[name])):
                raise ValueError(f"its input {at} ({name}) is missing")
        given = {*self._positional, *CONTEXT, *(self.function.__kwdefaults__ or ()), *attributes}
        if missing := self.parameters - given:
            raise ValueError(f"its attribute {min(missing)} is missing")


def _named(name: str) -> Operator:
    return OPERATORS[name]


def operator(names: str, **traits: Any) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        for name in names.split():
            OPERATORS[name] = Operator(name, function, **traits)
        return function

    return register


def microsoft(names: str, **traits: Any) -> Callable[[_Function], _Function]:
    return operator(" ".join(f"{MICROSOFT}.{name}" for name in names.split()), has_schema=False, **traits)
