"""Pickles of release 0.1.0 name private modules. One that is gone is made up on import, from the public names."""

import importlib
import sys
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from shadergrad.core.runtime.discovery import as_device
from shadergrad.ops.interchange import unpickle

_MODULES = {
    "shadergrad": "checkpoints",
    "shadergrad.backends": "cpu cpu.kernel",
    "shadergrad.core": "backend counters device discovery engine errors events kernels options profiling spec tensor",
    "shadergrad.extend": "operations",
    "shadergrad.nn": "activations attention convolution convolution_ranks dense detection layers losses module "
    "normalization pooling resize",
    "shadergrad.onnx": "graph model parser registry values",
    "shadergrad.ops": "creation cumulative data_types einsum elementwise gathering inspection interchange "
    "manipulation products reductions sets sorting transfer",
    "shadergrad.optim": "optimizers schedules",
    "shadergrad.primitives": "elementwise",
    "shadergrad.testing": "cases",
    "shadergrad.transforms": "grad grad_custom jit trees",
}
OLD_MODULES = frozenset(f"{package}.{name}" for package, names in _MODULES.items() for name in names.split())

# Where the names of a package's modules are now.
_HOMES = {"nn": [".nn"], "onnx": [".onnx", ".onnx.pickling"], "optim": [".optim"], "testing": [".testing"]}
_OTHER_HOMES = ["", ".types", ".extend"]
_PRIVATE = {"as_device": as_device, "unpickle": unpickle}


def _find(module: str, name: str) -> Any:
    if name in _PRIVATE:
        return _PRIVATE[name]
    if not name.startswith("__") or name == "__array_namespace_info__":
        for home in _HOMES.get(module.split(".")[1], _OTHER_HOMES):
            if name in (namespace := vars(importlib.import_module(f"shadergrad{home}"))):
                return namespace[name]
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


class _Importer:
    """It comes last on `sys.meta_path`, so it is asked only for a module that doesn't exist."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in OLD_MODULES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_find, module.__name__)


sys.meta_path.append(_Importer())
