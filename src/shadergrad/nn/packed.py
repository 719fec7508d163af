"""Weights of a few bits each, which stay packed on the device."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from shadergrad.core.dtypes import DType, HostArray, as_dtype, bfloat16, float32, is_float, is_integer
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.pickling import Reduction, reduction, restores
from shadergrad.core.runtime.device import Device
from shadergrad.core.spec import ceil_div, round_up
from shadergrad.nn.arguments import as_integer
from shadergrad.ops.transfer import default_device, dtype_argument, from_host
from shadergrad.primitives.linear import unpacked
from shadergrad.primitives.packing import CHUNK, HUGE_SCALE, PLANES, VERSION, Field, Format, Packing, pack, row_blocks
from shadergrad.transforms import trees

_FIELD_TYPES = ("float32", "float16", "bfloat16", "int8", "uint8")


def _field_values(name: str, given: Any) -> HostArray:
    values = np.asarray(given)
    if values.dtype.name in _FIELD_TYPES:
        return values
    if not (is_float(values.dtype) or is_integer(values.dtype)):
        raise TypeError(f"PackedWeight: {name} must be numbers, not {values.dtype}")
    return values.astype(float32)


def _fields(name: str, given: Any, groups: tuple[int, int], group_size: int) -> dict[Field, HostArray]:
    """One field, or for a pair two: the second has a number for every few groups."""
    values, *others = (_field_values(name, part) for part in (given if isinstance(given, tuple) else [given]))
    if values.shape != groups:
        raise ValueError(f"PackedWeight: {name} must have the shape {groups}, one for each group, not {values.shape}")
    fields = {Field(name, values.dtype.name, group_size): values}
    if others:
        steps = others[0]
        is_aligned = steps.ndim == 2 and steps.size and len(steps) == groups[0] and groups[1] % steps.shape[1] == 0
        if len(others) > 1 or name == "zero_points" or not is_aligned:
            raise ValueError(
                f"PackedWeight: a pair of {name} must end with the numbers for equal runs of {groups} groups"
            )
        fields[Field(f"{name[:-1]}_steps", steps.dtype.name, groups[1] // steps.shape[1] * group_size)] = steps
    return fields


def _has_huge_scales(arrays: dict[str, HostArray]) -> bool:
    factors = (arrays[name].astype(float32) for name in ("scales", "scale_steps") if name in arrays)
    return not math.prod(float(abs(factor).max()) for factor in factors) <= HUGE_SCALE


def _checked_codes(given: Any, bits: int) -> HostArray:
    codes = np.asarray(given)
    if bits not in PLANES:
        raise ValueError(f"PackedWeight: bits must be one of {sorted(PLANES)}, not {bits}")
    if not is_integer(codes.dtype):
        raise TypeError(f"PackedWeight: codes must be integers, not {codes.dtype}")
    if codes.ndim != 2 or not codes.size:
        raise ValueError(f"PackedWeight: codes must have the shape (out, in), and not be empty; got {codes.shape}")
    if codes.max() >= 1 << bits or (codes.dtype != np.uint8 and codes.min() < 0):
        raise ValueError(f"PackedWeight: codes of {bits} bits must be from 0 to {(1 << bits) - 1}")
    return codes.astype(np.uint8, copy=False)


def _checked_group_size(operation: str, group_size: Any, columns: int) -> int:
    if (size := as_integer(operation, "group_size", group_size)) < 1:
        raise ValueError(f"{operation}: group_size must be positive, not {size}")
    return size if size < columns else round_up(columns, CHUNK)  # the kernels like whole chunks


class PackedWeight:
    """A matrix (out, in) of codes of 2, 3, 4, 5, 6 or 8 bits, for `linear` and `embedding`. It gets no gradient.

    A value is `(code - zero_point) * scale + offset`. Along a row, each `group_size` codes share those three numbers,
    which are arrays (out, groups) and keep their types. `zero_points` may be one int. `scales` and `offsets` may each
    be a tuple of two factors, of which the second has one number for every few groups. With `levels`, a code stands
    for the number at its place in that list. `dtype` is the type that `dequantize` and `embedding` give.
    """

    _words: Tensor
    _packing: Packing
    dtype: DType

    def __init__(
        self,
        codes: Any,
        scales: Any,
        offsets: Any = None,
        *,
        bits: int,
        group_size: int,
        zero_points: Any = 0,
        levels: Sequence[float] | None = None,
        dtype: Any = float32,
    ) -> None:
        self.dtype = dtype_argument("PackedWeight", dtype)
        if not is_float(self.dtype):
            raise TypeError(f"PackedWeight: dtype must be a float type, not {self.dtype}")
        bits = as_integer("PackedWeight", "bits", bits)
        codes = _checked_codes(codes, bits)
        group_size = _checked_group_size("PackedWeight", group_size, codes.shape[1])
        groups = (len(codes), ceil_div(codes.shape[1], group_size))
        is_shared = isinstance(zero_points, Integral)
        if is_shared and not 0 <= zero_points < 1 << bits:
            raise ValueError(f"PackedWeight: the zero point {zero_points} is no code of {bits} bits")
        given = {"scales": scales, "offsets": offsets, "zero_points": None if is_shared else zero_points}
        fields: dict[Field, HostArray] = {}
        for name, values in given.items():
            fields |= _fields(name, values, groups, group_size) if values is not None or name == "scales" else {}
        arrays = {field.name: values for field, values in fields.items()}
        if levels is not None:
            arrays["levels"] = np.asarray(levels, float32)
            if arrays["levels"].shape != (1 << bits,):
                raise ValueError(f"PackedWeight: codes of {bits} bits need {1 << bits} levels")
        zero_point = int(zero_points) if is_shared else 0
        form = Format(bits, tuple(fields), zero_point, levels is not None, _has_huge_scales(arrays))
        self._packing = Packing(form, *codes.shape)
        self._words = from_host(pack(self._packing, codes, arrays), default_device())

    @property
    def shape(self) -> tuple[int, int]:
        return self._packing.rows, self._packing.columns

    @property
    def bits(self) -> int:
        return self._packing.format.bits

    @property
    def nbytes(self) -> int:
        """What it takes on the device, with scales and offsets."""
        return self._words.nbytes

    @property
    def device(self) -> Device:
        return self._words.device

    def dequantize(self) -> Tensor:
        """Its values."""
        return unpacked(self._packing, self._words, self.dtype)

    def to_device(self, device: Any, /) -> "PackedWeight":
        """The same weights, held by `device`."""
        return _join(type(self), (self._packing, self.dtype), [self._words.to_device(device)])

    def __array__(self, *_: Any, **__: Any) -> HostArray:
        raise TypeError("a PackedWeight goes into nn.linear or nn.embedding; for anything else, dequantize() it")

    def __repr__(self) -> str:
        return f"PackedWeight({self.shape}, bits={self.bits}, group_size={self._packing.format.group_size})"

    def __reduce__(self) -> Reduction:
        (bits, fields, *others), shape = self._packing.format, self.shape
        form = (bits, tuple(map(tuple, fields)), *others)
        return reduction("PackedWeight", VERSION, form, shape, self.dtype.name, self._words)


def _join(cls: type[PackedWeight], extra: Any, children: list[Any]) -> PackedWeight:
    weight = object.__new__(cls)
    (weight._packing, weight.dtype), (weight._words,) = extra, children
    return weight


@restores("PackedWeight", 1)
def _restored(form: tuple[Any, ...], shape: tuple[int, int], type_name: str, words: Tensor) -> PackedWeight:
    bits, fields, *others = form
    packing = Packing(Format(bits, tuple(Field(*field) for field in fields), *others), *shape)
    return _join(PackedWeight, (packing, as_dtype(type_name)), [words])


# The words are named by their packing, so a checkpoint can't be loaded into weights that would read it otherwise.
trees.CONTAINERS[PackedWeight] = trees.Container(
    lambda weight: ((weight._packing, weight.dtype), [weight._words]),
    _join,
    lambda _, extra: [str(extra[0])],
    lambda *_: ["buffer"],
)


def _outward(values: HostArray, direction: int) -> HostArray:
    """The nearest bfloat16 on one side."""
    is_away_from_zero = (values * direction > 0).astype(np.uint32)
    bits: HostArray = (values.view(np.uint32) + 0xFFFF * is_away_from_zero) & 0xFFFF0000
    return bits.view(float32)


def _quantized(values: HostArray, bits: int, group_size: int) -> tuple[HostArray, HostArray, HostArray]:
    """Codes, scales and offsets. The levels cover each group, so no value is more than half a step from its own."""
    rows, columns = values.shape
    groups = np.pad(values, ((0, 0), (0, -columns % group_size)), "edge").reshape(rows, -1, group_size)
    by_place = np.ascontiguousarray(groups.transpose(2, 0, 1), float32)  # NumPy is slow along a short last axis
    offsets = _outward(by_place.min(0), -1)
    scales = _outward((by_place.max(0) - offsets) / ((1 << bits) - 1), 1)
    if not np.isfinite(scales).all():
        raise ValueError("quantize: the weights must be finite, and differ by less than the largest float32")
    codes = np.rint((by_place - offsets) / np.where(scales > 0, scales, 1)).clip(0, (1 << bits) - 1).astype(np.uint8)
    return codes.transpose(1, 2, 0).reshape(rows, -1)[:, :columns], scales, offsets


def quantize(weight: Any, bits: int = 4, group_size: int = 32) -> PackedWeight:
    """Round a matrix (out, in) to `bits`. Each `group_size` values of a row get a bfloat16 scale and offset.

    >>> packed = sg.nn.quantize(sg.ones((8, 64)), bits=4)
    >>> sg.nn.linear(sg.ones(64), packed)[:2].tolist()
    [64.0, 64.0]
    """
    values = np.asarray(weight)
    if not is_float(values.dtype):
        raise TypeError(f"quantize: the weights must be floats, not {values.dtype}")
    if values.ndim != 2 or not values.size:
        raise ValueError(f"quantize: the weights must have the shape (out, in), and not be empty; got {values.shape}")
    if as_integer("quantize", "bits", bits) not in PLANES:
        raise ValueError(f"quantize: bits must be one of {sorted(PLANES)}, not {bits}")
    size = _checked_group_size("quantize", group_size, values.shape[1])
    codes = np.empty(values.shape, np.uint8)
    scales, offsets = np.empty((2, len(values), ceil_div(values.shape[1], size)), bfloat16())
    with np.errstate(all="ignore"):
        for rows in row_blocks(*values.shape):
            codes[rows], scales[rows], offsets[rows] = _quantized(values[rows], bits, size)
    dtype = values.dtype if values.itemsize < 8 else float32
    packed = PackedWeight(codes, scales, offsets, bits=bits, group_size=size, dtype=dtype)
    is_elsewhere = isinstance(weight, Tensor) and weight.device != packed.device
    return packed.to_device(weight.device) if is_elsewhere else packed
