"""The public names and signatures as plain data, and what a later release would break of an earlier one's."""

import argparse
import inspect
from importlib import import_module

import shadergrad as sg
from shadergrad import cli
from shadergrad.onnx.registry import OPERATORS
from tests.project.api_reference import MODULES
from tests.release.samples import dense_model, returned_objects

NEVER_BUILT = ("Tensor", "Device", "Model", "CustomOp")  # by users, so their constructors are private
PRIVATE_HOOKS = ("__init__", "__new__", "__reduce__", "__getnewargs__", "__setstate__", "__init_subclass__")
PARSERS_OWN = ("opset", "outputs", "state")


def _default(value):
    if isinstance(value, frozenset):
        return repr(sorted(map(str, value)))
    return getattr(value, "__name__", None) or ("..." if " at 0x" in repr(value) else repr(value))


def _parameters(function):
    """Each as "KIND name", or "KIND name=default"."""
    return [
        f"{item.kind.name} {item.name}" + ("" if item.default is item.empty else f"={_default(item.default)}")
        for item in inspect.signature(function).parameters.values()
    ]


def _class(path, kind, is_built):
    yield path, {"call": _parameters(kind)} if is_built and not issubclass(kind, Exception) else {}
    ours = [base for base in kind.__mro__ if base.__module__.startswith("shadergrad")]
    bases = [base.__name__ for base in kind.__mro__[1:] if not base.__name__.startswith("_")]
    yield f"{path} (class)", {
        "includes": bases,
        "fields": list(getattr(kind, "_fields", ())),
        "abstract": sorted(getattr(kind, "__abstractmethods__", ())),
    }  # fmt: skip
    for name in sorted({name for base in ours for name in vars(base)}):
        value = inspect.getattr_static(kind, name)
        is_method = inspect.isfunction(value) or isinstance(value, classmethod | staticmethod)
        if is_method and not name.startswith("_"):
            yield f"{path}.{name}", {"call": _parameters(getattr(kind, name))}
        elif is_method and name.startswith("__") and name not in PRIVATE_HOOKS:
            yield f"{path}.{name}", {"call": _parameters(value)} if name == "__call__" else {}
        elif not name.startswith("_"):
            yield f"{path}.{name}", {"includes": ["setter"]} if getattr(value, "fset", None) else {}


def _python():
    for module_name in MODULES:
        module = import_module(module_name)
        for name in module.__all__:
            path, value = f"{module_name}.{name}", getattr(module, name)
            if inspect.isclass(value):
                yield from _class(path, value, name not in NEVER_BUILT)
            else:
                yield path, {"call": _parameters(value)} if callable(value) else {}
    objects = {**returned_objects(), "jit": sg.jit(sg.abs), "precompile": sg.jit(sg.abs).precompile(sg.Spec(1))}
    for source, value in (objects | {"onnx.load": sg.onnx.load(dense_model())}).items():
        yield from _class(f"result of {source}", type(value), is_built=False)
        names = [name for name in getattr(value, "__dict__", ()) if not name.startswith("_")]
        yield f"result of {source} (attributes)", {"includes": sorted({*names, *getattr(value, "_fields", ())})}


def _command_line(path, parser):
    required = [action.dest for action in parser._actions if action.required]
    yield path, {"abstract": required}
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, command in action.choices.items():
                yield from _command_line(f"{path} {name}", command)
            continue
        behaviour = [type(action).__name__, action.nargs, _default(action.type), _default(action.default)]
        for flag in action.option_strings or [action.dest]:
            yield f"{path} {flag}", {"behaviour": behaviour, "includes": list(action.choices or ())}


def _onnx_operators():
    """A pickled model has no more of the parser's own attributes than its release's operators asked for."""
    for name, operator in OPERATORS.items():
        parameters = inspect.signature(operator.function).parameters
        asked = [key for key in PARSERS_OWN if key in parameters]
        needed = [key for key in asked if parameters[key].default is inspect.Parameter.empty]
        accepted = list(PARSERS_OWN) if operator.takes_any_attribute else asked
        yield f"ONNX operator {name}", {"abstract": needed, "includes": asked, "accepts": accepted}


def surface():
    with sg.options(device="cpu"):
        return dict([*_python(), *_command_line("$ shadergrad", cli._parser()), *_onnx_operators()])


def _parsed(parameter):
    kind, _, rest = parameter.partition(" ")
    name, has_default, default = rest.partition("=")
    return kind, name, default if has_default else None


def _refused_calls(old, new):
    old, new = ([_parsed(parameter) for parameter in parameters] for parameters in (old, new))
    positional = [item for item in new if item[0].startswith("POSITIONAL")]
    named = {item[1]: item for item in new if item[0] in ("POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY")}
    kinds, matched = {kind for kind, _, _ in new}, []
    for position, (kind, name, default) in enumerate(old):
        if kind.startswith("VAR"):
            if kind not in kinds:
                yield f"no longer takes *{name}"
            continue
        ways = [positional[position] if position < len(positional) else None] * kind.startswith("POSITIONAL")
        ways += [named.get(name)] * kind.endswith(("KEYWORD", "KEYWORD_ONLY"))
        if None in ways or ways[0] != ways[-1]:
            yield f"no longer takes {name} as it did"
        elif default is not None and ways[0][2] != default:
            yield f"the default of {name} was {default}"
        matched += ways
    for item in new:
        if item not in matched and item[2] is None and not item[0].startswith("VAR"):
            yield f"now needs {item[1]}"


def _changes(old, new):
    if "call" in old:
        yield from _refused_calls(old["call"], new["call"]) if "call" in new else ["can't be called"]
    if lost := set(old.get("includes", ())) - {*new.get("includes", ()), *new.get("accepts", ())}:
        yield f"has lost {sorted(lost)}"
    if added := set(new.get("abstract", ())) - {*old.get("abstract", ()), *old.get("includes", ())}:
        yield f"now needs {sorted(added)}"
    for key in ("fields", "behaviour"):  # one more field breaks code that unpacks the tuple
        if old.get(key) and old[key] != new.get(key):
            yield f"its {key} was {old[key]}"


def breaks(old, new):
    """A line for each way in which a program written against `old` could fail with `new`."""
    found = [f"{path}: is gone" for path in old if path not in new]
    return found + [f"{path}: {change}" for path in old if path in new for change in _changes(old[path], new[path])]
