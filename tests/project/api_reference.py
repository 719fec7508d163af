"""Write docs/api.md from the public names, their signatures and their docstrings: `make api-docs`."""

import inspect
import re
from importlib import import_module

from tests.support import ROOT

PAGE = ROOT / "docs" / "api.md"
# Each public module, and the page that explains it.
MODULES = {
    "shadergrad": "guide.md",
    "shadergrad.linalg": "arrays.md",
    "shadergrad.fft": "arrays.md",
    "shadergrad.random": "indexing.md",
    "shadergrad.nn": "training.md",
    "shadergrad.optim": "training.md",
    "shadergrad.llm": "llm.md",
    "shadergrad.onnx": "onnx.md",
    "shadergrad.onnx.backend": "onnx.md",
    "shadergrad.pytorch": "pytorch.md",
    "shadergrad.interop": "interop.md",
    "shadergrad.extend": "extending.md",
    "shadergrad.testing": "extending.md",
}
# Public only as results.
RETURNED = {
    "shadergrad.transforms.jit.Jitted": "jit",
    "shadergrad.transforms.compilation.Compilation": "precompile",
    "shadergrad.transforms.grad_custom.CustomVjp": "custom_vjp",
    "shadergrad.core.runtime.stats.Stats": "stats",
    "shadergrad.core.runtime.profiling.Profile": "profile",
    "shadergrad.core.events.Event": "Profile.events",
}
HEADER = """\
# API reference

Every public name; anything else is private. `make api-docs` writes this page from the source. Functions of the
[array API standard](https://data-apis.org/array-api/) follow it. For each of the others, `help` also shows an example.
"""


class _Shown(str):
    __repr__ = str.__str__


def _signature(function, is_method=False):
    parameters = []
    for parameter in list(inspect.signature(function).parameters.values())[is_method:]:
        default = parameter.default
        if default is not parameter.empty:
            text = getattr(default, "__name__", None) or (
                str(default) if hasattr(default, "itemsize") else repr(default)
            )
            default = _Shown("..." if " at 0x" in text or isinstance(default, frozenset) else text)
        parameters.append(parameter.replace(annotation=parameter.empty, default=default))
    return str(inspect.Signature(parameters))


def _description(value):
    text = vars(value).get("__doc__") if inspect.isclass(value) else value.__doc__
    is_automatic = inspect.isclass(value) and (text or "").startswith(f"{value.__name__}(")
    return "" if is_automatic else re.sub(r"\s+", " ", (text or "").partition(">>>")[0]).strip()


def _item(call, value, indent=""):
    return f"{indent}- `{call}` {_description(value)}".rstrip()


def _class(name, kind, is_built=True):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("shadergrad")]
    is_built = is_built and name not in ("Tensor", "Device", "Model", "Reply", "CustomOp")
    fields = getattr(kind, "_fields", None) or (not is_built and getattr(kind, "__dataclass_fields__", None))
    call = name + (_signature(kind) if is_built and not issubclass(kind, Exception) else "")
    lines = [_item(call, kind)]
    if fields and not is_built and name != "CustomOp":
        lines.append(f"  - {', '.join(f'`.{field}`' for field in fields)}")
    plain = []
    for member, value in {k: v for base in ours[:1] for k, v in vars(base).items()}.items():
        if member.startswith("_") or not (inspect.isfunction(value) or isinstance(value, property)):
            continue
        call = f".{member}" + (_signature(value, is_method=True) if inspect.isfunction(value) else "")
        if _description(value):
            lines.append(_item(call, value, "  "))
        else:
            plain.append(f"`{call}`")
    return lines + [f"  - {', '.join(plain)}"] * bool(plain)


def _module(name, page):
    module = import_module(name)
    lines, values = [], []
    for public in sorted(module.__all__, key=str.lower):
        value = getattr(module, public)
        if inspect.isclass(value):
            lines += _class(public, value)
        elif callable(value):
            lines.append(_item(public + _signature(value), value))
        elif not inspect.ismodule(value):
            values.append(f"`{public}`")
    if name == "shadergrad":  # not in `__all__`, because it is imported on first use
        values = sorted([*values, "`bfloat16`"], key=str.lower)
    constants = [f"Constants: {', '.join(values)}.", ""] if values else []
    return ["", f"## {name}", "", f"Explained in [{page}]({page}).", "", *constants, *lines]


def reference():
    lines = [line for name, page in MODULES.items() for line in _module(name, page)]
    lines += ["", "## Returned objects", ""]
    for path, source in RETURNED.items():
        module, _, name = path.rpartition(".")
        first, *rest = _class(name, getattr(import_module(module), name), is_built=False)
        lines += [f"{first} From `{source}`.", *rest]
    return HEADER + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
