"""Building a view formula from its result down: each node is asked for its value at some places."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from shadergrad.core.dtypes import DType, bool_, encode
from shadergrad.core.graph.nodes import Node, unreshaped
from shadergrad.core.sizes import identity_key, is_same
from shadergrad.core.spec import Shape
from shadergrad.passes.views.indices import Coordinates, Index, Steps, flat, weighted
from shadergrad.passes.views.operations import Operation, Roll
from shadergrad.primitives.elementwise import Formula, Term
from shadergrad.primitives.movement import CONCAT, PAD, SLICE, TAKE, TRANSPOSE, Pad, Slice, inverse_order
from shadergrad.primitives.reductions import REDUCE
from shadergrad.primitives.updates import DYNAMIC_SLICE, UPDATE_SLICE
from shadergrad.primitives.view_formulas import Read, ViewFormula


class Place(NamedTuple):
    """An element of some tensor, for each position of the launch."""

    coordinates: Coordinates
    outside: int | None  # a step that is negative where the element isn't needed, and may not exist
    reach: int  # about how many positions need it

    def at(self, coordinates: Sequence[Index]) -> Place:
        return Place(tuple(coordinates), self.outside, self.reach)

    def along(self, axis: int, *indices: Index) -> Place:
        return self.at((*self.coordinates[:axis], *indices, *self.coordinates[axis + 1 :]))


class _Value:
    """A term whose operands are values. One that was asked of a node is later set to be the "same" as another."""

    __slots__ = ("args", "detail", "dtype", "op")

    def __init__(self, op: str, dtype: DType, args: Sequence[_Value] = (), detail: Any = None) -> None:
        self.op, self.dtype, self.args = op, dtype, args
        self.detail = detail  # a constant's bytes, or an input's `Read`


class Builder:
    def __init__(self, shape: Shape, most_elements: int) -> None:
        self.steps = Steps(shape, most_elements)
        self.everywhere = Place(self.steps.coordinates, None, math.prod(shape))
        self.inputs: dict[Node, int] = {}
        self.wanted: dict[Node, dict[Hashable, tuple[Place, _Value]]] = {}  # what is neither computed nor loaded yet
        self.loads = 0

    def ask(self, node: Node, place: Place) -> _Value:
        source = unreshaped(node)
        place = place.at(self.steps.reshaped(place.coordinates, node.spec.shape, source.spec.shape))
        places = self.wanted.setdefault(source, {})
        return places.setdefault(identity_key(place[:2]), (place, _Value("same", node.spec.dtype)))[1]

    def compute(self, node: Node, operation: Operation) -> None:
        for place, value in self.wanted.pop(node).values():
            value.args = [self._result(operation, node.spec.shape, place)]

    def load(self, node: Node) -> None:
        source = self._source(node)
        for place, value in self.wanted.pop(node).values():
            at = flat(place.coordinates, node.spec.shape)
            is_own_position = is_same(at, flat(self.everywhere.coordinates, self.steps.shape))
            outside = None if is_own_position and is_same(node.spec.size, self.everywhere.reach) else place.outside
            value.args = [_Value("input", node.spec.dtype, detail=Read(source, self.steps.sum(at), outside))]
            self.loads += 1

    def _source(self, node: Node) -> int:
        return self.inputs.setdefault(unreshaped(node), len(self.inputs))

    def _result(self, operation: Operation, shape: Shape, place: Place) -> _Value:
        operands = []
        if operation.primitive is not None:
            own = place.at(self.steps.reshaped(place.coordinates, shape, operation.spec.shape))
            operands.append(self._head(operation, own))
        if operation.formula is None:
            return operands[0]
        for node in operation.formula_operands:
            pairs = zip(node.spec.shape, place.coordinates[len(shape) - len(node.spec.shape) :], strict=True)
            operands.append(self.ask(node, place.at([Index() if size == 1 else index for size, index in pairs])))
        values: list[_Value] = []
        for op, dtype, args in operation.formula.terms:
            if op == "input":
                values.append(operands[args[0]])
            elif op == "constant":
                values.append(_Value(op, dtype, detail=operation.formula.constants[args[0]]))
            elif op == "pow" and _is_two(values[args[1]]):
                values.append(_Value("multiply", dtype, [values[args[0]]] * 2))  # the same bits, without a loop
            else:
                values.append(_Value(op, dtype, [values[arg] for arg in args]))
        return values[-1]

    def _head(self, operation: Operation, place: Place) -> _Value:
        primitive, attrs, spec, (x, *others) = operation[:4]
        if primitive is TRANSPOSE:
            return self.ask(x, place.at([place.coordinates[axis] for axis in inverse_order(attrs)]))
        if primitive is SLICE:
            return self.ask(x, _sliced(place, attrs))
        if primitive is PAD:
            fill = _Value("constant", spec.dtype, detail=attrs.fill)
            inner = self._within(attrs, x.spec.shape, spec.shape, place)
            return _chosen(inner.outside, self.ask(x, inner), fill)
        if primitive is UPDATE_SLICE:
            inner = self._within(attrs.slice, attrs.slice.shape, spec.shape, place)
            return _chosen(inner.outside, self.ask(others[0], inner), self.ask(x, place))
        if primitive is CONCAT and isinstance(attrs, Roll):
            index = self.steps.wrapped(place.coordinates[attrs.axis].shifted(attrs.cut), spec.shape[attrs.axis])
            return self.ask(x, place.along(attrs.axis, index))
        if primitive is CONCAT:
            return self._joined(operation.operands, attrs, spec.shape[attrs], place)
        if primitive is TAKE:
            (indices,), length = operation.indices, x.spec.shape[attrs]
            stop = attrs + len(indices.spec.shape)
            at = flat(place.coordinates[attrs:stop], indices.spec.shape)
            index = self.steps.picked(self._source(indices), at, length, length - 1, place.outside)
            return self.ask(x, place.at((*place.coordinates[:attrs], index, *place.coordinates[stop:])))
        if primitive is DYNAMIC_SLICE:
            place, starts = _sliced(place, attrs.slice), self._source(operation.indices[0])
            for nth, axis in enumerate(attrs.axes):
                length = x.spec.shape[axis]
                start = self.steps.picked(starts, Index(nth), length, length - spec.shape[axis], None)
                place = place.along(axis, weighted((place.coordinates[axis], start), (1, 1)))
            return self.ask(x, place)
        assert primitive is REDUCE
        return functools.reduce(lambda a, b: _Value(attrs.name, spec.dtype, [a, b]), self._terms(x, attrs.axes, place))

    def _terms(self, x: Node, axes: tuple[int, ...], place: Place) -> list[_Value]:
        terms = []
        for indices in itertools.product(*(range(x.spec.shape[axis]) for axis in axes)):
            coordinates = list(place.coordinates)
            for axis, index in zip(axes, indices, strict=True):
                coordinates.insert(axis, Index(index))
            terms.append(self.ask(x, place.at(coordinates)))
        return terms

    def _within(self, region: Pad | Slice, counts: Shape, shape: Shape, place: Place) -> Place:
        """From a place in `shape` to the same one among the region's elements."""
        coordinates, outside = [], place.outside
        for index, start, step, count, size in zip(place.coordinates, *region[:2], counts, shape, strict=True):
            index = index.shifted(-start)
            if not is_same((start, step, count), (0, 1, size)):
                outside = self.steps.outside(index, (count - 1) * step + 1, outside)
                if step != 1:
                    index, remainder = self.steps.divided(index, step)
                    outside = self.steps.outside(remainder, 1, outside)
            coordinates.append(index)
        return Place(tuple(coordinates), outside, place.reach * math.prod(counts) // math.prod(shape))

    def _joined(self, parts: Sequence[Node], axis: int, length: int, place: Place) -> _Value:
        index, choices = place.coordinates[axis], []
        for part in parts:
            count = part.spec.shape[axis]
            if not index.is_known or type(count) is not int:
                outside = self.steps.outside(index, count, place.outside)
                coordinates = place.along(axis, Index() if is_same(count, 1) else index).coordinates
                own = Place(coordinates, outside, place.reach * count // length)
                choices.append((outside, self.ask(part, own)))
            elif 0 <= index.offset < count:
                return self.ask(part, place.along(axis, index))
            index = index.shifted(-count)
        if not choices:  # an element that nothing needs
            dtype = parts[0].spec.dtype
            return _Value("constant", dtype, detail=bytes(dtype.itemsize))
        return functools.reduce(lambda rest, choice: _chosen(choice[0], choice[1], rest), choices[1:], choices[0][1])

    def finished(self, result: _Value, reduced: Sequence[int]) -> tuple[ViewFormula, tuple[int, ...]]:
        """The formula, once nothing is wanted, and the reduced axes of its shape."""
        terms, constants, reads = list[Term](), list[bytes](), dict[Read, int]()
        placed: dict[_Value | Read, int] = {}

        def term_of(value: _Value) -> int:
            while value.op == "same":
                (value,) = value.args
            key = value.detail if value.op == "input" else value
            if key not in placed:
                args = tuple(map(term_of, value.args))
                if value.op == "input":
                    args = (reads.setdefault(value.detail, len(reads)),)
                elif value.op == "constant":
                    args = (len(constants),)
                    constants.append(value.detail)
                placed[key] = len(terms)
                terms.append(Term(value.op, value.dtype, args))
            return placed[key]

        term_of(result)
        used = [step for read in reads for step in (read.at, read.outside) if step is not None]
        steps, places, shape = self.steps.compacted(used, reduced)
        moved = (Read(source, *(None if x is None else places[x] for x in others)) for source, *others in reads)
        formula = Formula(tuple(terms), tuple(constants), shape)
        return ViewFormula(formula, tuple(steps), tuple(moved)), tuple(places[x] for x in reduced if x in places)


def _is_two(value: _Value) -> bool:
    return value.op == "constant" and type(value.detail) is bytes and value.detail == encode(2, value.dtype)


def _sliced(place: Place, region: Slice) -> Place:
    triples = zip(place.coordinates, region.starts, region.steps, strict=True)
    return place.at([weighted([index], [step]).shifted(start) for index, start, step in triples])


def _chosen(outside: int | None, inner: _Value, outer: _Value) -> _Value:
    if outside is None:
        return inner
    return _Value("choose", inner.dtype, [_Value("input", bool_, detail=Read(None, None, outside)), inner, outer])
