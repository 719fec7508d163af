"""Run ONNX models: `load(path).run(feeds)`. Needs the `onnx` extra."""

import importlib
from typing import Any

from shadergrad.onnx import operators as _operators  # noqa: F401
from shadergrad.onnx.model import Model, ValueInfo, load

__all__ = ["Model", "ValueInfo", "load"]


def __getattr__(name: str) -> Any:
    if name == "backend":  # needs all of the onnx package, which is slow to import
        return importlib.import_module(f"{__name__}.backend")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
