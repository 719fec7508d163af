"""Options: the environment, then `configure`, then `options` blocks, each overriding the one before."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any


@dataclass(frozen=True)
class Options:
    """The options in force. docs/guide.md describes each."""

    device: Any = None
    cpu_forward: bool = True
    cpu_forward_limit: int = 65536
    strict: bool = False
    shape_uniforms: bool = True
    parallel_compile: bool = True
    fast_kernels: bool = True
    gl_stage: str = "auto"
    memory_limit: int = 0
    check_nan: bool = False
    # These three are read once, when a device starts.
    portable_limits: bool = False
    max_texture_size: int = 0
    robust_access: bool = False
    autocast: str | None = None

    @cached_property
    def planning(self) -> str:
        """Equal for two sets of options exactly when they give the same traces and plans."""
        kernels = (self.strict, self.shape_uniforms, self.fast_kernels, self.gl_stage)
        return repr((*kernels, self.forward_below, self.check_nan, self.autocast))

    @cached_property
    def forward_below(self) -> int:
        return self.cpu_forward_limit if self.cpu_forward else 0


_DEFAULTS: dict[str, Any] = {field.name: field.default for field in fields(Options)}
_TRUTH = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}


def _check(name: str, value: Any) -> None:
    if name not in _DEFAULTS:
        raise TypeError(f"unknown option {name!r}; the options are {', '.join(_DEFAULTS)}")
    expected = type(_DEFAULTS[name])
    if name == "device":
        if not (value is None or isinstance(value, str) or hasattr(value, "is_software")):
            raise TypeError(f"option device must be a name or an item of devices(), not {value!r}")
    elif name == "autocast":
        if not (value is None or (isinstance(value, str) and value in ("float16", "bfloat16"))):
            error = ValueError if isinstance(value, str) else TypeError
            raise error(f"option autocast must be None, 'float16' or 'bfloat16', not {value!r}")
    elif type(value) is not expected:
        raise TypeError(f"option {name} must be {expected.__name__}, not {value!r}")
    elif expected is int and value < 0:
        raise ValueError(f"option {name} can't be negative")
    elif name == "gl_stage" and value not in ("auto", "fragment", "compute"):
        raise ValueError(f"option gl_stage must be 'auto', 'fragment' or 'compute', not {value!r}")


def _from_environment() -> Options:
    found: dict[str, Any] = {}
    for name, default in _DEFAULTS.items():
        variable = f"SHADERGRAD_{name.upper()}"
        if text := os.environ.get(variable, "").strip():
            try:
                if isinstance(default, bool):
                    found[name] = _TRUTH[text.lower()]
                else:
                    found[name] = int(text) if isinstance(default, int) else text
            except (KeyError, ValueError):
                raise ValueError(f"{variable}={text!r} is not a valid {type(default).__name__}") from None
            _check(name, found[name])
    return Options(**found)


class _Block:
    """The overrides of the enclosing `options` blocks, and their result on the process's defaults."""

    def __init__(self, overrides: dict[str, Any]) -> None:
        self.overrides = overrides
        self.base = _process
        self.resolved = replace(_process, **overrides)


_process = _from_environment()
_block: ContextVar[_Block | None] = ContextVar("shadergrad_options", default=None)


def current_options() -> Options:
    block = _block.get()
    if block is None:
        return _process
    if block.base is not _process:
        block.resolved, block.base = replace(_process, **block.overrides), _process
    return block.resolved


def configure(**settings: Any) -> None:
    """Set options for the whole process.

    >>> sg.configure(check_nan=False)
    """
    global _process
    for name, value in settings.items():
        _check(name, value)
    _process = replace(_process, **settings)


@contextmanager
def options(**settings: Any) -> Iterator[None]:
    """Set options for a `with` block, in this thread or task only.

    >>> with sg.options(device="cpu"):
    ...     print(sg.ones(2).device.backend)
    cpu
    """
    for name, value in settings.items():
        _check(name, value)
    outer = _block.get()
    try:  # Ctrl-C may strike as soon as `set` returns
        _block.set(_Block({**(outer.overrides if outer else {}), **settings}))
        yield
    finally:
        _block.set(outer)


def autocasting(half: str | None) -> AbstractContextManager[None]:
    """`options(autocast=half)`, at no cost where that holds already."""
    return nullcontext() if current_options().autocast == half else options(autocast=half)
