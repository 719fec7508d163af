"""The types of the functions on atomics and on cooperative matrices."""

from shadergrad.shaders.language import types
from shadergrad.shaders.language.builtins import as_index, no_overload
from shadergrad.shaders.language.constants import coerced
from shadergrad.shaders.language.helpers import helper_call
from shadergrad.shaders.language.source import ShaderError
from shadergrad.shaders.language.tree import Node, has_effects
from shadergrad.shaders.language.types import BOOL, I32, VOID, Type

ATOMIC_OPERANDS = {
    "atomicLoad": 0,
    "atomicCompareExchangeWeak": 2,
    **{f"atomic{name}": 1 for name in ("Store", "Add", "Sub", "Min", "Max", "And", "Or", "Xor", "Exchange")},
}
MATRIX_LOADS = ("matrixLoad", "matrixLoadColumns")
MATRIX_STORES = ("matrixStore", "matrixStoreColumns")
MATRIX_FUNCTIONS = {*MATRIX_LOADS, *MATRIX_STORES, "matrixMultiplyAdd", "matrixLength"}


def atomic(name: str, arguments: list[Node]) -> Node:
    if len(arguments) != 1 + ATOMIC_OPERANDS[name] or arguments[0].op != "address":
        raise no_overload(name, arguments)
    place = arguments[0].args[0]
    if place.type.form != "atomic" or place.space == "read":
        raise no_overload(name, arguments)
    of = place.type.element
    operands = [coerced(operand, of) for operand in arguments[1:]]
    node = Node("builtin", VOID if name == "atomicStore" else of, (arguments[0], *operands), name)
    if name != "atomicCompareExchangeWeak":
        return node
    if has_effects(operands[0]):  # it is evaluated twice
        raise ShaderError(f"give the value that {name} compares a name of its own first")
    result = types.struct(f"exchange'{of}", {"old_value": of, "exchanged": BOOL})
    return helper_call("exchanged", (node, operands[0]), result)


def _transfer(name: str, matrix: Type, arguments: list[Node]) -> Node:
    """(array, offset, stride), and for a store the matrix."""
    pointer, offset, stride, *stored = arguments
    spaces = ("workgroup", "read_write") if stored else ("workgroup", "read_write", "read")
    if matrix.form != "cooperative" or pointer.op != "address" or pointer.args[0].space not in spaces:
        raise no_overload(name, arguments)
    array = pointer.args[0].type
    if array.form != "array" or array.element.form not in ("scalar", "vector") or array.kind == "b":
        raise no_overload(name, arguments)
    if array.element.count == 3 or array.element.size < matrix.scalar.size:
        raise ShaderError(f"{array} can't hold the elements of {matrix}")
    return Node("builtin", VOID if stored else matrix, (pointer, as_index(offset), as_index(stride), *stored), name)


def matrix_function(name: str, template: list[Type], arguments: list[Node]) -> Node:
    given = [argument.type for argument in arguments]
    if name in MATRIX_LOADS and len(template) != 1:
        raise ShaderError(f"write {name}<the matrix's type>(&array, offset, stride)")
    if name in MATRIX_LOADS and len(given) == 3:
        return _transfer(name, template[0], arguments)
    if name in MATRIX_STORES and len(given) == 4:
        return _transfer(name, given[3], arguments)
    if name == "matrixLength" and [of.form for of in given] == ["cooperative"]:
        return Node("builtin", I32, tuple(arguments), name)
    if name == "matrixMultiplyAdd" and [of.form for of in given] == ["cooperative"] * 3:
        (_, rows, columns), depth = given[2].detail, given[0].detail[2]
        shapes = [("left_matrix", rows, depth), ("right_matrix", depth, columns), ("sum_matrix", rows, columns)]
        if [of.detail for of in given] == shapes:
            return Node("builtin", given[2], tuple(arguments), name)
    raise no_overload(name, arguments)
