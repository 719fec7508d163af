"""Element types, which are NumPy's own, their traits, and the rules that combine them."""

from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from shadergrad.core.sizes import Symbolic, derived

DType: TypeAlias = np.dtype[Any]
HostArray: TypeAlias = npt.NDArray[Any]

bool_: DType = np.dtype("bool")
int8: DType = np.dtype("int8")
int16: DType = np.dtype("int16")
int32: DType = np.dtype("int32")
int64: DType = np.dtype("int64")
uint8: DType = np.dtype("uint8")
uint16: DType = np.dtype("uint16")
uint32: DType = np.dtype("uint32")
uint64: DType = np.dtype("uint64")
float16: DType = np.dtype("float16")
float32: DType = np.dtype("float32")
float64: DType = np.dtype("float64")
complex64: DType = np.dtype("complex64")
complex128: DType = np.dtype("complex128")

# What a backend of interface version 1 knows. bfloat16 is a feature that a device declares beside these.
GPU_DTYPES = frozenset({bool_, int8, uint8, int32, uint32, int64, float16, float32})
ALL_DTYPES = GPU_DTYPES | {int16, uint16, uint64, float64, complex64, complex128}

_CANONICAL = {dtype: dtype for dtype in ALL_DTYPES}
_PYTHON_DEFAULTS: dict[type, DType] = {bool: bool_, int: int32, float: float32, complex: complex64}
_KIND_ORDER = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


@cache
def bfloat16() -> DType:
    """A function, because `ml_dtypes` can be slow to import and most programs don't need it."""
    import ml_dtypes

    dtype: DType = np.dtype(ml_dtypes.bfloat16)
    return dtype


def is_bfloat16(dtype: DType) -> bool:
    return dtype.type.__name__ == "bfloat16"


class Traits(NamedTuple):
    kind: str  # one of NumPy's letters: b(ool), i (signed), u(nsigned), f(loat) or c(omplex)
    computed_in: DType  # half precision is only a way to store: arithmetic on it is in float32
    lowest: bool | int | float  # the value that never wins a maximum
    highest: bool | int | float


class _TraitsTable(dict[DType, Traits]):
    """Ask this, never `dtype.kind`, which is "V" for the floats that other packages add to NumPy."""

    def __missing__(self, dtype: DType) -> Traits:
        if is_bfloat16(dtype):
            return self.setdefault(dtype, self[float16])
        return Traits(dtype.kind, dtype, 0, 0)  # of a foreign array, which is about to be converted or refused


def _integer_traits(dtype: DType) -> Traits:
    return Traits(dtype.kind, dtype, int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


TRAITS = _TraitsTable(
    {
        bool_: Traits("b", bool_, False, True),
        **{dtype: _integer_traits(dtype) for dtype in (int8, int16, int32, int64, uint8, uint16, uint32, uint64)},
        float16: Traits("f", float32, -np.inf, np.inf),
        float32: Traits("f", float32, -np.inf, np.inf),
        float64: Traits("f", float64, -np.inf, np.inf),
        complex64: Traits("c", complex64, -np.inf, np.inf),
        complex128: Traits("c", complex128, -np.inf, np.inf),
    }
)


def kind_of(dtype: DType) -> str:
    return TRAITS[dtype].kind


def is_bool(dtype: DType) -> bool:
    return TRAITS[dtype].kind == "b"


def is_signed(dtype: DType) -> bool:
    """Whether it is a signed integer type."""
    return TRAITS[dtype].kind == "i"


def is_unsigned(dtype: DType) -> bool:
    return TRAITS[dtype].kind == "u"


def is_integer(dtype: DType) -> bool:
    return TRAITS[dtype].kind in "iu"


def is_float(dtype: DType) -> bool:
    return TRAITS[dtype].kind == "f"


def is_complex(dtype: DType) -> bool:
    return TRAITS[dtype].kind == "c"


def is_inexact(dtype: DType) -> bool:
    """Whether it is a float or complex type: those have gradients."""
    return TRAITS[dtype].kind in "fc"


def is_half(dtype: DType) -> bool:
    return TRAITS[dtype].kind == "f" and dtype.itemsize == 2


def working_dtype(dtype: DType) -> DType:
    """The type that arithmetic on `dtype` is done in."""
    return TRAITS[dtype].computed_in


def as_dtype(dtype: Any) -> DType:
    """The element type that a NumPy type, a name or a Python number type stands for."""
    if isinstance(dtype, type) and dtype in _PYTHON_DEFAULTS:
        return _PYTHON_DEFAULTS[dtype]
    if isinstance(dtype, str) and dtype == "bfloat16":
        return bfloat16()
    given = None if dtype is None else np.dtype(dtype)
    found = given if given is None else bfloat16() if is_bfloat16(given) else _CANONICAL.get(given.newbyteorder("="))
    if found is None:
        raise TypeError(f"{dtype} is not a supported element type")
    return found


def promote(a: DType, b: DType) -> DType:
    """The type of a result computed from two tensors."""
    if a == b:
        return a
    low, high = sorted((a, b), key=lambda dtype: _KIND_ORDER[kind_of(dtype)])
    if is_inexact(high) and not is_inexact(low):
        return high
    if is_bfloat16(a) or is_bfloat16(b):  # neither half type holds the other
        a, b = working_dtype(a), working_dtype(b)
    result = np.promote_types(a, b)
    if is_integer(high) and is_float(result):
        raise TypeError(f"no integer type holds both {a} and {b}; cast one of them with astype")
    return _CANONICAL[result]


def promote_with_number(dtype: DType, number_type: type) -> DType:
    """The type of a result computed from a tensor and a Python number, which only ever changes the kind."""
    default = _PYTHON_DEFAULTS[number_type]
    return dtype if _KIND_ORDER[kind_of(default)] <= _KIND_ORDER[kind_of(dtype)] else promote(dtype, default)


def inexact(dtype: DType) -> DType:
    """The type in which division, means and transcendental functions of `dtype` are computed."""
    return dtype if is_inexact(dtype) else float32


def real_part(dtype: DType) -> DType:
    """The type of a magnitude, or of each half of a complex number."""
    return dtype if not is_complex(dtype) else float32 if dtype == complex64 else float64


def accumulator(dtype: DType) -> DType:
    """The type of a sum or product of `dtype` values."""
    if not is_inexact(dtype) and dtype.itemsize < 4:
        return uint32 if is_unsigned(dtype) else int32
    return dtype


def float_info(dtype: DType) -> Any:
    """`np.finfo`, for every float type."""
    if not is_bfloat16(dtype):
        return np.finfo(dtype)
    import ml_dtypes

    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def lowest(dtype: DType) -> bool | int | float:
    """The value that never wins a maximum."""
    return TRAITS[dtype].lowest


def highest(dtype: DType) -> bool | int | float:
    """The value that never wins a minimum."""
    return TRAITS[dtype].highest


def encode(number: Any, dtype: DType) -> bytes:
    """A number's bytes. Unlike the number, they tell -0.0 from 0.0 and equal themselves when NaN."""
    if isinstance(number, Symbolic):
        return derived(encode, number, dtype)  # type: ignore[no-any-return]
    if is_inexact(dtype) and not abs(number) <= 65504:
        with np.errstate(over="ignore"):
            return np.array(number, dtype).tobytes()
    return np.array(number, dtype).tobytes()


def encode_argument(operation: str, number: Any, dtype: DType) -> bytes:
    """`encode` for a number that a caller gave."""
    try:
        return encode(number.item() if isinstance(number, np.integer) else number, dtype)
    except (OverflowError, TypeError, ValueError) as error:
        raise type(error)(f"{operation}: {number!r} doesn't fit type {dtype}") from None


def decode(data: bytes, dtype: DType) -> Any:
    """The NumPy scalar that `encode` was given."""
    return np.frombuffer(data, dtype)[0]
