"""The arguments of one call of a `jit` function, taken apart, and the key that selects its trace."""

from collections.abc import Hashable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from shadergrad.core.dtypes import HostArray
from shadergrad.core.graph.nodes import Node
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.options import current_options
from shadergrad.core.planning.kernels import registry
from shadergrad.core.runtime.device import Device
from shadergrad.core.runtime.discovery import as_device
from shadergrad.core.spec import Spec
from shadergrad.ops.transfer import from_host, host_array
from shadergrad.transforms import trees
from shadergrad.transforms.attributes import Slot
from shadergrad.transforms.keys import exact


def is_foreign_array(leaf: Any) -> bool:
    return hasattr(leaf, "__array__") and not isinstance(leaf, Tensor | float | type) and hasattr(leaf, "shape")


def device_of(leaves: list[Any]) -> Device:
    found = {leaf._value.device for leaf in leaves if isinstance(leaf, Tensor)}
    if len(found) > 1:
        raise ValueError(f"jit: the arguments are on {' and '.join(sorted(map(str, found)))}; move some with to_device")
    return found.pop() if found else as_device()


class Amendment(NamedTuple):
    """What an earlier trace showed about the line between arguments and captured state."""

    slots: tuple[Slot, ...]  # attributes of captured modules that the function reads and rebinds: further arguments
    captured: Mapping[int, Any]  # tensors and modules, by id, that count as captured even when they are passed
    fixes_floats: bool = False  # the function reads its float arguments, so their values select a trace

    def extended(self, slots: Sequence[Slot], captured: Mapping[int, Any]) -> "Amendment":
        return Amendment((*self.slots, *slots), {**self.captured, **captured}, self.fixes_floats)


NO_AMENDMENT = Amendment((), {})
_COMMON_SETTINGS = frozenset({int, bool, str, type(None)})
_TIE = attrgetter("_tie")
_NO_KEYWORDS: trees.Structure = (tuple, None, ())  # an empty dict would be a holder


def _repeats(objects: Sequence[Any]) -> tuple[int, ...] | None:
    """For each object, the first place where it stands. `None` if all differ."""
    if len(objects) < 2 or len(set(map(id, objects))) == len(objects):
        return None
    first: dict[int, int] = {}
    return tuple([first.setdefault(id(item), place) for place, item in enumerate(objects)])


class Call:
    """`signature` has, for each leaf, a tensor's `Spec`, the class `float`, or the `exact` form of any other value."""

    __slots__ = (
        "amendment", "borrowed", "device", "floats", "has_specs", "holders", "key", "leaves", "signature", "structure",
        "tensors",
    )  # fmt: skip

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any], amendment: Amendment = NO_AMENDMENT) -> None:
        self.amendment = amendment
        self.leaves: list[Any] = []
        self.holders: list[Any] = []
        # The structure is that of `(args, kwargs, *slots)`, without a walk through what is empty.
        structures = (
            trees.walk(args, self.leaves, self.holders, True),
            trees.walk(kwargs, self.leaves, self.holders, True) if kwargs else _NO_KEYWORDS,
        )
        lifted = (
            [trees.walk(slot.value(), self.leaves, self.holders, True) for slot in amendment.slots]
            if amendment.slots
            else ()
        )
        self.structure: trees.Structure = (tuple, None, (*structures, *lifted))
        self.device = device_of(self.leaves)
        self.tensors: list[Tensor] = []  # one for each path, so a tensor may be here twice
        self.floats: list[float] = []
        self.borrowed: list[HostArray] = []
        self.has_specs = False
        self.signature = self._sort_leaves()
        self.key = self.key_with(self.signature)

    def key_with(self, signature: tuple[Any, ...]) -> Hashable:
        planning = current_options().planning
        return self.structure, signature, self._sharing(), self.device, planning, registry.replacements

    def _sort_leaves(self) -> tuple[Any, ...]:
        signature: list[Any] = []
        for leaf in self.leaves:
            if type(leaf) is not Tensor:
                if isinstance(leaf, float) and not self.amendment.fixes_floats:
                    self.floats.append(float(leaf))
                    signature.append(float)
                    continue
                if (tensor := self._as_tensor(leaf)) is None:
                    signature.append(exact(leaf))
                    continue
                leaf = self.leaves[len(signature)] = tensor
            self.tensors.append(leaf)
            signature.append(leaf._value.spec)
        return tuple(signature)

    def _as_tensor(self, leaf: Any) -> Tensor | None:
        if type(leaf) in _COMMON_SETTINGS:
            return None
        if isinstance(leaf, Tensor):
            return leaf
        if isinstance(leaf, Spec):
            self.has_specs = True
            return Tensor(Node(leaf, self.device))
        if type(leaf) is np.ndarray or is_foreign_array(leaf):  # it is only read during the call, so it isn't copied
            self.borrowed.append(host_array(leaf, copy=False))
            return from_host(self.borrowed[-1], self.device)
        if type(leaf).__hash__ is None:
            raise TypeError(f"jit: an argument of type {type(leaf).__name__} is no tensor, container or hashable value")
        return None

    def _sharing(self) -> Hashable:
        """Which arguments are one object, which are shares of one gradient, and what the amendment changes."""
        sharing = _repeats(self.tensors + self.holders), self._ties() if any(map(_TIE, self.tensors)) else None
        if self.amendment is NO_AMENDMENT:
            return sharing
        slots, captured, _ = self.amendment
        places = [(place, id(x)) for place, x in enumerate(self.tensors + self.holders) if id(x) in captured]
        return (sharing, tuple(map(Slot.identity, slots)), tuple(places)) if slots or places else sharing

    def _ties(self) -> Hashable:
        ties = list(map(_TIE, self.tensors))
        return _repeats(ties), tuple(map(bool, ties))

    def is_of_distinct_tensors(self, args: tuple[Any, ...]) -> bool:
        """Whether `args` is all that there is to the call, and holds one or more different, untied tensors."""
        is_flat = self.structure == (tuple, None, ((tuple, None, (None,) * len(args)), _NO_KEYWORDS))
        is_plain = len(self.tensors) == len(args) > 0 and self._sharing() == (None, None)
        return is_flat and is_plain and self.amendment is NO_AMENDMENT


class Shortcut(NamedTuple):
    """The key of a call of distinct tensors, in a form that the next call is quickly held against."""

    specs: tuple[Spec, ...]
    device: Device
    planning: str
    replacements: int

    @classmethod
    def of(cls, call: Call) -> "Shortcut":
        return cls(call.signature, call.device, current_options().planning, registry.replacements)

    def suits(self, args: tuple[Any, ...]) -> bool:
        specs, device, planning, replacements = self
        count = len(args)
        if count != len(specs) or planning != current_options().planning or replacements != registry.replacements:
            return False
        for position, x in enumerate(args):
            if type(x) is not Tensor or x._value.spec != specs[position] or x._value.device is not device or x._tie:
                return False
        return count == 1 or (args[0] is not args[1] if count == 2 else len(set(map(id, args))) == count)
