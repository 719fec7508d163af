"""safetensors files, read and written one tensor at a time.

The library checks the header. It doesn't move the data, because it would copy all of it in memory, or map the file,
and a mapped file that someone cuts short ends the process.
"""

import math
import os
import stat
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from shadergrad.core.dtypes import DType, HostArray, as_dtype, float32, is_bfloat16, is_integer
from shadergrad.core.spec import Shape
from shadergrad.file_kinds import other_kind_at

# By NumPy's name for a type: the format's name, and how NumPy can hold the stored bits.
ELEMENT_TYPES = {
    "bool": ("BOOL", "?"), "int8": ("I8", "i1"), "uint8": ("U8", "u1"), "int16": ("I16", "<i2"),
    "uint16": ("U16", "<u2"), "int32": ("I32", "<i4"), "uint32": ("U32", "<u4"), "int64": ("I64", "<i8"),
    "uint64": ("U64", "<u8"), "float16": ("F16", "<f2"), "bfloat16": ("BF16", "<u2"), "float32": ("F32", "<f4"),
    "float64": ("F64", "<f8"), "complex64": ("C64", "<c8"),
}  # fmt: skip
_TYPE_NAMES = {code: name for name, (code, _) in ELEMENT_TYPES.items()}
_PIECE_ELEMENTS = 1 << 18


def _safetensors(operation: str) -> Any:
    try:
        import safetensors.numpy
    except ImportError as error:
        raise ImportError(f"{operation}: needs safetensors; pip install 'shadergrad[safetensors]'") from error
    return safetensors


def _fault_in_header(operation: str, path: str | os.PathLike[str]) -> str | None:
    safetensors = _safetensors(operation)
    try:
        with safetensors.safe_open(os.fspath(path), "numpy"):
            return None
    except safetensors.SafetensorError as error:
        return str(error)


def _bits(type_name: str) -> DType:
    return np.dtype(ELEMENT_TYPES[type_name][1])


class Entry(NamedTuple):
    """A tensor in a file."""

    type_name: str
    shape: Shape
    start: int

    @property
    def dtype(self) -> DType:
        """The type in which it is read, unless another is asked for."""
        return float32 if self.type_name == "bfloat16" else np.dtype(self.type_name)

    @property
    def stored_dtype(self) -> DType:
        return as_dtype(self.type_name)


class Reader:
    def __init__(self, file: BinaryIO, label: str) -> None:
        import json

        self._file, self.label = file, label
        length = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(length))
        self.metadata: Mapping[str, str] = header.pop("__metadata__", None) or {}
        self._header, self._data_start = header, 8 + length
        self.names: list[str] = sorted(header)

    def entry(self, name: str) -> Entry:
        item = self._header[name]
        if item["dtype"] not in _TYPE_NAMES:
            raise TypeError(f"load: {name!r} has the unsupported type {item['dtype']}")
        return Entry(_TYPE_NAMES[item["dtype"]], tuple(item["shape"]), self._data_start + item["data_offsets"][0])

    def _fill(self, array: HostArray, start: int) -> HostArray:
        self._file.seek(start)
        if self._file.readinto(array.view(np.uint8)) != array.nbytes:  # type: ignore[attr-defined]
            raise ValueError(f"load: {self.label} was cut short while it was read")
        return array

    def pieces(self, entry: Entry) -> Iterator[tuple[slice, HostArray]]:
        """The flattened values in `entry.dtype`, a few at a time, each with its place."""
        size, bits = math.prod(entry.shape), _bits(entry.type_name)
        for first in range(0, size, _PIECE_ELEMENTS):
            piece = self._fill(np.empty(min(_PIECE_ELEMENTS, size - first), bits), entry.start + first * bits.itemsize)
            if entry.type_name == "bfloat16":  # the upper half of a float32
                piece = (piece.astype(np.uint32) << 16).view(float32)
            elif entry.type_name == "bool":  # NumPy and the shaders take a true byte to be 1
                piece = piece.view(np.uint8) != 0
            yield slice(first, first + piece.size), piece

    def read(self, entry: Entry, dtype: DType) -> tuple[HostArray, Any]:
        """A new array of this type, and a value that the type can't hold, if there is one."""
        flat, unfit = np.empty(math.prod(entry.shape), dtype), None
        is_as_stored = is_bfloat16(dtype) if entry.type_name == "bfloat16" else dtype == _bits(entry.type_name)
        if is_as_stored and entry.type_name != "bool":
            return self._fill(flat, entry.start).reshape(entry.shape), None
        for place, piece in self.pieces(entry):
            with np.errstate(all="ignore"):
                flat[place] = piece
            if unfit is None and (is_bfloat16(dtype) or not np.can_cast(piece.dtype, dtype)):
                is_lost = flat[place] != piece if is_integer(dtype) else np.isinf(flat[place]) & np.isfinite(piece)
                unfit = next(iter(piece[is_lost]), None)
        return flat.reshape(entry.shape), unfit


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[Reader]:
    label = repr(os.fspath(path))
    with ExitStack() as stack:
        file = stack.enter_context(Path(path).open("rb"))
        if not file.seekable():  # a pipe
            import shutil
            import tempfile

            path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "piped"
            with path.open("wb") as copy:
                shutil.copyfileobj(file, copy)
            file = stack.enter_context(path.open("rb"))
        if fault := _fault_in_header("load", path):
            kind = other_kind_at(path, "safetensors")
            raise ValueError(f"load: {label} is not a whole safetensors file: {f'it is {kind}' if kind else fault}")
        yield Reader(file, label)


class Source(NamedTuple):
    """A tensor to write. `values` is called when its turn comes, so only one download is on the host at a time."""

    name: str
    type_name: str
    shape: Shape
    values: Callable[[], HostArray]


def _header(sources: Sequence[Source], metadata: Mapping[str, str]) -> bytes:
    import json

    header: dict[str, Any] = {"__metadata__": metadata}
    end = 0
    for name, type_name, shape, _ in sources:
        start, end = end, end + math.prod(shape) * _bits(type_name).itemsize
        header[name] = {"dtype": ELEMENT_TYPES[type_name][0], "shape": shape, "data_offsets": (start, end)}
    text = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def _write_values(file: BinaryIO, source: Source) -> None:
    array, bits = source.values(), _bits(source.type_name)
    if source.type_name == "bfloat16":
        array = array.view(np.uint16)
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]  # any strides and byte order, without a whole copy
    for piece in np.nditer(array, flags, op_dtypes=[bits], order="C", buffersize=_PIECE_ELEMENTS):
        file.write(np.ascontiguousarray(piece).data)


def write(path: Path, sources: Sequence[Source], metadata: Mapping[str, str]) -> None:
    """At every moment, and after a power cut, `path` holds either all of its old bytes or all of the new ones."""
    _safetensors("save")
    sources = sorted(sources, key=lambda source: (-_bits(source.type_name).itemsize, source.name))  # keeps alignment
    temporary = path.with_name(f".{path.name[:64]}.{os.urandom(8).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            with suppress(FileNotFoundError):
                temporary.chmod(stat.S_IMODE(path.stat().st_mode))
            file.write(_header(sources, metadata))
            for source in sources:
                _write_values(file, source)
            file.flush()
            os.fsync(file.fileno())
        if fault := _fault_in_header("save", temporary):
            raise ValueError(f"save: safetensors couldn't open the result: {fault}")
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)
