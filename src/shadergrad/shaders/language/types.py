"""The dialect's types. There is one object for each, so `is` compares them."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any


class Type:
    """Its form is scalar, vector, matrix, array, struct, atomic, pointer, texture, cooperative or void."""

    __slots__ = ("count", "detail", "element", "form", "is_abstract", "kind", "name", "scalar", "size")
    element: Type  # what indexing gives, or what an atomic, a pointer or a texture holds
    scalar: Type  # at the bottom of vectors, matrices and arrays
    kind: str  # the scalar's: b, i, u or f
    is_abstract: bool  # a literal's type, until its use decides
    size: int  # in bytes, without padding

    def __init__(self, form: str, name: str, element: Type | None = None, count: int = 0, detail: Any = None) -> None:
        self.form, self.name = form, name
        self.count = count  # of elements; 0 in a buffer's array, whose length is known only when it runs
        self.detail = detail  # a struct's members as {name: type}, or a cooperative matrix's (use, rows, columns)
        self.element = element or self
        self.scalar, self.kind, self.is_abstract, self.size = self, "", False, 0
        if element:
            self.size = element.size * max(count, 1)
        if element and form in ("vector", "matrix", "array", "cooperative"):
            self.scalar, self.kind, self.is_abstract = element.scalar, element.kind, element.is_abstract

    def __repr__(self) -> str:
        return self.name


def _scalar(name: str, kind: str, size: int = 4) -> Type:
    made = Type("scalar", name)
    made.kind, made.size, made.is_abstract = kind, size, name.startswith("abstract")
    return made


VOID = Type("void", "nothing")
BOOL, I32, U32, F32 = _scalar("bool", "b"), _scalar("i32", "i"), _scalar("u32", "u"), _scalar("f32", "f")
F16, BF16 = _scalar("f16", "f", 2), _scalar("bf16", "f", 2)
ABSTRACT_INT, ABSTRACT_FLOAT = _scalar("abstract-int", "i"), _scalar("abstract-float", "f")
MATRIX_USES = ("left_matrix", "right_matrix", "sum_matrix")

_made: dict[Hashable, Type] = {}


def _unique(form: str, name: str, element: Type, count: int = 0, detail: Hashable = None) -> Type:
    key = (form, element, count, detail)
    return _made.get(key) or _made.setdefault(key, Type(form, name, element, count, detail))  # atomic among threads


def vector(element: Type, count: int) -> Type:
    return _unique("vector", f"vec{count}<{element.name}>", element, count)


def matrix(element: Type, columns: int, rows: int) -> Type:
    return _unique("matrix", f"mat{columns}x{rows}<{element}>", vector(element, rows), columns)


def array(element: Type, count: int) -> Type:
    return _unique("array", f"array<{element}, {count}>" if count else f"array<{element}>", element, count)


def holding(form: str, element: Type) -> Type:
    """An atomic, a pointer or a texture."""
    return _unique(form, f"{form}<{element}>", element)


def cooperative(use: str, element: Type, rows: int, columns: int) -> Type:
    return _unique("cooperative", f"{use}<{element}, {rows}, {columns}>", element, 0, (use, rows, columns))


def struct(name: str, members: dict[str, Type]) -> Type:
    made = Type("struct", name, None, len(members), members)
    made.size = sum(member.size for member in members.values())
    return _made.setdefault((name, *members.items()), made)


def with_scalar(shape: Type, scalar: Type) -> Type:
    if shape.scalar is scalar:
        return shape
    if shape.form == "vector":
        return vector(scalar, shape.count)
    if shape.form == "matrix":
        return matrix(scalar, shape.count, shape.element.count)
    if shape.form == "array":
        return array(with_scalar(shape.element, scalar), shape.count)
    if shape.form == "cooperative":
        return cooperative(shape.detail[0], scalar, *shape.detail[1:])
    return scalar


def concrete(of: Type) -> Type:
    return with_scalar(of, F32 if of.kind == "f" else I32) if of.is_abstract else of


def parts_of(composite: Type) -> list[Type]:
    return list(composite.detail.values()) if composite.form == "struct" else [composite.element] * composite.count


def has_size(of: Type) -> bool:
    return of.count > 0 if of.form == "array" else of.form not in ("void", "pointer", "texture")


def is_value(of: Type) -> bool:
    """Whether it can be loaded, copied and returned."""
    if of.form == "array":
        return of.count > 0 and is_value(of.element)
    if of.form == "struct":
        return all(map(is_value, of.detail.values()))
    return of.form in ("scalar", "vector", "matrix", "cooperative")


_SUFFIXES = {"f": F32, "i": I32, "u": U32, "h": F16}
PREDECLARED = {
    **{scalar.name: scalar for scalar in (BOOL, I32, U32, F32, F16, BF16)},
    **{f"vec{count}{suffix}": vector(scalar, count) for count in (2, 3, 4) for suffix, scalar in _SUFFIXES.items()},
    **{f"mat{columns}x{rows}f": matrix(F32, columns, rows) for columns in (2, 3, 4) for rows in (2, 3, 4)},
}
