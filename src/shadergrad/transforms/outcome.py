"""The Python objects that a call leaves behind, as a recipe: its result, and its edits of lists, dicts and modules."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from shadergrad.core.graph.late_float import LateFloat
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.runtime.storage import StoredValue
from shadergrad.transforms import trees
from shadergrad.transforms.holders import Edit


class _Source(NamedTuple):
    """The object at `place` in a run's table is item `position` of the call's tensors, holders or numbers."""

    place: int
    position: int


class _Tie(NamedTuple):
    """New tensors that are shares of one gradient: of the same one as a tensor argument, or else of a new one."""

    places: list[int]
    argument: int | None


class _Built(NamedTuple):
    place: int
    join: Callable[..., Any]
    cls: type
    extra: Any
    children: list[int]


class Outcome:
    """A run fills a table with one entry for each object, so what was one object in the trace is one again."""

    def __init__(self) -> None:
        self.blank: list[Any] = []  # the table, with the objects that are the same in every run
        self.tensors: list[_Source] = []
        self.holders: list[_Source] = []
        self.numbers: list[_Source] = []
        self.outputs: list[int] = []  # the places of the new tensors
        self.ties: list[_Tie] = []
        self.containers: list[_Built] = []  # inner ones first
        self.edits: list[tuple[int, Any, int]] = []  # `Edit`s, with places for the holder and the value
        self.result = 0

    @property
    def is_one_new_tensor(self) -> bool:
        return self.outputs == [self.result] and not self.edits and not self.ties

    def constants(self) -> tuple[Any, ...]:
        """The objects and keys that every run gives."""
        return (*self.blank, *(built.extra for built in self.containers), *(key for _, key, _ in self.edits))

    def build(
        self, outputs: Sequence[StoredValue], tensors: Sequence[Tensor], holders: Sequence[Any], numbers: Sequence[Any]
    ) -> tuple[Any, list[Edit]]:
        table = self.blank.copy()
        for place, value in zip(self.outputs, outputs, strict=False):
            table[place] = Tensor(value)
        for place, position in self.tensors:
            table[place] = tensors[position]
        for place, position in self.holders:
            table[place] = holders[position]
        for place, position in self.numbers:
            table[place] = numbers[position]
        for places, argument in self.ties:
            tie = object() if argument is None else tensors[argument]._tie
            for place in places:
                table[place]._tie = tie
        for place, join, cls, extra, children in self.containers:
            table[place] = join(cls, extra, [table[child] for child in children])
        edits = [Edit(table[holder], key, table[value]) for holder, key, value in self.edits] if self.edits else []
        return table[self.result], edits


class OutcomeWriter:
    """Makes an `Outcome` from the objects of a trace. `tensors` and `holders` stood in for the call's."""

    def __init__(self, tensors: Sequence[Tensor], holders: Sequence[Any], is_captured: Callable[[Any], bool]) -> None:
        self.outcome = Outcome()
        self.new_tensors: list[Tensor] = []
        self._tensors = {id(tensor): position for position, tensor in enumerate(tensors)}
        self._holders = {id(holder): position for position, holder in enumerate(holders)}
        self._argument_ties = {tensor._tie: position for position, tensor in enumerate(tensors)}
        self._ties: dict[object, _Tie] = {}
        self._is_captured = is_captured
        self._places: dict[int, tuple[int, Any]] = {}  # with the object, so that its id isn't used again

    def write(self, result: Any, edits: Sequence[Edit]) -> Outcome:
        self.outcome.result = self._place(result)
        self.outcome.edits = [(self._place(holder), key, self._place(value)) for holder, key, value in edits]
        self.outcome.ties = list(self._ties.values())
        return self.outcome

    def _place(self, item: Any) -> int:
        if id(item) in self._places:
            return self._places[id(item)][0]
        outcome, place = self.outcome, len(self.outcome.blank)
        outcome.blank.append(None)
        if id(item) in self._tensors:
            outcome.tensors.append(_Source(place, self._tensors[id(item)]))
        elif id(item) in self._holders:
            outcome.holders.append(_Source(place, self._holders[id(item)]))
        elif self._is_captured(item):
            outcome.blank[place] = item
        elif isinstance(item, LateFloat):
            outcome.numbers.append(_Source(place, item.place))
        elif isinstance(item, Tensor):
            self._add_output(place, item)
        elif container := trees.container_of(item):
            extra, children = container.split(item)
            places = [self._place(child) for child in children]
            outcome.containers.append(_Built(place, container.join, type(item), extra, places))
        else:
            outcome.blank[place] = item
        self._places[id(item)] = place, item
        return place

    def _add_output(self, place: int, tensor: Tensor) -> None:
        self.outcome.outputs.append(place)
        self.new_tensors.append(tensor)
        if tie := tensor._tie:
            self._ties.setdefault(tie, _Tie([], self._argument_ties.get(tie))).places.append(place)
