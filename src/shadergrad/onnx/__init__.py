"""Run ONNX models: `load(path).run(feeds)`. Needs the `onnx` extra."""

try:
    import onnx as _onnx  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("sg.onnx needs the onnx package: pip install 'shadergrad[onnx]'", name="onnx") from error

from shadergrad.onnx import operators as _operators  # noqa: F401
from shadergrad.onnx.model import Model, ValueInfo, load

__all__ = ["Model", "ValueInfo", "load"]
