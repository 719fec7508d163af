"""ONNX's standard backend interface. Models run on shadergrad's current device, whichever that is."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from shadergrad.onnx.model import Model, load

__all__ = ["Backend", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


def _on_host(value: Any) -> Any:
    if isinstance(value, list):
        return [_on_host(item) for item in value]
    return None if value is None else value.numpy()


class _Prepared(base.BackendRep):
    def __init__(self, model: Model) -> None:
        self.model = model

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        if not isinstance(inputs, Mapping):
            values = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
            if len(values) != len(self.model.inputs):
                raise ValueError(f"run: the model has {len(self.model.inputs)} inputs, and got {len(values)}")
            inputs = {info.name: value for info, value in zip(self.model.inputs, values, strict=True)}
        results, names = self.model.run(inputs), [info.name for info in self.model.outputs]
        return base.namedtupledict("Outputs", names)(*(_on_host(results[name]) for name in names))


class Backend(base.Backend):
    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            load(model)
        except NotImplementedError:
            return False
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> _Prepared:
        if not cls.supports_device(device):
            raise ValueError(f"prepare: can't run on {device!r}; pass 'CPU', and choose with sg.options(device=...)")
        return _Prepared(load(model))

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        names = [name for name in node.input if name]
        feeds = inputs if isinstance(inputs, Mapping) else dict(zip(names, map(np.asarray, inputs), strict=True))
        declared = [[onnx.ValueInfoProto(name=name) for name in group if name] for group in (feeds, node.output)]
        version = kwargs.get("opset_version", 1 if node.domain else onnx.defs.onnx_opset_version())
        graph = onnx.helper.make_graph([node], "node", declared[0], declared[1])
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid(node.domain, version)])
        return cls.prepare(model, device).run(feeds)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """ONNX names only "CPU" and "CUDA". Arrays come and go in host memory, which is what "CPU" means here."""
        return device.partition(":")[0] == "CPU"


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
