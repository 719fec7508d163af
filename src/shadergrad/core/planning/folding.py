"""The order in which a plan computes its constants, and how plans share them."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from weakref import WeakSet, WeakValueDictionary

from shadergrad.core.graph.nodes import Node, in_order
from shadergrad.core.graph.primitive import HOST_LAUNCH, LAUNCH
from shadergrad.core.planning.origins import Origin, origin_of
from shadergrad.core.runtime.storage import Storage


class Recipe:
    """Identifies a folded constant, so that all traces of a model share one copy of its repacked weights."""

    def __init__(self, ingredients: Sequence["Recipe | Storage"]) -> None:
        self.ingredients = ingredients  # held, so that their ids stay theirs
        self.result: Storage | None = None


# Keys name ingredients by id. If they held them, each recipe of a chain would die inside the next one's callback.
_known_recipes: WeakValueDictionary[Hashable, Recipe] = WeakValueDictionary()


# Quantised weights. A wider form of one is computed in each run, so that the device keeps only the narrow one.
never_widened: WeakSet[Storage] = WeakSet()


def leave_widening_to_runs(nodes: Sequence[Node]) -> None:
    """Among lowered nodes, what widens a `never_widened` value stops being a constant, and so do its readers."""
    narrow: set[Node] = set()
    for node in nodes:
        if node.stored is not None:
            if node.stored.storage in never_widened:
                narrow.add(node)
        elif narrow and node.is_constant and node.inputs:
            node.is_constant = all(child.is_constant for child in node.inputs)
            if sizes := [child.spec.nbytes for child in node.inputs if child in narrow]:
                node.is_constant = (
                    node.is_constant and node.spec.dtype.itemsize == 1 and node.spec.nbytes < 2 * sum(sizes)
                )
                narrow.add(node)


def recipes_of(nodes: Sequence[Node]) -> dict[Origin, Any]:
    """For each constant among lowered nodes its `Recipe`, or its `Storage` if it is stored."""
    found: dict[Origin, Any] = {}
    for node in nodes:
        if node.stored is not None:
            found[node, 0] = node.stored.storage
        elif node.is_constant and node.primitive in (LAUNCH, HOST_LAUNCH):
            ingredients = [found[origin_of(child)] for child in node.inputs]
            made_of = (*map(id, ingredients), *(child.spec for child in node.inputs))
            for plane in range(node.attrs.planes):
                key = (node.device, node.attrs, plane, made_of)
                found[node, plane] = _known_recipes.setdefault(key, Recipe(ingredients))
    return found


class Step(NamedTuple):
    """The launches that one constant needs and no earlier step ran."""

    sources: list[Origin]  # stored values, and outputs of earlier steps
    outputs: list[Origin]  # the constants among its results, and what later steps read
    spent: list[Origin]  # sources and outputs that no later step reads


def _by_largest_source(constants: Sequence[Origin]) -> list[Origin]:
    """A raw weight is on the device from its first reader to its last, so its repacked forms become neighbours."""
    largest: dict[Node, tuple[int, int]] = {}
    for place, node in enumerate(in_order(node for node, _ in constants)):
        largest[node] = max((largest[child] for child in node.inputs), default=(node.spec.nbytes, place))
    return sorted(constants, key=lambda origin: largest[origin[0]][1])


def _launches_by_constant(constants: Sequence[Origin]) -> Iterator[list[Node]]:
    done: set[Node] = set()
    for constant, _ in _by_largest_source(constants):
        nodes = in_order([constant], done)
        done.update(nodes)
        if launches := [node for node in nodes if node.primitive in (LAUNCH, HOST_LAUNCH)]:
            yield launches


def missing(constants: Mapping[Origin, Recipe]) -> list[Origin]:
    """One origin for each recipe that no plan has computed yet."""
    first: dict[Recipe, Origin] = {}
    for origin, recipe in constants.items():
        if recipe.result is None:
            first.setdefault(recipe, origin)
    return list(first.values())


def steps_for(constants: Sequence[Origin]) -> list[Step]:
    """Each launch runs once, however many constants need it, and only one step's raw weights need to be uploaded."""
    wanted = set(constants)
    read_later: set[Origin] = set()
    steps = []
    for launches in reversed(list(_launches_by_constant(constants))):
        own = set(launches)
        read = dict.fromkeys(origin_of(child) for node in launches for child in node.inputs)
        sources = [origin for origin in read if origin[0] not in own]
        written = ((node, plane) for node in launches for plane in range(node.attrs.planes))
        outputs = [origin for origin in written if origin in wanted or origin in read_later]
        steps.append(Step(sources, outputs, [origin for origin in sources + outputs if origin not in read_later]))
        read_later.update(sources)
    return steps[::-1]


def borrowed(origin: Origin) -> Storage:
    """A stand-in whose upload ends with it: raw weights don't stay on the device beside their repacked form."""
    stored = origin[0].stored
    assert stored is not None
    host = stored.storage.host
    return stored.storage if host is None or stored.storage.lease is not None else Storage(host)
