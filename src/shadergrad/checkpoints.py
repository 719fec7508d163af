"""Weights and optimiser state as safetensors files.

A file holds each tensor under its path in the container, joined by dots, and the format's version in its metadata.
Every later release has to open it, so nothing else goes in.
"""

import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from shadergrad.core.dtypes import HostArray, kind_of
from shadergrad.core.graph.tensor import Tensor
from shadergrad.ops.transfer import asarray
from shadergrad.transforms import trees

_VERSION_KEY = "shadergrad_format"
_VERSION = 1
_ELEMENT_TYPES = {
    "BOOL": "?", "I8": "i1", "U8": "u1", "I16": "<i2", "U16": "<u2", "I32": "<i4", "U32": "<u4", "I64": "<i8",
    "U64": "<u8", "F16": "<f2", "F32": "<f4", "F64": "<f8", "C64": "<c8",
}  # fmt: skip


def _safetensors(operation: str) -> Any:
    try:
        import safetensors.numpy
    except ImportError as error:
        raise ImportError(f"{operation}: needs safetensors; pip install 'shadergrad[safetensors]'") from error
    return safetensors


def _arrays_of(tree: Any) -> dict[str, HostArray]:
    leaves = trees.named_leaves("save", tree)
    arrays = {}
    for (path, role), leaf in zip(trees.describe(trees.flatten(tree)[1]), leaves.values(), strict=True):
        if isinstance(leaf, Tensor | np.ndarray | np.generic):
            arrays[path] = np.asarray(leaf, order="C")
        elif role == "plain" and leaf is not None:  # a layer's functions and settings come from its code
            raise TypeError(f"save: {path!r} is a {type(leaf).__name__}; make it a tensor, or put it in the metadata")
    return arrays


def _replace_with(path: Path, data: bytes) -> None:
    """At every moment, and after a power cut, `path` holds either all of its old bytes or all of the new ones."""
    temporary = path.with_name(f".{path.name[:64]}.{os.urandom(8).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            with suppress(FileNotFoundError):
                temporary.chmod(stat.S_IMODE(path.stat().st_mode))
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def save(path: str | os.PathLike[str], tree: Any, /, *, metadata: Mapping[str, str] | None = None) -> None:
    """Write the tensors of a layer, an optimiser or any nested container to a safetensors file, atomically."""
    safetensors = _safetensors("save")
    notes = {**(metadata or {}), _VERSION_KEY: str(_VERSION)}
    if not all(isinstance(item, str) for pair in notes.items() for item in pair):
        raise TypeError("save: metadata must map strings to strings")
    arrays = _arrays_of(tree)
    for name, array in arrays.items():
        if name == "__metadata__" or array.dtype.newbyteorder("<") not in map(np.dtype, _ELEMENT_TYPES.values()):
            raise TypeError(f"save: safetensors can't hold {name!r} of type {array.dtype}")
    destination = Path(os.path.realpath(path))
    if not destination.parent.is_dir():
        raise FileNotFoundError(f"save: there is no folder {str(destination.parent)!r}")
    _replace_with(destination, safetensors.numpy.save(arrays, notes))


def _decoded(name: str, entry: Mapping[str, Any]) -> HostArray:
    if entry["dtype"] == "BF16":  # the upper half of a float32
        flat = (np.frombuffer(entry["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
    elif entry["dtype"] in _ELEMENT_TYPES:
        flat = np.frombuffer(entry["data"], _ELEMENT_TYPES[entry["dtype"]])
    else:
        raise TypeError(f"load: {name!r} has the unsupported type {entry['dtype']}")
    return flat.reshape(entry["shape"])


def _read(path: str | os.PathLike[str]) -> dict[str, HostArray]:
    import json

    safetensors, data = _safetensors("load"), Path(path).read_bytes()
    try:
        entries = dict(safetensors.deserialize(data))
    except safetensors.SafetensorError as error:
        raise ValueError(f"load: {os.fspath(path)!r} is not a whole safetensors file: {error}") from None
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    version = (header.get("__metadata__") or {}).get(_VERSION_KEY, "1")  # other programs write none
    if not version.isdecimal() or int(version) > _VERSION:
        raise ValueError(f"load: {os.fspath(path)!r} has format {version}, which needs a newer shadergrad")
    return {name: _decoded(name, entries[name]) for name in sorted(entries)}


def _restore(arrays: Mapping[str, HostArray], tree: Any, strict: bool) -> None:
    leaves = trees.named_leaves("load", tree)
    targets = {name: leaf for name, leaf in leaves.items() if isinstance(leaf, Tensor)}
    if foreign := [name for name in arrays if isinstance(leaves.get(name), np.ndarray | np.generic)]:
        raise TypeError(f"load: only tensors can be filled in place, not the NumPy arrays at {foreign}")
    missing, unexpected = sorted(targets.keys() - arrays.keys()), sorted(arrays.keys() - targets.keys())
    if (strict and (missing or unexpected)) or (targets and len(missing) == len(targets)):
        raise ValueError(f"load: the file lacks {missing}, and nothing takes its {unexpected}")
    changes = []
    for name in sorted(targets.keys() & arrays.keys()):
        target, array = targets[name], arrays[name]
        if array.shape != target.shape or not (
            array.dtype == target.dtype or kind_of(array.dtype) == kind_of(target.dtype) == "f"
        ):
            raise ValueError(
                f"load: {name!r} is {array.dtype}{list(array.shape)} in the file, not {target._value.spec}"
            )
        changes.append((target, asarray(array, dtype=target.dtype, device=target.device)))
    for target, value in changes:
        target._assign(value)


def load(path: str | os.PathLike[str], /, *, into: Any = None, strict: bool = True) -> Any:
    """A safetensors file as a dict of tensors, or with `into`, that container after filling its tensors in place.

    Nothing changes unless everything fits. Without `strict`, names that only one side has are passed over.
    """
    arrays = _read(path)
    if into is None:
        return {name: asarray(array, dtype=array.dtype) for name, array in arrays.items()}
    _restore(arrays, into, strict)
    return into
