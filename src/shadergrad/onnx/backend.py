"""ONNX's standard backend interface. Models run on shadergrad's current device, whichever that is."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from shadergrad.onnx.model import Model, load
from shadergrad.onnx.narrow import NARROW

__all__ = ["Backend", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


def _on_host(value: Any, narrow: Any = None) -> Any:
    if isinstance(value, list):
        return [_on_host(item) for item in value]
    return None if value is None else value.numpy() if narrow is None else value.numpy().astype(narrow)


class _Prepared(base.BackendRep):
    def __init__(self, model: Model, outputs: Iterable[onnx.ValueInfoProto]) -> None:
        self.model = model
        codes = {output.name: output.type.tensor_type.elem_type for output in outputs}
        self._narrow = {name: onnx.helper.tensor_dtype_to_np_dtype(x) for name, x in codes.items() if x in NARROW}

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        if not isinstance(inputs, Mapping):
            values = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
            if len(values) != len(self.model.inputs):
                raise ValueError(f"run: the model has {len(self.model.inputs)} inputs, and got {len(values)}")
            inputs = {info.name: value for info, value in zip(self.model.inputs, values, strict=True)}
        results, names = self.model.run(inputs), [info.name for info in self.model.outputs]
        return base.namedtupledict("Outputs", names)(
            *(_on_host(results[name], self._narrow.get(name)) for name in names)
        )


class Backend(base.Backend):
    """For ONNX's test runner. Its methods are also this module's functions."""

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether we have all of the model's operators.

        >>> import onnx.parser
        >>> model = onnx.parser.parse_model('<opset_import: ["": 17]> g (float x) => (float y) { y = Neg(x) }')
        >>> sg.onnx.backend.is_compatible(model)
        True
        """
        try:
            load(model)
        except NotImplementedError:
            return False
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> _Prepared:
        """The loaded model, whose `run` takes and gives arrays.

        >>> import onnx.parser
        >>> model = onnx.parser.parse_model('<opset_import: ["": 17]> g (float x) => (float y) { y = Neg(x) }')
        >>> sg.onnx.backend.prepare(model).run([2.0]).y.item()
        -2.0
        """
        if not cls.supports_device(device):
            raise ValueError(f"prepare: can't run on {device!r}; pass 'CPU', and choose with sg.options(device=...)")
        return _Prepared(load(model), model.graph.output if isinstance(model, onnx.ModelProto) else ())

    @classmethod
    def run_model(cls, model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
        """`prepare`, and one run.

        >>> import onnx.parser
        >>> model = onnx.parser.parse_model('<opset_import: ["": 17]> g (float x) => (float y) { y = Neg(x) }')
        >>> sg.onnx.backend.run_model(model, [2.0]).y.item()
        -2.0
        """
        return cls.prepare(model, device).run(inputs)

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """One operator's outputs, in the newest opset or in `opset_version`.

        >>> import onnx.helper
        >>> sg.onnx.backend.run_node(onnx.helper.make_node("Neg", ["x"], ["y"]), [[1, 2]]).y.tolist()
        [-1, -2]
        """
        names = [name for name in node.input if name]
        feeds = inputs if isinstance(inputs, Mapping) else dict(zip(names, map(np.asarray, inputs), strict=True))
        declared = [[onnx.ValueInfoProto(name=name) for name in group if name] for group in (feeds, node.output)]
        version = kwargs.get("opset_version", 1 if node.domain else onnx.defs.onnx_opset_version())
        graph = onnx.helper.make_graph([node], "node", declared[0], declared[1])
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid(node.domain, version)])
        return cls.prepare(model, device).run(feeds)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """ONNX names only "CPU" and "CUDA". Arrays come and go in host memory, which is what "CPU" means here.

        >>> sg.onnx.backend.supports_device("CUDA")
        False
        """
        return device.partition(":")[0] == "CPU"


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
