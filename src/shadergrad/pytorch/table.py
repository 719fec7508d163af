"""The table of ATen operators, each a function of our tensors.

A function takes the operator's arguments in the schema's order, without those that only concern memory. If it has the
keyword `dtype` it gets its result's type, and if it has `key` a random key. Its results are cast to the types that
PyTorch gives them. One of several may be a function without arguments, which is called only if the graph uses it.
"""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

from torch.fx import Node

from shadergrad.pytorch.native import OpOverload, schema

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Condition: TypeAlias = bool | Callable[[Node], bool]


class Entry(NamedTuple):
    function: Callable[..., Any]
    takes_dtype: bool = False
    when: _Condition = True  # it serves this use of the operator
    is_random: _Condition = False
    reads_values: _Condition = False  # a shape or a Python value depends on data, so `jit` can't trace it
    unread: tuple[int, ...] = ()  # the positions of arguments that a forward pass needn't save for it
    traced: Callable[[Node], dict[str, Any]] | None = None  # further keywords, from what only PyTorch's stand-ins know

    def settled_for(self, node: Node) -> "Entry":
        """With each condition as a bool, and the function given its further keywords."""
        conditions = {name: getattr(self, name) for name in ("when", "is_random", "reads_values")}
        settled = self._replace(**{name: test(node) for name, test in conditions.items() if callable(test)})
        return settled._replace(function=partial(self.function, **self.traced(node))) if self.traced else settled


ENTRIES: dict[str, Entry] = {}


def operator(names: str, **about: Any) -> Callable[[_Function], _Function]:
    """Register a function for each of the names: "add.Tensor" for one overload, or "add" for all that write nothing."""

    def register(function: _Function) -> _Function:
        parameters = inspect.signature(function).parameters.values()
        keywords = {parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY}
        for name in names.split():
            assert name not in ENTRIES, name
            ENTRIES[name] = Entry(function, "dtype" in keywords, **{"is_random": "key" in keywords, **about})
        return function

    return register


def entry_for(target: Any) -> Entry | None:
    if not isinstance(target, OpOverload) or target.namespace not in ("aten", "prims") or schema(target).is_mutable:
        return None
    name = str(target).removeprefix("aten.")
    return ENTRIES.get(name) or ENTRIES.get(name.rpartition(".")[0])


def argument(node: Node, name: str) -> Any:
    """An argument by its name in the schema. A tensor is the stand-in that PyTorch traced with."""
    assert isinstance(node.target, OpOverload)
    position, declared = next(item for item in enumerate(schema(node.target).arguments) if item[1].name == name)
    value = node.args[position] if position < len(node.args) else node.kwargs.get(name, declared.default_value)
    return value.meta["val"] if isinstance(value, Node) else value
