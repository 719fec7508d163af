"""Nested containers as lists of tensors, for the transforms that trace a function of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from shadergrad.core.graph.late_float import LateFloat
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.runtime.device import Device
from shadergrad.ops.transfer import asarray
from shadergrad.transforms import trees
from shadergrad.transforms.calls import is_foreign_array
from shadergrad.transforms.keys import exact


def is_number(leaf: Any) -> bool:
    return isinstance(leaf, int | float | complex | LateFloat)


def _is_data(leaf: Any, role: trees.Role) -> bool:
    return isinstance(leaf, Tensor) or is_foreign_array(leaf) or (role == "plain" and is_number(leaf))


def tensor_of(leaf: Any, device: Device, dtype: Any = None) -> Tensor:
    """`dtype` is for a Python number, which has none of its own."""
    return leaf if isinstance(leaf, Tensor) else asarray(leaf, dtype=dtype if is_number(leaf) else None, device=device)


class Layout(NamedTuple):
    """A tree, and where its data is: tensors, arrays and numbers. The rest, such as `None` or a function, is kept."""

    parts: trees.Parts
    places: list[int]
    paths: list[str]

    @classmethod
    def of(cls, tree: Any) -> "Layout":
        parts = trees.take_apart(tree)
        described = enumerate(zip(parts.leaves, trees.describe(parts.structure), strict=True))
        found = {place: path for place, (leaf, (path, role)) in described if _is_data(leaf, role)}
        return cls(parts, list(found), list(found.values()))

    @property
    def data(self) -> list[Any]:
        return [self.parts.leaves[place] for place in self.places]

    def build(self, data: Sequence[Any]) -> Any:
        leaves = list(self.parts.leaves)
        for place, item in zip(self.places, data, strict=True):
            leaves[place] = item
        return trees.with_leaves(self.parts, leaves)[0]

    def data_in(self, tree: Any, complaint: str) -> list[Any]:
        """That of another tree with the same paths, in this one's order."""
        other = Layout.of(tree)
        own, its = ({(path, exact(x)) for path, x in trees.settings_in(y.parts.structure)} for y in (self, other))
        if differing := (set(other.paths) ^ set(self.paths)) - {path for path, _ in own ^ its}:
            raise TypeError(f"{complaint} in structure, at {sorted(differing)}")
        if own != its:
            raise TypeError(f"{complaint} in the setting {min(path for path, _ in own ^ its)!r}; make it a tensor")
        if other.paths == self.paths:
            return other.data
        by_path = dict(zip(other.paths, other.data, strict=True))
        return [by_path[path] for path in self.paths]


def at(path: str) -> str:
    return f" at {path!r}" if path else ""
