"""Run ONNX models: `load(path).run(feeds)`. Needs the `onnx` extra."""

import importlib
from typing import Any

from shadergrad.core.pickling import publish as _publish
from shadergrad.onnx import operators as _operators  # noqa: F401
from shadergrad.onnx import pickling as _pickling  # noqa: F401
from shadergrad.onnx.model import Model, ValueInfo, load
from shadergrad.onnx.values import UnsupportedError as UnsupportedError

__all__ = ["Model", "ValueInfo", "load"]
_publish(__name__, [*__all__, "UnsupportedError"])


def __getattr__(name: str) -> Any:
    if name == "backend":  # needs all of the onnx package, which is slow to import
        return importlib.import_module(f"{__name__}.backend")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
