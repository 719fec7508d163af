"""Reading a model file and its tensors. Nothing in it is trusted."""

import io
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

from shadergrad.core.dtypes import DType, HostArray, is_bool, is_half, uint8
from shadergrad.core.spec import Shape, ceil_div
from shadergrad.file_kinds import HEAD_BYTES, other_kind
from shadergrad.onnx.limits import check_size
from shadergrad.onnx.narrow import NARROW, bits_of, split_bytes
from shadergrad.onnx.native import messages
from shadergrad.onnx.values import dtype_of
from shadergrad.onnx.wire import KEY_BYTES, IrregularError, Splitter

_FIELDS = {
    "float32": "float_data",
    "float64": "double_data",
    "int64": "int64_data",
    "uint32": "uint64_data",
    "uint64": "uint64_data",
}
_LFS_POINTER = b"version https://git-lfs"


class Origin(NamedTuple):
    """Where a model's tensors are, if not in its messages."""

    folder: Path | None = None  # of its external data
    taken: Mapping[bytes, HostArray] = {}  # their bytes, by the key that stands in their `raw_data`


def read_model(source: Any) -> tuple[messages.ModelProto, Origin]:
    if isinstance(source, messages.ModelProto):
        model, origin = source, Origin()
        _check_whole(model)
    elif isinstance(source, str | os.PathLike):
        with Path(source).open("rb") as file:
            model, origin = _decoded(
                file if file.seekable() else io.BytesIO(file.read()), Path(source).absolute().parent
            )
    elif isinstance(source, bytes | bytearray | memoryview):
        model, origin = _decoded(io.BytesIO(bytes(source)), None)
    else:
        raise TypeError(f"expected a path, bytes or a ModelProto, got {type(source).__name__}")
    return model, origin


def _check_whole(model: messages.ModelProto) -> None:
    if not model.HasField("graph") or not model.graph.output:
        raise ValueError("the file has no graph with outputs: it is truncated, or not an ONNX model")
    if not model.opset_import:
        raise ValueError("the file names no opset: it is truncated, or not an ONNX model")


def _decoded(file: BinaryIO, folder: Path | None) -> tuple[messages.ModelProto, Origin]:
    head, splitter = file.read(HEAD_BYTES), Splitter(file)
    try:
        data = splitter.model()
    except IrregularError:
        splitter.taken.clear()
        file.seek(0)
        data = head if other_kind(head, "an ONNX model") else file.read()
    try:
        model: messages.ModelProto = messages.ModelProto.FromString(data)
        _check_whole(model)
    except (DecodeError, ValueError) as error:
        if kind := other_kind(head, "an ONNX model"):
            raise ValueError(f"the file is not an ONNX model: it is {kind}") from None
        if isinstance(error, ValueError):
            raise
        raise ValueError(f"the file is truncated, nested too deeply, or not an ONNX model ({error})") from None
    return model, Origin(folder, splitter.taken)


def _external_path(location: str, folder: Path | None) -> Path:
    if folder is None:
        raise ValueError(f"its data is in the file {location!r}; load the model from its path")
    path = Path(os.path.normpath(folder / location))
    real = path.resolve()
    # Hugging Face's cache is a folder of links into the "blobs" folder of the same repository.
    snapshots = next((parent for parent in folder.parents if parent.name == "snapshots"), None)
    is_cached = snapshots is not None and real.parent == snapshots.parent.resolve() / "blobs"
    inside = path.is_relative_to(os.path.normpath(folder)) and (real.is_relative_to(folder.resolve()) or is_cached)
    if os.path.isabs(location) or not inside:
        raise ValueError(f"its external data {location!r} is outside the model's folder")
    if not real.is_file():
        raise FileNotFoundError(f"its external data {location!r} is not a file in {folder}")
    return real


def _external_bytes(proto: messages.TensorProto, size: int, folder: Path | None) -> bytes:
    entries = {entry.key: entry.value for entry in proto.external_data}
    location = entries.get("location", "")
    path, offset = _external_path(location, folder), int(entries.get("offset", 0))
    with path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise ValueError(f"{location!r} is {other_kind(_LFS_POINTER)}")
        if offset < 0 or int(entries.get("length", size)) != size:
            raise ValueError(f"its offset or length in {location!r} doesn't fit its {size:,} bytes")
        if offset + size > (available := path.stat().st_size):
            raise ValueError(f"{location!r} is truncated: it has {available:,} bytes of {offset + size:,}")
        file.seek(offset)
        return file.read(size)


def read_tensor(proto: messages.TensorProto, origin: Origin) -> HostArray:
    dtype, shape = dtype_of(proto.data_type), tuple(proto.dims)
    check_size(shape, dtype.itemsize)
    if proto.data_type not in NARROW:
        return _read_array(proto, origin, dtype, shape)
    count, bits = math.prod(shape), bits_of(proto.data_type)
    return split_bytes(_read_array(proto, origin, uint8, (ceil_div(count * bits, 8),)), bits, dtype)[:count].reshape(
        shape
    )


def _read_array(proto: messages.TensorProto, origin: Origin, dtype: DType, shape: Shape) -> HostArray:
    size = math.prod(shape) * dtype.itemsize
    data: Any
    if proto.data_location == messages.TensorProto.EXTERNAL:
        data = _external_bytes(proto, size, origin.folder)
    elif proto.HasField("raw_data"):
        data = proto.raw_data
        data = origin.taken.get(data, data) if len(data) == KEY_BYTES else data
    else:
        values = getattr(proto, _FIELDS.get(dtype.name, "int32_data"))
        if len(values) != math.prod(shape):
            raise ValueError(f"it has {len(values):,} values for shape {shape}")
        array = np.array(values, np.uint64 if dtype.name == "uint64" else None).reshape(shape)
        return array.astype(np.uint16).view(dtype) if is_half(dtype) else array.astype(dtype)
    if len(data) != size:
        raise ValueError(f"it has {len(data):,} bytes, and {dtype}{list(shape)} takes {size:,}")
    if is_bool(dtype):
        return np.frombuffer(data, np.uint8).astype(dtype).reshape(shape)
    return np.frombuffer(data, dtype.newbyteorder("<")).astype(dtype, copy=False).view(dtype).reshape(shape)


def read_sparse_tensor(proto: messages.SparseTensorProto, origin: Origin) -> HostArray:
    values, indices = read_tensor(proto.values, origin), read_tensor(proto.indices, origin)
    check_size(proto.dims, values.itemsize)
    dense = np.zeros(tuple(proto.dims), values.dtype)
    if indices.ndim == 2:
        dense[tuple(indices.T)] = values
    else:
        dense.reshape(-1)[indices] = values
    return dense
