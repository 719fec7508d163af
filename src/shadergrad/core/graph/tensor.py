"""The tensor: a changeable name for an unchangeable value. Its methods call the public functions."""

from __future__ import annotations

import math
import opcode
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from shadergrad.core.dtypes import DType, HostArray, is_integer, working_dtype
from shadergrad.core.errors import TracingError, warn
from shadergrad.core.graph.changes import Write, commit, latest
from shadergrad.core.graph.nodes import Node
from shadergrad.core.graph.tracing import current_tapes, current_trace, open_tapes, recorders
from shadergrad.core.namespace import xp
from shadergrad.core.pickling import Reduction, reduction
from shadergrad.core.runtime.device import Device
from shadergrad.core.runtime.storage import StoredValue
from shadergrad.core.spec import Shape, as_axis

_Axes = int | Sequence[int] | None
_NEVER_OPERANDS = (str, bytes, type(None), dict, set)
_PERCENT = {bytes([opcode.opmap["BINARY_OP"], operation]) for operation in (6, 19)}  # the bytecode of `%` and `%=`
DLPACK_HOST = (1, 0)  # DLPack's name for the CPU


def _operators(name: str) -> tuple[Callable[[Tensor, Any], Tensor], ...]:
    """The plain, reflected and in-place methods of a binary operator."""

    def plain(self: Tensor, other: Any) -> Any:
        is_refused = type(other) is not Tensor and isinstance(other, _NEVER_OPERANDS)  # a miss is slow to find
        return NotImplemented if is_refused else getattr(xp, name)(self, other)

    def reflected(self: Tensor, other: Any) -> Any:
        return NotImplemented if isinstance(other, _NEVER_OPERANDS) else getattr(xp, name)(other, self)

    def in_place(self: Tensor, other: Any) -> Tensor:
        if (
            type(self._value) is StoredValue
            and self._value.storage.lease
            and xp.ops.scalar_calls.update_with(name, self, other)
        ):
            return self
        result = getattr(xp, name)(self, other)
        if result._value.spec == self._value.spec:
            self._assign(result)
            return self
        if result.shape != self.shape:
            raise ValueError(f"{name}: an in-place result of shape {result.shape} doesn't fit shape {self.shape}")
        if not np.can_cast(working_dtype(result.dtype), working_dtype(self.dtype), "same_kind"):
            raise TypeError(f"{name}: an in-place result of type {result.dtype} doesn't fit type {self.dtype}")
        self._assign(result.astype(self.dtype))
        return self

    return plain, reflected, in_place


def _refuse_out(operation: str, out: object) -> None:
    """`numpy.sum(x)` and its kin call the method of that name, with `out=None`."""
    if out is not None:
        raise TypeError(f"{operation}: tensors are values, so there is no `out`; use the result")


class Tensor:
    """An n-dimensional array on a device. Make one with `asarray`."""

    __slots__ = ("__weakref__", "_tie", "_value")
    __array_priority__ = 100.0  # NumPy's operators defer to ours, while its functions still download
    __hash__: ClassVar[None]  # type: ignore[assignment]

    def __init__(self, value: StoredValue | Node) -> None:
        self._value = value
        self._tie: object = None  # the same object in each path's share of one tensor's gradient

    def _assign(self, other: Tensor) -> None:
        if recorders.get() is not None or open_tapes:
            assign_all([(self, other)])
        else:
            self._value = other._value
            latest.assignment = object()

    @property
    def shape(self) -> Shape:
        return self._value.spec.shape

    @property
    def dtype(self) -> DType:
        return self._value.spec.dtype

    @property
    def ndim(self) -> int:
        return len(self._value.spec.shape)

    @property
    def size(self) -> int:
        return math.prod(self._value.spec.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self._value.spec.nbytes

    @property
    def device(self) -> Device:
        return self._value.device

    @property
    def T(self) -> Tensor:
        return self.transpose()

    @property
    def mT(self) -> Tensor:
        return xp.matrix_transpose(self)

    @property
    def real(self) -> Tensor:
        return xp.real(self)

    @property
    def imag(self) -> Tensor:
        return xp.imag(self)

    def to_device(self, device: Any, /, *, stream: None = None) -> Tensor:
        """This tensor on `device`, uploaded now. Operations on the result are never forwarded to the CPU."""
        if stream is not None:
            raise ValueError("to_device: shadergrad has no streams")
        return xp.ops.transfer.to_device(self, device)

    def numpy(self) -> HostArray:
        """A new NumPy array with this tensor's values. Waits for the device."""
        array = xp.ops.transfer.concrete(self)
        return array.storage.copy_to_host(array.spec, array.device)

    def numpy_later(self) -> Callable[[], HostArray]:
        """Start reading its present values. The function that gives them doesn't wait for work queued since.

        >>> x = sg.arange(3)
        >>> read = x.numpy_later()
        >>> x += 1
        >>> read().tolist()
        [0, 1, 2]
        """
        array = xp.ops.transfer.concrete(self)
        return array.storage.copy_to_host_later(array.spec, array.device)

    def item(self) -> Any:
        if self.size != 1:
            raise ValueError(f"item: a tensor of shape {self.shape} is not one number")
        return self.numpy().item()

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def _note_leaving(self, through: str, instead: str) -> None:
        """Warn if the values go where `grad` can't follow, by a way that doesn't show in the caller's code."""
        tapes = [tape for tape in current_tapes() if self._value in tape.watched]
        if tapes and not any(through in tape.warned for tape in tapes):
            tapes[0].warned.add(through)
            warn(
                f"grad: a differentiated tensor ({self._value.spec}) was read through {through}, so no gradient "
                f"flows through what is made of it. Use shadergrad's functions, or {instead} to read a constant."
            )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        if copy is False:
            raise ValueError("a tensor never shares memory with a NumPy array, so copy=False is impossible")
        if recorders.get() is None:  # another thread may only be looking on
            self._note_leaving("NumPy", ".numpy()")
        elif any(self._value in tape.watched for tape in current_tapes()):
            raise TracingError(
                f"grad: NumPy was given a differentiated tensor ({self._value.spec}), which would lose its gradient. "
                "Use shadergrad's functions on it, or call .numpy() to read it as a constant."
            )
        return np.asarray(self.numpy(), dtype)

    def __dlpack__(
        self, /, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        self._note_leaving("DLPack", ".numpy()")
        return xp.ops.interchange.to_dlpack(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_HOST

    def __reduce__(self) -> Reduction:
        self._note_leaving("pickling", "stop_gradient")
        state = self.numpy(), str(self.device), self.device.is_software
        return reduction("Share", 1, self._tie, *state) if self._tie else reduction("Tensor", 1, *state)

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        if api_version not in (None, "2021.12", "2022.12", "2023.12", "2024.12"):
            raise ValueError(f"array API version {api_version!r} is not supported; the newest is 2024.12")
        return xp

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(f"the truth of a tensor of shape {self.shape} is ambiguous; use any() or all()")
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        number = float(self.item())
        if current_tapes():
            caller = sys._getframe(1)
            if caller.f_code.co_code[caller.f_lasti : caller.f_lasti + 2] not in _PERCENT:  # `"%f" % x` only formats
                self._note_leaving("float(), as by the math module", ".item()")
        return number

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self.item(), ndigits)

    def __complex__(self) -> complex:
        number = complex(self.item())
        self._note_leaving("complex(), as by the cmath module", ".item()")
        return number

    def __index__(self) -> int:
        if self.ndim or not is_integer(self.dtype):
            raise TypeError(f"only a 0-d integer tensor is an index, not {self._value.spec}")
        return operator.index(self.item())

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a 0-d tensor has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        try:
            values = np.array2string(self.numpy(), separator=", ", prefix="Tensor(")
        except TracingError:
            return f"Tensor(<traced>, shape={self.shape}, dtype={self.dtype}, device='{self.device}')"
        shape = f", shape={self.shape}" if "..." in values or not self.size else ""
        return f"Tensor({values}{shape}, dtype={self.dtype}, device='{self.device}')"

    def __format__(self, format_spec: str) -> str:
        return format(self.item(), format_spec) if format_spec and not self.ndim else super().__format__(format_spec)

    def __getitem__(self, key: Any) -> Tensor:
        return xp.ops.indexing.getitem(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        xp.ops.updating.set_items(self, key, value)

    @property
    def at(self) -> xp.ops.updating.At:
        """`x.at[key]` has `get`, and `set`, `add`, `multiply`, `min` and `max`, which give an updated tensor."""
        return xp.ops.updating.At(self)

    def __copy__(self) -> Tensor:
        trace = current_trace()
        copy = Tensor(trace.node_of(self) if trace else self._value)
        copy._tie = self._tie
        return copy

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self.__copy__()

    copy = __copy__

    def astype(self, dtype: Any, *, copy: bool = True) -> Tensor:
        return xp.astype(self, dtype, copy=copy)

    def reshape(self, *shape: Any) -> Tensor:
        return xp.reshape(self, shape[0] if len(shape) == 1 else shape)

    def flatten(self) -> Tensor:
        return xp.reshape(self, (self.size,))

    ravel = flatten

    def squeeze(self, axis: _Axes = None) -> Tensor:
        return xp.squeeze(self, axis)

    def transpose(self, *axes: Any) -> Tensor:
        order = axes[0] if len(axes) == 1 else axes or None
        return xp.permute_dims(self, tuple(reversed(range(self.ndim))) if order is None else order)

    def swapaxes(self, axis1: int, axis2: int) -> Tensor:
        first, second = (as_axis("swapaxes", axis, self.shape) for axis in (axis1, axis2))
        return self.transpose([{first: second, second: first}.get(axis, axis) for axis in range(self.ndim)])

    def take(self, indices: Any, axis: int | None = None) -> Tensor:
        return xp.take(self, indices, axis=axis)

    def repeat(self, repeats: Any, axis: int | None = None) -> Tensor:
        return xp.repeat(self, repeats, axis=axis)

    def nonzero(self) -> tuple[Tensor, ...]:
        return xp.nonzero(self)

    def argsort(self, axis: int = -1) -> Tensor:
        return xp.argsort(self, axis=axis)

    def round(self) -> Tensor:
        return xp.round(self)

    def clip(self, min: Any = None, max: Any = None) -> Tensor:
        return xp.clip(self, min, max)

    def conj(self) -> Tensor:
        return xp.conj(self)

    def sum(self, axis: _Axes = None, dtype: Any = None, *, keepdims: bool = False, out: None = None) -> Tensor:
        _refuse_out("sum", out)
        return xp.sum(self, axis=axis, dtype=dtype, keepdims=keepdims)

    def prod(self, axis: _Axes = None, dtype: Any = None, *, keepdims: bool = False, out: None = None) -> Tensor:
        _refuse_out("prod", out)
        return xp.prod(self, axis=axis, dtype=dtype, keepdims=keepdims)

    def mean(self, axis: _Axes = None, dtype: Any = None, *, keepdims: bool = False, out: None = None) -> Tensor:
        _refuse_out("mean", out)
        return xp.mean(self if dtype is None else self.astype(dtype), axis=axis, keepdims=keepdims)

    def var(
        self, axis: _Axes = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False, out: None = None
    ) -> Tensor:
        _refuse_out("var", out)
        return xp.var(self if dtype is None else self.astype(dtype), axis=axis, correction=ddof, keepdims=keepdims)

    def std(
        self, axis: _Axes = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False, out: None = None
    ) -> Tensor:
        _refuse_out("std", out)
        return xp.std(self if dtype is None else self.astype(dtype), axis=axis, correction=ddof, keepdims=keepdims)

    def max(self, axis: _Axes = None, *, keepdims: bool = False, out: None = None) -> Tensor:
        _refuse_out("max", out)
        return xp.max(self, axis=axis, keepdims=keepdims)

    def min(self, axis: _Axes = None, *, keepdims: bool = False, out: None = None) -> Tensor:
        _refuse_out("min", out)
        return xp.min(self, axis=axis, keepdims=keepdims)

    def any(self, axis: _Axes = None, *, keepdims: bool = False, out: None = None) -> Tensor:
        _refuse_out("any", out)
        return xp.any(self, axis=axis, keepdims=keepdims)

    def all(self, axis: _Axes = None, *, keepdims: bool = False, out: None = None) -> Tensor:
        _refuse_out("all", out)
        return xp.all(self, axis=axis, keepdims=keepdims)

    def cumsum(self, axis: int | None = None, dtype: Any = None) -> Tensor:
        return xp.cumulative_sum(self.flatten() if axis is None else self, axis=axis, dtype=dtype)

    def cumprod(self, axis: int | None = None, dtype: Any = None) -> Tensor:
        return xp.cumulative_prod(self.flatten() if axis is None else self, axis=axis, dtype=dtype)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        return xp.argmax(self, axis=axis, keepdims=keepdims)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        return xp.argmin(self, axis=axis, keepdims=keepdims)

    def __contains__(self, value: Any) -> bool:
        return not isinstance(value, _NEVER_OPERANDS) and bool(xp.any(xp.equal(self, value)))

    def __divmod__(self, other: Any) -> tuple[Tensor, Tensor]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Tensor, Tensor]:
        return other // self, other % self

    def __neg__(self) -> Tensor:
        return xp.negative(self)

    def __pos__(self) -> Tensor:
        return xp.positive(self)

    def __abs__(self) -> Tensor:
        return xp.abs(self)

    def __invert__(self) -> Tensor:
        return xp.bitwise_invert(self)

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("pow")
    __matmul__, __rmatmul__, __imatmul__ = _operators("matmul")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("bitwise_right_shift")
    __lt__ = _operators("less")[0]
    __le__ = _operators("less_equal")[0]
    __gt__ = _operators("greater")[0]
    __ge__ = _operators("greater_equal")[0]
    __eq__ = _operators("equal")[0]  # type: ignore[assignment]
    __ne__ = _operators("not_equal")[0]  # type: ignore[assignment]


def assign_all(pairs: Iterable[tuple[Tensor, Tensor]], others: Iterable[Write] = ()) -> None:
    """Give the first of each pair the second's value, and make the other writes: all of it or, under Ctrl-C, none."""
    trace, tapes = current_trace(), current_tapes()
    targets, values = [], []
    for target, source in pairs:
        twins = [target]  # under `grad`, also the other stand-ins for the same tensor, and that tensor
        for tape in reversed(tapes):
            twins += [twin for tensor in twins for twin in tape.twins.get(id(tensor), ())]
        for twin in twins:
            if trace:
                trace.node_of(twin)  # a captured tensor gets its old value back after the trace
            targets.append(twin)
            values.append(trace.node_of(source) if trace else source._value)
    commit(targets, values, others)
