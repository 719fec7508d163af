"""Objects that `grad`, `jit` and `save` look into, as they do into a dict."""

import inspect
from collections.abc import Callable, Hashable, Iterator
from functools import cache
from typing import Any, ClassVar

from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.transforms import trees
from shadergrad.transforms.attributes import Followed, blank
from shadergrad.transforms.grad import is_parameter
from shadergrad.transforms.notes import NOTES
from shadergrad.transforms.records import joined_attributes, split_attributes


def _split(module: "Module") -> tuple[Hashable, list[Any]]:
    table = vars(module)
    names, settings, children = split_attributes(table)
    return (names, settings, table.get(NOTES, ())), children


def _join(cls: type["Module"], extra: Any, children: list[Any]) -> "Module":
    module = blank(cls)
    vars(module).update(joined_attributes(extra[0], extra[1], children))
    return module


def _roles(cls: type["Module"], extra: Any) -> list[trees.Role]:
    names, _, notes = extra
    return ["buffer" if name in cls.buffers else "note" if name in notes else "attribute" for name in names]


_MODULE = trees.Container(_split, _join, lambda _, extra: extra[0], _roles)


class Module(Followed):
    """The base of layers and models: set attributes in `__init__`, and compute in `__call__`.

    Float tensors among the attributes are parameters, also inside other modules, lists, tuples and dicts. Those
    named in `buffers` are state: they are saved, and get no gradient. Numbers and strings select a trace.
    """

    buffers: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        trees.CONTAINERS[cls] = _MODULE

    def parameters(self) -> dict[str, Tensor]:
        """The tensors that get gradients, by path."""
        return parameters_of(self)

    def __repr__(self) -> str:
        def brief(value: Any) -> str:
            return repr(value._value.spec) if isinstance(value, Tensor) else getattr(value, "__name__", repr(value))

        items = [f"{name}={brief(value)}" for name, value in vars(self).items() if name != NOTES]
        if any(isinstance(value, Module) for value in vars(self).values()):
            lines = "".join("\n    " + item.replace("\n", "\n    ") + "," for item in items)
            return f"{type(self).__name__}({lines}\n)"
        return f"{type(self).__name__}({', '.join(items)})"


trees.CONTAINERS[Module] = _MODULE


def parameters_of(tree: Any) -> dict[str, Any]:
    leaves, structure = trees.flatten(tree)
    described = zip(leaves, trees.describe(structure), strict=True)
    return {path: leaf for leaf, (path, role) in described if is_parameter(leaf, role)}


@cache
def _keywords(cls: type) -> frozenset[str]:
    return frozenset(inspect.signature(cls.__call__).parameters)


class Sequential(Module):
    """Layers and functions applied in turn. `training`, and a key of its own, go to each layer that takes them."""

    def __init__(self, *layers: Callable[..., Any]) -> None:
        for position, layer in enumerate(layers):
            if not callable(layer):
                raise TypeError(f"Sequential: item {position} is a {type(layer).__name__}, not a layer or function")
            setattr(self, str(position), layer)

    def __iter__(self) -> Iterator[Callable[..., Any]]:
        return (layer for name, layer in vars(self).items() if name.isdigit())

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, index: int | slice) -> Any:
        chosen = list(self)[index]
        return Sequential(*chosen) if isinstance(chosen, list) else chosen

    def __call__(self, x: Any, *, training: bool = False, key: Tensor | None = None) -> Any:
        for position, layer in enumerate(self):
            takes = _keywords(type(layer)) if isinstance(layer, Module) else ()
            settings: dict[str, Any] = {"training": training} if "training" in takes else {}
            if "key" in takes and key is not None:
                settings["key"] = xp.random.fold_in(key, position)
            x = layer(x, **settings)
        return x
