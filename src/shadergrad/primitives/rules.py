"""Tangent and batching rules that many primitives share."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from shadergrad.core.dtypes import is_inexact
from shadergrad.core.graph.primitive import Batched, Perturbed
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp


def linear(use: Perturbed) -> Any:
    """The tangent of a primitive that is linear in all its floats together."""
    pairs = zip(use.inputs, use.tangents, strict=True)
    return use.apply(
        use.attrs, *(t if t is not None else xp.zeros_like(x) if is_inexact(x.dtype) else x for x, t in pairs)
    )


def multilinear(use: Perturbed) -> Tensor:
    """The tangent of a product: a primitive that is linear in each input by itself."""
    inputs = use.inputs
    terms = (
        use.apply(use.attrs, *inputs[:at], t, *inputs[at + 1 :]) for at, t in enumerate(use.tangents) if t is not None
    )
    return functools.reduce(operator.add, terms)  # type: ignore[no-any-return]


def leading_axes(use: Batched) -> Any:
    """The batching of a primitive that takes any leading axes, the same for all its inputs."""
    return use.apply(use.attrs, *use.all_mapped())


def merged(x: Tensor) -> Tensor:
    """With its first two axes as one."""
    return x.reshape(x.shape[0] * x.shape[1], *x.shape[2:])


def first_axis(use: Batched) -> Any:
    """The batching of a primitive whose inputs and outputs all begin with one batch axis of their own."""
    return use.apply(use.attrs, *map(merged, use.all_mapped()))


def more_rows(use: Batched) -> Any:
    """The batching of a primitive that treats the rows of its first input alike, if only that input is mapped."""
    if any(use.is_mapped[1:]):
        return NotImplemented
    return use.apply(use.attrs, merged(use.inputs[0]), *use.inputs[1:])


def next_axis(use: Batched) -> Any:
    """The batching of a primitive whose attribute is an axis, or has the field `axis`."""
    attrs = use.attrs + 1 if isinstance(use.attrs, int) else use.attrs._replace(axis=use.attrs.axis + 1)
    return use.apply(attrs, *use.all_mapped())


def next_axes(use: Batched) -> Any:
    """The batching of a primitive whose attributes have the field `axes`."""
    return use.apply(use.attrs._replace(axes=tuple(axis + 1 for axis in use.attrs.axes)), *use.all_mapped())


def shared_or_own(*places: int) -> Callable[[Batched], Any]:
    """`first_axis`, where the inputs at these places may have a first axis of 1, which all rows share."""

    def rule(use: Batched) -> Any:
        rows, inputs = use.outputs[0].shape[0], []
        for place, x in enumerate(use.inputs):
            if place in places and not use.is_mapped[place] and x.shape[0] == 1:
                inputs.append(x)
            else:
                inputs.append(merged(xp.broadcast_to(x, (use.size, rows, *use.shape(place)[1:]))))
        return use.apply(use.attrs, *inputs)

    return rule
