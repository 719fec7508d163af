"""Making values from parts or from other types, and taking them apart."""

from shadergrad.shaders.language import types
from shadergrad.shaders.language.constants import (
    coerced,
    common_scalar,
    constant,
    folded,
    in_scalar,
    is_known,
    lanes_of,
    made_concrete,
)
from shadergrad.shaders.language.operators import filled
from shadergrad.shaders.language.source import ShaderError
from shadergrad.shaders.language.tree import Node
from shadergrad.shaders.language.types import ABSTRACT_FLOAT, ABSTRACT_INT, BF16, F32, I32, U32, Type, with_scalar

_FLOAT_RANGES = {
    "i": (-2147483648.0, 2147483520.0),
    "u": (0.0, 4294967040.0),
}  # the floats that each integer type holds


def zero(of: Type) -> Node:
    if not types.is_value(of):
        raise ShaderError(f"there is no value of {of}")
    return filled(0, of) if of.form in ("scalar", "vector") else Node("zero", of)


def _converted(node: Node, target: Type) -> Node:
    given = node.type
    if given is target:
        return node
    if not given.kind or with_scalar(given, target.scalar) is not target:
        raise ShaderError(f"{given} can't be converted to {target}")
    if known := folded(lambda value: value, (node,), target):
        return known
    if given.form == "matrix":
        return coerced(node, target)
    if given.scalar is not F32 and target.scalar is not F32 and 2 in (given.scalar.size, target.scalar.size):
        return _converted(_converted(node, with_scalar(given, F32)), target)
    if given.kind == "f" and target.kind in _FLOAT_RANGES:
        node = Node("builtin", given, (node, *(filled(end, given) for end in _FLOAT_RANGES[target.kind])), "clamp")
    return Node("convert", target, (node,))


def _vector(of: Type, parts: list[Node]) -> Node:
    if len(parts) == 1 and parts[0].type.form != "scalar":
        return _converted(parts[0], of)
    if any(part.type.form not in ("scalar", "vector") for part in parts) or (
        len(parts) > 1 and sum(part.type.count or 1 for part in parts) != of.count
    ):
        raise ShaderError(f"{of} can't be made of {', '.join(part.type.name for part in parts)}")
    made = Node("construct", of, tuple([in_scalar(part, of.scalar) for part in parts]))
    return Node("construct", of, tuple(lanes_of(made))) if len(parts) > 1 and is_known(made) else made


def constructed(of: Type, parts: list[Node]) -> Node:
    if not parts or not types.is_value(of):
        return zero(of)
    if of.form == "vector":
        return _vector(of, parts)
    if len(parts) == 1 and (of.form == "scalar" or of.form == parts[0].type.form in ("matrix", "cooperative")):
        return _converted(parts[0], of)
    if of.form == "matrix" and len(parts) == of.count * (rows := of.element.count):
        parts = [_vector(of.element, parts[first : first + rows]) for first in range(0, len(parts), rows)]
    wanted = [of.element] if of.form in ("scalar", "cooperative") else types.parts_of(of)
    if len(parts) != len(wanted):
        raise ShaderError(f"{of} is made of {len(wanted)} value(s), not {len(parts)}")
    return Node("construct", of, tuple(map(coerced, parts, wanted)))


def inferred(name: str, parts: list[Node]) -> Node:
    """A vector, a matrix or an array whose element type is left out."""
    scalar = common_scalar(parts) if parts else ABSTRACT_INT
    if name == "array" and parts:
        return constructed(types.array(with_scalar(parts[0].type, scalar), len(parts)), parts)
    if name.startswith("vec") and scalar.form == "scalar":
        return constructed(types.vector(scalar, int(name[3])), parts)
    if name.startswith("mat") and parts and (scalar.kind == "f" or scalar.is_abstract):
        scalar = ABSTRACT_FLOAT if scalar.is_abstract else scalar
        return constructed(types.matrix(scalar, int(name[3]), int(name[5])), parts)
    raise ShaderError(f"{name} needs its element type here")


def bitcast(target: Type, node: Node) -> Node:
    if node.type.scalar is ABSTRACT_INT and node.type.form in ("scalar", "vector"):
        node = in_scalar(node, U32 if min(lane.detail for lane in lanes_of(node)) >= 0 else I32)
    node = made_concrete(node)
    pair = (node.type, target)
    if target.size != node.type.size or any(of.form not in ("scalar", "vector") or of.kind == "b" for of in pair):
        raise ShaderError(f"the bits of {node.type} can't be read as {target}")
    if node.type is target:
        return node
    return Node("convert" if node.type.kind != "f" != target.kind else "bitcast", target, (node,))


def loaded(node: Node) -> Node:
    """The value at a place, or the value itself."""
    if not node.space or node.space == "texture":
        return node
    if node.type.form != "scalar" and not types.is_value(node.type):
        raise ShaderError(f"{node.type} can't be read as a whole")
    return Node("load", node.type, (node,))


def indexed(base: Node, index: Node) -> Node:
    of, index = base.type, made_concrete(index)
    if of.form not in ("vector", "matrix", "array", "cooperative"):
        raise ShaderError(f"{of} has no elements")
    if index.type is not I32 and index.type is not U32:
        raise ShaderError(f"an index must be an integer, not {index.type}")
    if of.form == "cooperative" and of.scalar is BF16:
        raise ShaderError(f"the elements of {of} can't be reached: convert it first")
    if index.op != "constant":
        base = made_concrete(base)
    elif index.detail < 0 or 0 < of.count <= index.detail:
        raise ShaderError(f"index {index.detail} is outside {of}")
    elif of.form != "cooperative" and is_known(base):
        return (lanes_of(base) if of.form == "vector" else base.args)[int(index.detail)]
    return Node("index", base.type.element, (base, index), None, base.space)


def member(base: Node, name: str) -> Node:
    of = base.type
    if of.form == "struct" and name in of.detail:
        position = list(of.detail).index(name)
        if is_known(base):
            return base.args[position]
        return Node("member", of.detail[name], (base,), position, base.space)
    letters = ("xyzw" if name[0] in "xyzw" else "rgba")[: of.count]
    if of.form != "vector" or len(name) > 4 or name.strip(letters):
        raise ShaderError(f"{'u' if base.space == 'uniform' else of} has no member {name!r}")
    positions = tuple(map(letters.index, name))
    if len(positions) == 1:
        return indexed(base, constant(positions[0], I32))
    result = types.vector(of.element, len(positions))
    if is_known(base):
        return Node("construct", result, tuple(lanes_of(base)[position] for position in positions))
    return Node("swizzle", result, (loaded(base),), positions)
