"""Calling a row of the scalar table on tensors, arrays and Python numbers."""

from collections.abc import Sequence
from functools import cache, lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from shadergrad.core import dtypes
from shadergrad.core.dtypes import DType, is_bool, is_integer, kind_of
from shadergrad.core.engine import apply, apply_in_place, may_overwrite
from shadergrad.core.graph.late_float import LATE_TYPES
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.sizes import Size, SizeFloat
from shadergrad.core.spec import broadcast
from shadergrad.ops.transfer import as_tensor, default_device
from shadergrad.primitives.elementwise import MAP, Formula, Term
from shadergrad.primitives.scalars import SCALARS

_NUMBER_TYPES: dict[type, type] = {bool: bool, int: int, float: float, complex: complex, **LATE_TYPES}
_NUMBER_TYPES |= {Size: int, SizeFloat: float}


def common_dtype(kinds: Sequence[DType | type]) -> DType:
    """The type that tensors of these types and Python numbers of these classes are computed in."""
    strong = [kind for kind in kinds if not isinstance(kind, type)]
    dtype = reduce(dtypes.promote, strong, dtypes.bool_)
    return reduce(dtypes.promote_with_number, (_NUMBER_TYPES[kind] for kind in kinds if isinstance(kind, type)), dtype)


@cache
def _cast_formula(source: DType, target: DType) -> Formula:
    return Formula((Term("input", source, (0,)), Term("cast", target, (0,))))


def cast(x: Tensor, dtype: DType) -> Tensor:
    source = x._value.spec.dtype
    return x if source == dtype else apply(MAP, _cast_formula(source, dtype), x)


class _Signature(NamedTuple):
    operand_dtypes: tuple[DType, ...]
    formula: Formula
    is_direct: bool  # all operands are tensors that need no cast


@cache
def _signature(name: str, *kinds: Any) -> _Signature:
    scalar = SCALARS[name]
    conditions = 1 if name == "where" else 0
    try:
        dtype = common_dtype(kinds[conditions:])
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None
    if kind_of(dtype) not in scalar.takes:
        raise TypeError(f"{name}: not defined for {dtype}")
    if scalar.gives == "float":
        dtype = dtypes.inexact(dtype)
    operand_dtypes = (dtypes.bool_,) * conditions + (dtype,) * (len(kinds) - conditions)
    terms: list[Term] = []
    for kind, operand_dtype in zip(kinds, operand_dtypes, strict=True):
        op = "constant" if isinstance(kind, type) and kind not in LATE_TYPES else "input"
        terms.append(Term(op, operand_dtype, (sum(term.op == op for term in terms),)))
    result = {"bool": dtypes.bool_, "real": dtypes.real_part(dtype)}.get(scalar.gives, dtype)
    terms.append(Term(name, result, tuple(range(len(kinds)))))
    is_direct = all(kind is wanted for kind, wanted in zip(kinds, operand_dtypes, strict=True))
    return _Signature(operand_dtypes, Formula(tuple(terms)), is_direct)


@lru_cache(256)
def _with_float(name: str, dtype: DType, number: float) -> Formula:
    """A shortcut for the commonest case. Not for zeros, which are equal as keys whatever their sign."""
    return _signature(name, dtype, float).formula._replace(constants=(dtypes.encode(number, dtype),))


def call_scalar(name: str, *operands: Any) -> Tensor:
    kinds: list[Any] = []
    for x in operands:
        kind = type(x)
        if kind is Tensor:
            kinds.append(x._value.spec.dtype)
        elif kind in _NUMBER_TYPES:
            kinds.append(kind)
        else:
            return call_scalar(name, *_without_foreign(operands))
    operand_dtypes, formula, is_direct = _signature(name, *kinds)
    if is_direct:
        return apply(MAP, formula, *operands)
    if len(operands) == 2 and kinds[0] is operand_dtypes[0] and kinds[1] is float and operands[1]:
        return apply(MAP, _with_float(name, kinds[0], operands[1]), operands[0])
    inputs, constants = [], []
    for x, dtype in zip(operands, operand_dtypes, strict=True):
        if type(x) is Tensor:
            inputs.append(cast(x, dtype))
        elif type(x) in LATE_TYPES:
            inputs.append(x.tensor(dtype))
        elif is_bool(formula.terms[-1].dtype) and _is_out_of_range(x, dtype):
            return _compare_out_of_range(name, operands, x)
        else:
            constants.append(dtypes.encode_argument(name, x, dtype))
    return apply(MAP, Formula(formula.terms, tuple(constants)), *inputs, device=None if inputs else default_device())


def call_binary(name: str, x1: Any, x2: Any) -> Tensor:
    """`call_scalar`, with a shortcut for two tensors that need no cast."""
    if type(x1) is Tensor and type(x2) is Tensor:
        _, formula, is_direct = _signature(name, x1._value.spec.dtype, x2._value.spec.dtype)
        if is_direct:
            return apply(MAP, formula, x1, x2)
    return call_scalar(name, x1, x2)


def update_with(name: str, x: Tensor, other: Any) -> bool:
    """`x += other` or the like, in the memory of `x`. False, with nothing done, if that takes more than one map."""
    if name not in SCALARS or not may_overwrite(x):
        return False
    dtype = x._value.spec.dtype
    if type(other) is Tensor:
        shape, own = other._value.spec.shape, x._value.spec.shape
        if shape != own and broadcast(name, own, shape) != own:
            return False
    elif type(other) not in (bool, int, float):
        return isinstance(other, np.ndarray | np.generic) and update_with(name, *_without_foreign([x, other]))
    kind: Any = other._value.spec.dtype if type(other) is Tensor else type(other)
    operand_dtypes, formula, _ = _signature(name, dtype, kind)
    if operand_dtypes[0] is not dtype or formula.terms[-1].dtype is not dtype:
        return False
    if type(other) is Tensor:
        apply_in_place(MAP, formula, x, cast(other, dtype))
    else:
        apply_in_place(MAP, Formula(formula.terms, (dtypes.encode_argument(name, other, dtype),)), x)
    return True


def _is_out_of_range(number: Any, dtype: DType) -> bool:
    return is_integer(dtype) and not dtypes.lowest(dtype) <= number <= dtypes.highest(dtype)


def _compare_out_of_range(name: str, operands: Sequence[Any], number: int) -> Tensor:
    """Every element compares alike with an integer that its type can't hold."""
    like = next((x for x in operands if type(x) is Tensor), None)
    if like is None:
        raise OverflowError(f"{name}: {number} doesn't fit type int32")
    answer = SCALARS[name].numpy(*(0 if x is like else 1 if number > 0 else -1 for x in operands))
    return xp.full_like(like, answer, dtype=dtypes.bool_)


def _without_foreign(operands: Sequence[Any]) -> list[Any]:
    like = next((x for x in operands if isinstance(x, Tensor)), None)

    def converted(x: Any) -> Any:
        if type(x) in _NUMBER_TYPES:
            return x
        if isinstance(x, float | int):  # subclasses, NumPy's float64 among them, count as Python numbers
            return float(x) if isinstance(x, float) else int(x)
        return Tensor(as_tensor(x, like)._value) if type(x) is not Tensor else x

    return [converted(x) for x in operands]
