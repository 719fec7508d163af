"""What stands in for PyTorch's modules, and for the classes that they return."""

from collections import OrderedDict
from collections.abc import Hashable, Iterator
from typing import Any

import shadergrad as sg
from shadergrad.pytorch.native import pytree
from shadergrad.transforms import trees

_MODULE = trees.CONTAINERS[sg.nn.Module]


class Part(sg.nn.Module):
    """The tensors of one PyTorch module, and its children. Each has its own `buffers`."""

    def __init__(self) -> None:
        vars(self)["buffers"] = ()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        trees.CONTAINERS[cls] = _PART

    def __getitem__(self, name: int | str) -> Any:
        """A child, as of a `Sequential` or a `ModuleDict`."""
        if isinstance(name, int) and name < 0:
            name += sum(other.isdigit() for other in vars(self))
        if str(name) not in vars(self):
            raise (IndexError if isinstance(name, int) else KeyError)(name)
        return getattr(self, str(name))


def _split(part: Part) -> tuple[Hashable, Any]:
    extra, children = _MODULE.split(part)
    return (extra, vars(part)["buffers"]), children


def _roles(cls: type[Part], extra: Any) -> list[trees.Role]:
    assert _MODULE.names and _MODULE.roles
    plain, buffers = extra
    named = zip(_MODULE.names(cls, plain), _MODULE.roles(cls, plain), strict=True)
    return ["buffer" if name in buffers else role for name, role in named]


_PART = trees.CONTAINERS[Part] = trees.Container(
    _split,
    lambda cls, extra, children: _MODULE.join(cls, extra[0], children),
    lambda cls, extra: _MODULE.names(cls, extra[0]),  # type: ignore[misc]
    _roles,
)


class Fields(dict[str, Any]):
    """A result of a class that our transforms can't look into. It is read by attribute, by name or by position."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the result has no field {name!r}, only {', '.join(self)}")
        return self[name]

    def __getitem__(self, key: str | int | slice) -> Any:
        return super().__getitem__(key) if isinstance(key, str) else tuple(self.values())[key]


trees.CONTAINERS[Fields] = trees.CONTAINERS[dict]


def rebuilt(spec: Any, leaves: Iterator[Any]) -> Any:
    """The tree that one of PyTorch's `TreeSpec`s describes."""
    if spec.is_leaf():
        return next(leaves)
    children = [rebuilt(spec.child(place), leaves) for place in range(spec.num_children)]
    kind = pytree.SUPPORTED_NODES[spec.type]
    if spec.type in (tuple, list, dict, OrderedDict) or not isinstance(spec.type, type):  # or a named tuple
        return kind.unflatten_fn(children, spec.context)
    if issubclass(spec.type, tuple):  # such as the values and indices of `max`
        return tuple(children)
    names = spec.context or ()
    names = names[0] if names and isinstance(names[0], list) else names  # a dataclass lists its empty fields too
    return Fields(zip(map(str, names if len(names) == len(children) else range(len(children))), children, strict=True))
