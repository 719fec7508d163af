"""Weights and optimiser state as safetensors files.

A file holds each tensor under its path in the container, joined by dots, and the format's version in its metadata.
Every later release has to open it, so nothing else goes in.
"""

import os
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from shadergrad import tensor_files
from shadergrad.core.dtypes import DType, HostArray, is_float, is_integer
from shadergrad.core.graph.tensor import Tensor, assign_all
from shadergrad.core.runtime.device import Device
from shadergrad.ops.transfer import concrete, default_device, dtype_argument, from_host
from shadergrad.tensor_files import ELEMENT_TYPES, Entry, Reader, Source
from shadergrad.transforms import trees

_VERSION_KEY = "shadergrad_format"
_VERSION = 1


def _is_from_pytorch(leaf: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(leaf, torch.Tensor)


def _is_array(leaf: Any) -> bool:
    return hasattr(leaf, "__array__") and hasattr(leaf, "dtype") and not isinstance(leaf, type)


def _described(leaf: Any) -> str:
    return f"{type(leaf).__module__}.{type(leaf).__qualname__}".removeprefix("builtins.")


def _pytorch_values(x: Any) -> HostArray:
    torch = sys.modules["torch"]
    array: HostArray = (x.detach().view(torch.int16) if x.dtype == torch.bfloat16 else x).numpy(force=True)
    return array


def _source(path: str, leaf: Any) -> Source:
    if isinstance(leaf, Tensor):
        value = concrete(leaf)  # now, so that a step on another thread can't change it halfway through the file
        type_name, values = leaf.dtype.name, partial(value.storage.on_host, value.spec, value.device)
    elif _is_from_pytorch(leaf):
        type_name, values = str(leaf.dtype).removeprefix("torch."), partial(_pytorch_values, leaf)
    else:
        type_name, values = np.dtype(leaf.dtype).name, partial(np.asarray, leaf)
    if path == "__metadata__" or type_name not in ELEMENT_TYPES:
        raise TypeError(f"save: safetensors can't hold {path!r} of type {type_name}")
    return Source(path, type_name, tuple(leaf.shape), values)


def _sources(tree: Any) -> Iterator[Source]:
    leaves = trees.named_leaves("save", tree)
    for (path, role), leaf in zip(trees.describe(trees.flatten(tree)[1]), leaves.values(), strict=True):
        if role == "note":
            continue
        if isinstance(leaf, Tensor | np.ndarray | np.generic) or (role == "plain" and _is_array(leaf)):
            yield _source(path, leaf)
        elif role == "plain" and leaf is not None:  # a layer's functions and settings come from its code
            advice = (
                "save its state_dict()"
                if hasattr(leaf, "state_dict")
                else "make it a tensor, or put it in the metadata"
            )
            raise TypeError(f"save: {repr(path) if path else 'the tree'} is a {_described(leaf)}; {advice}")


def save(path: str | os.PathLike[str], tree: Any, /, *, metadata: Mapping[str, str] | None = None) -> None:
    """Write the tensors of a layer, an optimiser or any nested container to a safetensors file, atomically.

    NumPy's arrays and PyTorch's tensors may be among them, as in a state dict.

    >>> layer = sg.nn.Linear(2, 3, key=sg.random.key(0))
    >>> sg.save("layer.safetensors", layer)
    >>> sorted(sg.load("layer.safetensors"))
    ['bias', 'weight']
    """
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"save: the path comes first, and then what to save; got a {_described(path)}")
    notes = {**(metadata or {}), _VERSION_KEY: str(_VERSION)}
    if not all(isinstance(item, str) for pair in notes.items() for item in pair):
        raise TypeError("save: metadata must map strings to strings")
    sources, destination = list(_sources(tree)), Path(os.path.realpath(path))
    if not destination.parent.is_dir():
        raise FileNotFoundError(f"save: there is no folder {str(destination.parent)!r}")
    if destination.is_dir():
        raise IsADirectoryError(f"save: {str(destination)!r} is a folder; name a file in it")
    tensor_files.write(destination, sources, notes)


def _warn(message: str) -> None:
    """At the line that called `load`."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals is globals():
        level, frame = level + 1, frame.f_back
    warnings.warn(f"load: {message}", RuntimeWarning, stacklevel=level)


def _tensor(reader: Reader, name: str, dtype: DType, device: Device) -> Tensor:
    array, unfit = reader.read(reader.entry(name), dtype)
    if unfit is not None:
        if is_integer(dtype):
            raise ValueError(f"load: {name!r} holds {unfit}, which doesn't fit {dtype}")
        _warn(f"{name!r} holds {unfit:g}, which is infinite in {dtype}; load it in a wider type")
    return from_host(array, device)


def _are_equal(reader: Reader, first: Entry, second: Entry) -> bool:
    pairs = zip(reader.pieces(first), reader.pieces(second), strict=True)
    return all(np.array_equal(a, b, equal_nan=True) for (_, a), (_, b) in pairs)


def _value_for(reader: Reader, target: Tensor, names: Sequence[str]) -> Tensor:
    """A tensor at several paths is read once, from the last of them."""
    *others, last = names
    for name in others:
        if not _are_equal(reader, reader.entry(name), reader.entry(last)):
            _warn(f"{name!r} and {last!r} differ in the file, but are one tensor, which gets {last!r}")
    return _tensor(reader, last, target.dtype, target.device)


def _check_fits(name: str, entry: Entry, target: Tensor) -> None:
    converts = any(is_kind(entry.dtype) and is_kind(target.dtype) for is_kind in (is_float, is_integer))
    if entry.shape != target.shape or not (entry.dtype == target.dtype or converts):
        raise ValueError(
            f"load: {name!r} is {entry.type_name}{list(entry.shape)} in the file, not {target._value.spec}"
        )


def _fill(reader: Reader, tree: Any, strict: bool) -> None:
    leaves, stored = trees.named_leaves("load", tree), set(reader.names)
    notes = {path for path, role in trees.describe(trees.flatten(tree)[1]) if role == "note"} - stored
    targets = {name: leaf for name, leaf in leaves.items() if isinstance(leaf, Tensor) and name not in notes}
    if foreign := [name for name in reader.names if name not in targets and _is_array(leaves.get(name))]:
        kind = _described(leaves[foreign[0]])
        raise TypeError(f"load: only shadergrad's tensors can be filled in place, not the {kind} at {foreign}")
    if not targets and leaves.get("") is not None:
        raise TypeError(f"load: can't fill a {_described(tree)}; pass a layer, or a container of tensors")
    names_by_tensor: dict[int, list[str]] = {}
    for name in sorted(targets.keys() & stored):
        names_by_tensor.setdefault(id(targets[name]), []).append(name)
    missing = sorted(name for name, target in targets.items() if id(target) not in names_by_tensor)
    unexpected = sorted(stored - targets.keys())
    if (strict and (missing or unexpected)) or (targets and not names_by_tensor):
        raise ValueError(f"load: the file lacks {missing}, and nothing takes its {unexpected}")
    for name in sorted(targets.keys() & stored):
        _check_fits(name, reader.entry(name), targets[name])
    groups = [(targets[names[0]], names) for names in names_by_tensor.values()]
    assign_all([(target, _value_for(reader, target, names)) for target, names in groups])


def _float_type(dtype: Any) -> DType | None:
    """`None` where each tensor decides."""
    if dtype is None or (isinstance(dtype, str) and dtype == "stored"):
        return None
    if not is_float(found := dtype_argument("load", dtype)):
        raise TypeError(f"load: dtype must be a float type, 'stored' or None, not {found}")
    return found


def _as_dict(reader: Reader, floats: DType | None, as_stored: bool) -> dict[str, Tensor]:
    device, entries = default_device(), {name: reader.entry(name) for name in reader.names}
    dtypes = {name: entry.stored_dtype if as_stored else entry.dtype for name, entry in entries.items()}
    return {
        name: _tensor(reader, name, floats if floats is not None and is_float(dtype) else dtype, device)
        for name, dtype in dtypes.items()
    }


def load(path: str | os.PathLike[str], /, dtype: Any = None, *, into: Any = None, strict: bool = True) -> Any:
    """A safetensors file as a dict of tensors, or with `into`, that container after filling its tensors in place.

    A float type as `dtype` converts the dict's floats, and "stored" keeps each tensor's type. With `into`, nothing
    changes unless everything fits, and without `strict`, names that only one side has are passed over.

    >>> sg.save("weights.safetensors", {"w": sg.ones(2)})
    >>> sg.load("weights.safetensors")["w"].tolist()
    [1.0, 1.0]
    """
    floats = _float_type(dtype)
    if into is not None and dtype is not None:
        raise TypeError("load: the tensors of `into` keep their own types, so leave `dtype` out")
    with tensor_files.reading(path) as reader:
        version = reader.metadata.get(_VERSION_KEY, "1")  # other programs write none
        if not version.isdecimal() or int(version) > _VERSION:
            raise ValueError(f"load: {reader.label} has format {version}, which needs a newer shadergrad")
        if into is None:
            return _as_dict(reader, floats, as_stored=floats is None and dtype is not None)
        _fill(reader, into, strict)
    return into
