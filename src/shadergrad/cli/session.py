"""What `run` and `bench` share: a model, its inputs and a device, all from the command line."""

from __future__ import annotations

import os
import re
import time
import zipfile
import zlib
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import shadergrad as sg
from shadergrad.cli.reporting import Progress, UsageError
from shadergrad.core.dtypes import HostArray, is_float
from shadergrad.core.runtime.discovery import as_device
from shadergrad.file_kinds import other_kind_at

if TYPE_CHECKING:
    from shadergrad.onnx import Model, ValueInfo


def add_model_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL.onnx")
    add("-i", "--input", action="append", default=[], metavar="[NAME=]FILE", help="a .npy file, or a .npz of inputs")
    add("-s", "--shape", action="append", default=[], metavar="[NAME=]1x3x224x224", help="a random input's shape")
    add("--seed", type=int, default=0, help="for random inputs")
    add("-d", "--device", help="such as webgpu, opengl:1, fastest or cpu (default: the best)")
    add("--precision", choices=["float32", "float16"], default="float32", help="how floats are stored")
    add("--strict", action="store_true", help="fail instead of falling back to the CPU")


def named_device(name: str | None) -> sg.Device:
    try:
        return as_device(name)
    except ValueError as error:
        raise UsageError(str(error)) from None


def _split(given: str, model: Model) -> tuple[str | None, str]:
    """NAME=VALUE, where either may hold an equals sign of its own."""
    for info in model.inputs:
        if given.startswith(f"{info.name}="):
            return info.name, given[len(info.name) + 1 :]
    if "=" in given:
        raise UsageError(f"the model has no input {given.partition('=')[0]!r}; its inputs are {_names(model)}")
    return None, given


def _name_and_file(given: str, model: Model) -> tuple[str | None, str]:
    """A file may be called x=1.npy. That is taken for NAME=FILE only if x is an input, and 1.npy is there too."""
    if os.path.exists(given) and not any(given.startswith(f"{info.name}=") for info in model.inputs):
        return None, given
    name, path = _split(given, model)
    if not os.path.exists(path):
        path = os.path.expanduser(path)  # not every shell expands a tilde after the sign
    return (None, given) if os.path.exists(given) and not os.path.exists(path) else (name, path)


def _is_same_file(a: str | Path, b: str | Path) -> bool:
    try:
        return os.path.samefile(a, b)
    except OSError:
        return os.path.realpath(a) == os.path.realpath(b)


def refuse_to_overwrite(flag: str, output: Path, arguments: Namespace) -> None:
    """However the two are spelled. The inputs' names aren't known yet, so a file may start after any equals sign."""
    files = [given[at:] for given in arguments.input for at in range(len(given)) if not at or given[at - 1] == "="]
    for file in (arguments.model, *files, *map(os.path.expanduser, files)):
        if _is_same_file(file, output):
            raise UsageError(f"{flag} would overwrite the input {file}")


def _names(model: Model) -> str:
    return ", ".join(repr(info.name) for info in model.inputs) or "none"


def _only_input(model: Model, given: str) -> str:
    if len(model.inputs) != 1:
        raise UsageError(f"say which input is meant, as NAME={given}; the model's inputs are {_names(model)}")
    return model.inputs[0].name


def _content(path: str) -> HostArray | dict[str, HostArray]:
    try:
        content = np.load(path, allow_pickle=False)
        if isinstance(content, np.ndarray):
            return content
        with content:
            # Archivers add files of their own, which NumPy hands over as bytes.
            arrays = {name: x for name, x in content.items() if isinstance(x, np.ndarray)}
            if arrays or not content.files:
                return arrays
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        pass
    kind = other_kind_at(path, "NumPy", "zip")
    raise ValueError(f"{path} is not a whole .npy or .npz file of numbers" + (f": it is {kind}" if kind else ""))


def _read(given: str, model: Model) -> dict[str, HostArray]:
    name, path = _name_and_file(given, model)
    arrays = _content(path)
    if not isinstance(arrays, dict):
        return {name or _only_input(model, given): arrays}
    if name is None and (len(arrays) != 1 or arrays.keys() <= model._ports.keys()):
        return arrays
    name = name or _only_input(model, given)
    if name not in arrays and len(arrays) != 1:
        raise ValueError(f"{path} has no array {name!r}; it has {', '.join(arrays)}")
    return {name: arrays.get(name, next(iter(arrays.values())))}


def _shape(given: str, model: Model) -> tuple[str, tuple[int, ...]]:
    name, text = _split(given, model)
    inside = text.strip().strip("()[]").removesuffix(",")  # as Python prints one
    sizes = re.split("[xX×,]", inside) if inside else []
    if not all(size.strip().isdecimal() for size in sizes):
        raise UsageError(f"{text!r} is not a shape like 1x3x224x224")
    return name or _only_input(model, given), tuple(map(int, sizes))


def _random(info: ValueInfo, shape: Any, rng: np.random.Generator) -> HostArray:
    """Normal floats, any bytes, and otherwise 0 or 1, which suit indices and masks."""
    if shape is None or any(type(size) is not int for size in shape):
        raise UsageError(f"input {info.name!r} is declared as {info.shape}: give it with --input or --shape")
    dtype = info.dtype or sg.float32
    if is_float(dtype):
        return np.asarray(rng.standard_normal(shape, np.float32), dtype)
    return np.asarray(rng.integers(0, 256 if dtype == sg.uint8 else 2, shape), dtype)


def _feeds(arguments: Namespace, model: Model, may_invent: bool) -> dict[str, HostArray]:
    if arguments.seed < 0:
        raise UsageError("--seed can't be negative")
    arrays = [item for given in arguments.input for item in _read(given, model).items()]
    shapes = [_shape(given, model) for given in arguments.shape]
    names = [name for name, _ in (*arrays, *shapes)]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"input {repeated[0]!r} is given twice")
    feeds, rng = dict(arrays), np.random.default_rng(arguments.seed)
    for info in model.inputs:
        if info.name not in names and not may_invent:
            raise UsageError(f"no value for input {info.name!r}: give it with --input, or --shape for random values")
        if info.name not in feeds:
            feeds[info.name] = _random(info, dict(shapes).get(info.name, info.shape), rng)
    return feeds


def _arrays(name: str, value: Any) -> Iterator[tuple[str, HostArray]]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _arrays(f"{name}.{index}", item)
    elif value is not None:
        yield name, np.asarray(value)


def flattened(outputs: dict[str, Any]) -> dict[str, HostArray]:
    """Outputs on the host. A sequence's items are NAME.0, NAME.1 and so on."""
    return dict(item for name, value in outputs.items() for item in _arrays(name, value))


def described(arrays: dict[str, HostArray]) -> dict[str, Any]:
    return {name: {"shape": list(array.shape), "dtype": str(array.dtype)} for name, array in arrays.items()}


class Session(NamedTuple):
    model: Model
    feeds: dict[str, HostArray]
    device: sg.Device
    load_ms: float
    device_ms: float

    def run(self) -> tuple[dict[str, HostArray], float]:
        """The outputs, and the milliseconds from host arrays to host arrays."""
        start = time.perf_counter()
        outputs = flattened(self.model.run(self.feeds))
        return outputs, (time.perf_counter() - start) * 1e3


@contextmanager
def opened(arguments: Namespace, progress: Progress, *, may_invent: bool) -> Iterator[Session]:
    """With `may_invent`, an input of fixed shape that isn't given is random."""
    progress.step(f"loading {arguments.model}")
    load, start = sg.onnx.load, time.perf_counter()
    model = load(arguments.model, precision=arguments.precision)
    load_ms = (time.perf_counter() - start) * 1e3
    feeds = _feeds(arguments, model, may_invent)
    progress.step("starting the device")
    start = time.perf_counter()
    device = named_device(arguments.device)
    with sg.options(device=device, **({"strict": True} if arguments.strict else {})):
        yield Session(model, feeds, device, load_ms, (time.perf_counter() - start) * 1e3)
