"""Calling a function with some leaves of its arguments replaced, so that what it changes still reaches the caller."""

from collections.abc import Sequence
from typing import Any

from shadergrad.core.errors import warn
from shadergrad.core.graph.changes import commit
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.graph.tracing import Tape
from shadergrad.transforms import trees
from shadergrad.transforms.attributes import Followed
from shadergrad.transforms.holders import ABSENT, Edit, Snapshot, writes_for


class Substitution:
    """`tree` has the form of `parts` and the given leaves, in copies of the caller's lists, dicts and modules."""

    def __init__(self, parts: trees.Parts, leaves: Sequence[Any]) -> None:
        self.tree, copies = trees.with_leaves(parts, leaves)
        pairs = [(new, old) for new, old in zip(leaves, parts.leaves, strict=True) if isinstance(old, Tensor)]
        self._pairs = [(new, old) for new, old in [*pairs, *zip(copies, parts.holders, strict=True)] if new is not old]
        self._originals = {id(new): old for new, old in self._pairs}
        self._snapshots = [Snapshot(copy) for copy in {id(copy): copy for copy in copies}.values()]
        self.has_edits = False  # known after `finish`

    def twins(self, enclosing: Sequence[Tape]) -> dict[int, list[Any]]:
        """For each stand-in, by id, the others for the same object, and for a tensor what they stand for too."""
        groups: dict[int, list[Any]] = {}
        twins = {}
        for new, old in self._pairs:
            # An enclosing `grad` has made two objects of one, which are twins there.
            first = next((tape.twins[id(old)][0] for tape in enclosing if id(old) in tape.twins), old)
            twins[id(new)] = groups.setdefault(id(first), [])
            twins[id(new)] += [old, new] if isinstance(old, Tensor) else [new]
        return twins

    def forget_plain_edits(self) -> None:
        """A list or dict outside modules that the function changed is its own copy, and the caller's stays."""
        edited = [snapshot for snapshot in self._snapshots if snapshot.edits()]
        modules = [old for _, old in self._pairs if isinstance(old, Followed)] if edited else []
        followed = set(map(id, trees.take_apart(tuple(modules)).holders))
        for snapshot in edited:
            if id(self._originals[id(snapshot.holder)]) not in followed:
                self._snapshots.remove(snapshot)
                del self._originals[id(snapshot.holder)]

    def finish(self, result: Any) -> Any:
        """Repeat on the caller's containers what was done to the copies. Gives `result` without stand-ins."""
        edits, edited = [], set[int]()
        for snapshot in self._snapshots:
            if found := snapshot.edits():
                holder = self._originals[id(snapshot.holder)]
                if id(holder) in edited and not isinstance(holder, Followed):  # those are kept alike as they change
                    warn(f"grad: a {type(holder).__name__} of parameters was changed at two paths; the last counts")
                edited.add(id(holder))
                edits += [Edit(holder, key, self._restored(value)) for _, key, value in found]
        if edits:
            self.has_edits = True
            _pass_on(edits)
        return self._restored(result)

    def _restored(self, item: Any) -> Any:
        if id(item) in self._originals:
            return self._originals[id(item)]
        if container := trees.container_of(item):
            extra, children = container.split(item)
            restored = [self._restored(child) for child in children]
            if any(new is not old for new, old in zip(restored, children, strict=True)):
                return container.join(type(item), extra, restored)
        return item


def _pass_on(edits: list[Edit]) -> None:
    """A module's attributes are set as the function would have, so that an enclosing `jit` or `grad` sees it."""
    commit((), (), writes_for(edit for edit in edits if not isinstance(edit.holder, Followed)))
    for holder, name, value in edits:
        if isinstance(holder, Followed):
            if value is not ABSENT:
                Followed.__setattr__(holder, name, value)
            elif name in vars(holder):
                Followed.__delattr__(holder, name)
