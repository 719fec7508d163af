"""Einstein summation, as a chain of matrix products."""

import itertools
import math
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, TypeAlias

from shadergrad.core.graph.tensor import Tensor
from shadergrad.ops.data_types import promoted
from shadergrad.ops.products import matmul
from shadergrad.primitives.autocast import rounding_for

_Label: TypeAlias = str | int  # a letter, or the position from the end of an axis under "..."
_SUBSCRIPTS = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


class _Operand(NamedTuple):
    tensor: Tensor
    labels: list[_Label]

    def arranged(self, *groups: Sequence[_Label]) -> Tensor:
        """The tensor with one axis for each group of labels."""
        axes = [[self.labels.index(label) for label in group] for group in groups]
        shape = [math.prod(self.tensor.shape[axis] for axis in group) for group in axes]
        return self.tensor.transpose([axis for group in axes for axis in group]).reshape(shape)


def _labels(text: str, rank: int | None, spare_axes: int = 0) -> list[_Label]:
    """`rank` is an operand's. The output has none, and its "..." covers `spare_axes`."""
    match = _SUBSCRIPTS.fullmatch(text)
    if match is None:
        raise ValueError(f"einsum: subscripts {text!r} must be letters with at most one '...'")
    before, dots, after = match.groups()
    spare = spare_axes if rank is None else rank - len(before) - len(after)
    if spare < 0 or (spare and not dots):
        raise ValueError(f"einsum: subscripts {text!r} don't cover {len(before + after) + spare} dimensions")
    return [*before, *range(-spare, 0), *after]


def _parse(equation: str, tensors: Sequence[Tensor]) -> tuple[list[_Operand], list[_Label]]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    texts = left.split(",")
    if len(texts) != len(tensors):
        raise ValueError(f"einsum: {equation!r} is for {len(texts)} operands, got {len(tensors)}")
    operands = [_Operand(x, _labels(text, x.ndim)) for text, x in zip(texts, tensors, strict=True)]
    if not arrow:
        right = "..." + "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))
    known = {label for operand in operands for label in operand.labels}
    output = _labels(right, None, sum(isinstance(label, int) for label in known))
    if len(set(output)) != len(output) or not known.issuperset(output):
        raise ValueError(f"einsum: the output of {equation!r} must name axes of the operands, each once")
    return operands, output


def _sizes(equation: str, operands: Sequence[_Operand]) -> dict[_Label, int]:
    sizes: dict[_Label, int] = {}
    for x, labels in operands:
        for label, size in zip(labels, x.shape, strict=True):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            if size not in (1, sizes[label]) or size != x.shape[labels.index(label)]:
                shapes = " and ".join(str(operand.tensor.shape) for operand in operands)
                raise ValueError(f"einsum: shapes {shapes} don't fit {equation!r}")
    return sizes


def _distinct(operand: _Operand, sizes: dict[_Label, int]) -> _Operand:
    """Without the axes that are broadcast, and with a diagonal in place of each repeated label."""
    axes = [axis for axis, label in enumerate(operand.labels) if operand.tensor.shape[axis] == sizes[label]]
    labels = [operand.labels[axis] for axis in axes]
    x = operand.tensor.reshape([sizes[label] for label in labels])
    for label in dict.fromkeys(labels):
        if (count := labels.count(label)) > 1:
            order = sorted(range(len(labels)), key=[other == label for other in labels].__getitem__)
            labels = [*(other for other in labels if other != label), label]
            flat = x.transpose(order).reshape([*(sizes[other] for other in labels[:-1]), sizes[label] ** count])
            x = flat[..., :: sum(sizes[label] ** power for power in range(count))]
    return _Operand(x, labels)


def _summed(operand: _Operand, kept: Collection[_Label]) -> _Operand:
    x, labels = operand
    axes = [axis for axis, label in enumerate(labels) if label not in kept]
    return _Operand(x.sum(axes, x.dtype), [label for label in labels if label in kept])


def _contract(a: _Operand, b: _Operand, kept: set[_Label], sizes: dict[_Label, int]) -> _Operand:
    a, b = _summed(a, kept.union(b.labels)), _summed(b, kept.union(a.labels))
    batch = [label for label in a.labels if label in b.labels and label in kept]
    inner = [label for label in a.labels if label not in kept]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    left, right = a.arranged(batch, rows, inner), b.arranged(batch, inner, columns)
    is_elementwise = not (inner and rounding_for(left.dtype)) and left.shape[2] == 1
    product = left * right if is_elementwise else matmul(left, right)
    labels = batch + rows + columns
    return _Operand(product.reshape([sizes[label] for label in labels]), labels)


def einsum(subscripts: str, /, *operands: Any) -> Tensor:
    """As `numpy.einsum`. Operands are contracted two at a time, first the pair that shrinks the data most.

    >>> sg.einsum("ij,j->i", [[1, 2], [3, 4]], [1, 10]).tolist()
    [21, 43]
    """
    if not isinstance(subscripts, str):
        raise TypeError(f"einsum: the first argument is a string such as 'ij,jk->ik', not {type(subscripts).__name__}")
    terms, output = _parse(subscripts, promoted(*operands))
    sizes = _sizes(subscripts, terms)
    terms = [_distinct(term, sizes) for term in terms]

    def needed_after(pair: tuple[int, int]) -> set[_Label]:
        return set(output).union(*(term.labels for at, term in enumerate(terms) if at not in pair))

    def growth(pair: tuple[int, int]) -> int:
        a, b = (terms[at] for at in pair)
        labels = needed_after(pair) & {*a.labels, *b.labels}
        return math.prod(sizes[label] for label in labels) - a.tensor.size - b.tensor.size

    while len(terms) > 1:
        first, second = pair = min(itertools.combinations(range(len(terms)), 2), key=growth)
        terms[first] = _contract(terms[first], terms[second], needed_after(pair), sizes)
        del terms[second]
    return _summed(terms[0], output).arranged(*([label] for label in output))
