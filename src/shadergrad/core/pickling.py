"""What new pickles name: public paths, and `shadergrad._restore`. Neither changes when a module moves."""

import importlib
import sys
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any, TypeAlias, TypeVar

Reduction: TypeAlias = tuple[Callable[..., Any], tuple[Any, ...]]
_Restorer = TypeVar("_Restorer", bound=Callable[..., Any])

_restorers: dict[tuple[str, int], Callable[..., Any]] = {}


def restores(kind: str, version: int) -> Callable[[_Restorer], _Restorer]:
    """Register the function that makes an object from its stored state. Once released, a version stays for good.

    A kind that a lazily imported package registers starts with that package's name, as in "onnx.Model".
    """

    def register(function: _Restorer) -> _Restorer:
        _restorers[kind, version] = function
        return function

    return register


def reduction(kind: str, version: int, *state: Any) -> Reduction:
    """What `__reduce__` returns for an object whose insides are private."""
    return _restore, (kind, version, *state)


def _restore(kind: str, version: int, *state: Any) -> Any:
    if package := kind.rpartition(".")[0]:
        importlib.import_module(f"shadergrad.{package}")
    if (kind, version) not in _restorers:
        raise ValueError(f"this pickle holds a {kind} of version {version}, which needs a newer shadergrad")
    return _restorers[kind, version](*state)


def publish(module: str, names: Iterable[str]) -> None:
    """Make `module` the path by which pickles name these functions and classes of it."""
    namespace = vars(sys.modules[module])
    for name in names:
        value: Any = namespace.get(name)
        is_ours = isinstance(value, type | FunctionType) and value.__module__.startswith("shadergrad.")
        if is_ours and value.__qualname__ == name:
            value.__module__ = module
