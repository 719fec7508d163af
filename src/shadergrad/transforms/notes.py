"""What a module first stores while it is differentiated, such as an activation or a cached table, is a *note*.

As a parameter it would be trained from the second step on, and would fit no optimiser or checkpoint of the model.
"""

from typing import Any, NamedTuple

from shadergrad.core.dtypes import is_inexact
from shadergrad.core.graph.tensor import Tensor
from shadergrad.transforms import trees
from shadergrad.transforms.attributes import Followed, within

NOTES = "_shadergrad_notes"  # the attribute of a module that has their names


class Before(NamedTuple):
    """What the arguments had before the call."""

    paths: set[str]  # of all leaves
    parameters: set[str]
    holders: set[int]  # by id


def mark_notes(tree: Any, before: Before, prefix: str = "") -> None:
    cls = type(tree)
    if (container := trees.container_of(tree)) is None or (
        issubclass(cls, Followed) and id(tree) not in before.holders
    ):
        return
    extra, children = container.split(tree)
    children = list(children)
    names = container.names(cls, extra) if container.names else range(len(children))
    roles = container.roles(cls, extra) if container.roles else ["plain"] * len(children)
    for name, role, child in zip(names, roles, children, strict=True):
        path = f"{prefix}{name}."
        if role == "attribute" and _is_gained(child, path, before):
            Followed.__setattr__(tree, NOTES, (*vars(tree).get(NOTES, ()), name))
        elif role in ("plain", "attribute"):
            mark_notes(child, before, path)


def _is_gained(value: Any, prefix: str, before: Before) -> bool:
    """Whether an attribute without parameters or layers has new leaves, or a float tensor where it had none."""
    if any(issubclass(type(item), Followed) for item in within(value)):
        return False
    leaves, structure = trees.flatten(value)
    has_more = any(
        path not in (before.parameters if isinstance(leaf, Tensor) and is_inexact(leaf.dtype) else before.paths)
        for leaf, (path, _) in zip(leaves, trees.describe(structure, prefix), strict=True)
    )
    return has_more and not any(f"{path}.".startswith(prefix) for path in before.parameters)
