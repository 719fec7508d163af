"""The `onnx` package's messages and operator schemas, without the rest of it. Its private names appear only here.

Importing the package takes about a second, nearly all of it in `ml_dtypes`, which loading a model doesn't need.
So it is made a lazy module, which finishes importing when anyone first touches it, and two of its parts are loaded now.
"""

import importlib
import importlib.util
import sys
import threading
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING, Any

_PARTS = ("onnx_ml_pb2", "onnx_cpp2py_export")
_lock = threading.RLock()


def _parts() -> list[Any]:
    spec = None if "onnx" in sys.modules else importlib.util.find_spec("onnx")
    parts = [PathFinder.find_spec(f"onnx.{name}", spec.submodule_search_locations) for name in _PARTS] if spec else []
    if spec is None or spec.loader is None or not all(parts):
        try:
            importlib.import_module("onnx")
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError("sg.onnx needs the onnx package: pip install 'shadergrad[onnx]'") from error
        return [importlib.import_module(f"onnx.{name}") for name in _PARTS]
    modules = []
    for part in parts:
        assert part is not None and part.loader is not None
        modules.append(importlib.util.module_from_spec(part))
        part.loader.exec_module(modules[-1])
    spec.loader = importlib.util.LazyLoader(spec.loader)
    package = importlib.util.module_from_spec(spec)
    for name, module in zip(_PARTS, modules, strict=True):
        setattr(package, name, module)
        sys.modules[f"onnx.{name}"] = module
    spec.loader.exec_module(package)
    sys.modules["onnx"] = package
    return modules


def whole_package() -> Any:
    with _lock:  # before Python 3.12, a lazy module may be seen half imported from another thread
        return importlib.import_module("onnx")


if TYPE_CHECKING:
    import onnx as messages
else:
    messages = _parts()[0]

schemas: Any = sys.modules["onnx.onnx_cpp2py_export"].defs

__all__ = ["messages", "schemas", "whole_package"]
