"""C structures and functions in ctypes, declared as briefly as a header does."""

import ctypes
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple


class Handle(ctypes.c_void_p):
    """A Vulkan object. Unlike its base, it doesn't turn into an int when it is read from an array."""


class Structure(ctypes.Structure):
    """A pointer field is given a ctypes object, which the structure then keeps alive. `sType` fills itself in."""

    structure_type: ClassVar[int | None] = None
    pointers: ClassVar[frozenset[str]]

    def __init__(self, **fields: Any) -> None:
        self._targets = {name: fields[name] for name in self.pointers.intersection(fields) if fields[name] is not None}
        fields |= {name: ctypes.addressof(target) for name, target in self._targets.items()}
        if self.structure_type is not None:
            fields["sType"] = self.structure_type
        super().__init__(**fields)


def structure(structure_type: int | None = None, /, **fields: Any) -> Any:
    """A structure's class. With a `structure_type` it begins with `sType` and `pNext`."""
    if structure_type is not None:
        fields = {"sType": ctypes.c_uint32, "pNext": ctypes.c_void_p, **fields}
    pointers = frozenset(name for name, kind in fields.items() if kind is ctypes.c_void_p)
    namespace = {"_fields_": list(fields.items()), "structure_type": structure_type, "pointers": pointers}
    return type("Structure", (Structure,), namespace)


def excerpt(size: int, /, **fields: tuple[int, Any]) -> Any:
    """A large structure of which few fields matter. Each comes with its offset."""
    padded, end = dict[str, Any](), 0
    for name, (offset, kind) in fields.items():
        padded |= {f"_before_{name}": ctypes.c_char * (offset - end), name: kind}
        end = offset + ctypes.sizeof(kind)
    return structure(**padded, _rest=ctypes.c_char * (size - end))


def chained(*structures: Any) -> Any:
    """The first structure, with each linked to the next. The caller keeps them alive."""
    for one, following in zip(structures, (*structures[1:], None), strict=True):
        one.pNext = None if following is None else ctypes.addressof(following)
    return structures[0]


def array(kind: Any, items: Any) -> Any:
    """A copy of the items. What they point to is the caller's to keep alive."""
    return (kind * len(items))(*items)


class Function(NamedTuple):
    parameters: tuple[Any, ...]
    has_result: bool
    may_block: bool  # other threads run meanwhile
    is_hot: bool  # called for every launch, so its arguments aren't converted: pass a `Handle`, bytes or a 32-bit int

    def at(self, address: int) -> Callable[..., Any]:
        prototype = ctypes.CFUNCTYPE if self.may_block else ctypes.PYFUNCTYPE
        result = ctypes.c_int32 if self.has_result else None
        function: Callable[..., Any] = prototype(result, *(() if self.is_hot else self.parameters))(address)
        return function


def function(*parameters: Any, may_block: bool = False) -> Function:
    """One that returns a `VkResult`."""
    return Function(parameters, True, may_block, False)


def procedure(*parameters: Any, is_hot: bool = False) -> Function:
    return Function(parameters, False, False, is_hot)
