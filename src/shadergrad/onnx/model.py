"""A loaded model: its inputs and outputs, and the checks on what is fed to it."""

import contextvars
import operator
from collections.abc import Hashable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

import shadergrad as sg
from shadergrad.core.dtypes import DType, float32, float64
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.spec import Shape, Spec, as_shape
from shadergrad.onnx.feeds import as_array, converts, widened_to
from shadergrad.onnx.files import read_model
from shadergrad.onnx.graph import Graph, Settings
from shadergrad.onnx.limits import MAX_TENSOR_BYTES
from shadergrad.onnx.native import messages
from shadergrad.onnx.parser import Parser
from shadergrad.onnx.values import UnsupportedError, Value, dtype_of, is_supported, tensors, unboxed
from shadergrad.transforms.compilation import Compilation


class ValueInfo(NamedTuple):
    """An input or output as the file declares it. A free size is its name or `None`, and so is what isn't declared."""

    name: str
    shape: tuple[int | str | None, ...] | None
    dtype: DType | None


def _value_info(proto: messages.ValueInfoProto) -> ValueInfo:
    declared = proto.type.tensor_type
    sizes = (
        x.dim_value if x.HasField("dim_value") and x.dim_value >= 0 else x.dim_param or None for x in declared.shape.dim
    )
    dtype = dtype_of(declared.elem_type) if is_supported(declared.elem_type) else None
    return ValueInfo(proto.name, tuple(sizes) if declared.HasField("shape") else None, dtype)


def _free_axes(declared: Sequence[int | str | None]) -> dict[int, Hashable]:
    """A name counts together with its axis, since some files give every free size the same one."""
    return {axis: size and (axis, size) for axis, size in enumerate(declared) if type(size) is not int}


class _Port:
    """Checks what is fed to one input."""

    def __init__(self, info: ValueInfo, is_tensor: bool) -> None:
        self.info, self.is_tensor = info, is_tensor
        self._fixed = [(axis, size) for axis, size in enumerate(info.shape or ()) if type(size) is int]
        self._plain_dtype = info.dtype if is_tensor and info.dtype != float64 else None  # needs no conversion

    def _fits(self, shape: Shape) -> bool:
        if self.info.shape is not None and len(shape) != len(self.info.shape):
            return False
        for axis, size in self._fixed:  # noqa: SIM110, as a generator would triple the time of each feed
            if shape[axis] != size:
                return False
        return True

    def check(self, operation: str, shape: Shape, dtype: DType) -> None:
        name, declared, wanted = self.info
        if wanted is not None and dtype != wanted:
            raise TypeError(f"{operation}: input {name!r} must be {wanted}, not {dtype}")
        if not self._fits(shape):
            raise ValueError(f"{operation}: input {name!r} must have shape {declared}, not {shape}")

    def feed(self, value: Any) -> Value:
        if type(value) in (np.ndarray, Tensor) and value.dtype is self._plain_dtype and self._fits(value.shape):
            return value
        if not self.is_tensor:
            return _with_tensors(value)
        name, _, wanted = self.info
        value = widened_to(value, wanted) if isinstance(value, Tensor) else as_array(name, value, wanted)
        self.check("run", value.shape, value.dtype)
        return sg.asarray(value, dtype=float64) if value.dtype == float64 else value  # jit would narrow an array

    def spec(self, given: Any) -> Spec:
        name, declared, dtype = self.info
        if given is None:
            if declared is None or any(type(size) is not int for size in declared):
                raise ValueError(f"precompile: give a shape for input {name!r}, which is declared as {declared}")
            given = declared
        spec = (
            Spec(given.shape, given.dtype)
            if hasattr(given, "dtype")
            else Spec(as_shape("precompile", given), dtype or float32)
        )
        if dtype is not None and not isinstance(given, Spec) and converts(spec.dtype, dtype):  # as `run` would
            spec = Spec(spec.shape, dtype)
        self.check("precompile", *spec)
        return spec


def _with_tensors(value: Any) -> Value:
    if isinstance(value, list | tuple):
        return [_with_tensors(item) for item in value]
    return None if value is None else sg.asarray(value, dtype=getattr(value, "dtype", None))


class Model:
    """What `load` returns. It runs on the current device, may be shared between threads, and pickles."""

    def __init__(self, ports: Iterable[_Port], outputs: Iterable[ValueInfo], graph: Graph) -> None:
        self._graph = graph
        self._ports = {port.info.name: port for port in ports}
        shapes = {name: port.info.shape for name, port in self._ports.items() if port.info.shape is not None}
        axes = {shape: _free_axes(shape) for shape in shapes.values()}
        graph.free_axes = {name: axes[shape] for name, shape in shapes.items()}
        # A weight that is also listed as an input may be fed, and needn't be.
        self._required = {name: port for name, port in self._ports.items() if name not in graph.constants}
        self.inputs: tuple[ValueInfo, ...] = tuple(port.info for port in self._required.values())
        self.outputs: tuple[ValueInfo, ...] = tuple(outputs)

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        """For pickles of release 0.1.0, which hold that release's attributes."""
        ports = [_Port(port.info, port.is_tensor) for port in state["_ports"].values()]
        Model.__init__(self, ports, state["outputs"], state["_graph"])

    def __repr__(self) -> str:
        def listed(values: Sequence[ValueInfo]) -> str:
            return ", ".join(f"{name}: {dtype}{'' if shape is None else list(shape)}" for name, shape, dtype in values)

        return f"<ONNX model ({listed(self.inputs)}) -> ({listed(self.outputs)})>"

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Tensor]:
        """The outputs by name, for arrays or tensors by input name. One trace serves the sizes of its free axes."""
        ports = self._required
        if type(feeds) is not dict or feeds.keys() != ports.keys():
            ports = self._ports_for("run", feeds)
            if missing := [name for name in ports if name not in feeds]:
                raise ValueError(f"run: no value is fed for {', '.join(map(repr, missing))}")
        results = self._graph.run({name: port.feed(feeds[name]) for name, port in ports.items()})
        names = self._graph.outputs
        return {name: x if type(x) is Tensor else tensors(unboxed(x)) for name, x in zip(names, results, strict=False)}

    def precompile(self, shapes: Mapping[str, Any] | None = None) -> Compilation:
        """Start compiling the shaders for these shapes, `Spec`s or arrays. An input of fixed shape may be left out.

        Where a shape inside the model depends on data, shapes tell only what comes before that point. Given
        arrays, such a model is run on them once in the background, which compiles the rest too.
        """
        shapes = {} if shapes is None else shapes
        ports = self._ports_for("precompile", shapes)
        compilation = self._graph.precompile({name: port.spec(shapes.get(name)) for name, port in ports.items()})
        if not self._graph.has_split or not all(isinstance(shapes.get(name), np.ndarray | Tensor) for name in ports):
            return compilation
        worker = ThreadPoolExecutor(1, "shadergrad-precompile")
        trial = worker.submit(contextvars.copy_context().run, self.run, {name: shapes[name].copy() for name in ports})
        worker.shutdown(wait=False)
        return Compilation([trial])

    def _ports_for(self, operation: str, given: Mapping[str, Any]) -> dict[str, _Port]:
        names = ", ".join(map(repr, self._required))
        if not isinstance(given, Mapping):
            raise TypeError(f"{operation}: expected a dict with the keys {names}, got {type(given).__name__}")
        if unknown := [name for name in given if name not in self._ports]:
            raise ValueError(f"{operation}: the model has no input {unknown[0]!r}; its inputs are {names}")
        return {name: port for name, port in self._ports.items() if name in given or name in self._required}


def load(source: Any, /, *, precision: str = "float32", max_tensor_bytes: int = MAX_TENSOR_BYTES) -> Model:
    """Read a model from a path, from bytes or from an `onnx.ModelProto`. No device is started.

    `precision="float16"` stores float32 weights and activations as float16; inputs, outputs and sums stay float32.
    No tensor in the file or in a run may be larger than `max_tensor_bytes`.

    >>> import onnx.parser
    >>> text = '<ir_version: 8, opset_import: ["": 17]> g (float[N] x) => (float[N] y) { y = Relu(x) }'
    >>> sg.onnx.load(onnx.parser.parse_model(text)).run({"x": [-1.0, 2.0]})["y"].tolist()
    [0.0, 2.0]
    """
    if precision not in ("float32", "float16"):
        raise ValueError(f"load: precision must be 'float32' or 'float16', not {precision!r}")
    settings = Settings(precision == "float16", operator.index(max_tensor_bytes))
    try:
        proto, origin = read_model(source)
        with settings.applied():
            graph = Parser(settings, origin, proto.functions).model(proto)
    except (ValueError, TypeError, MemoryError) as error:
        kind = next(kind for kind in (UnsupportedError, MemoryError, TypeError, ValueError) if isinstance(error, kind))
        raise kind(f"load: {error}") from None
    ports = [_Port(_value_info(x), x.type.WhichOneof("value") in ("tensor_type", None)) for x in proto.graph.input]
    return Model(ports, map(_value_info, proto.graph.output), graph)
