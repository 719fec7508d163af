"""Operations made from the user's own shader text. They are all one primitive, whose attributes are the operation."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shadergrad.backends.cpu.kernel import HostFunction, cpu_kernel
from shadergrad.core.dtypes import DType, HostArray, float32, int32, is_float
from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Application, Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.planning.kernels import Call
from shadergrad.core.spec import Spec
from shadergrad.ops.transfer import as_tensor, as_tensors
from shadergrad.shaders.dispatch import dispatch, gpu_kernel, has_bindings, numbered
from shadergrad.shaders.family import GLSL
from shadergrad.shaders.own_text import marked

_TEMPLATE = Path(__file__).with_name("custom.wgsl")
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*")
_DEFINITIONS = {
    "wgsl": re.compile(r"\bfn\s+(\w+)\s*\("),
    "glsl": re.compile(r"\b(?:void|bool|u?int|float|[biu]?vec\d|mat\w+)\s+(\w+)\s*\("),
}


@dataclass(frozen=True, eq=False, repr=False)
class CustomOp:
    """What `custom_op` returns. Call it with one tensor, array or number for each input."""

    name: str
    inputs: tuple[str, ...]
    wgsl: str | None
    glsl: str | None
    numpy: Callable[..., Any] | None
    output: Callable[..., Spec] | None
    gradients: Mapping[str, Callable[..., Any] | None]

    def __call__(self, *operands: Any) -> Tensor:
        if len(operands) != len(self.inputs):
            raise TypeError(f"{self.name}: takes ({', '.join(self.inputs)}), and is given {len(operands)} operand(s)")
        return apply(CUSTOM, self, *as_tensors(*operands))

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(self.inputs)})"


def _rule(op: CustomOp, *inputs: Spec) -> Spec:
    result = op.output(*inputs) if op.output else inputs[0]
    if not isinstance(result, Spec):
        raise TypeError(f"{op.name}: `output` must return a Spec, not {result!r}")
    return result


def _gradient(g: Tensor, use: Application, index: int) -> Tensor | None:
    op: CustomOp = use.attrs
    name, x = op.inputs[index], use.inputs[index]
    if name not in op.gradients:
        raise TypeError(f"grad: {op.name} has no gradient for {name!r}; give custom_op one, or use stop_gradient")
    if (rule := op.gradients[name]) is None:
        return None
    gradient = as_tensor(rule(g, *use.inputs, use.output), x)
    if gradient.shape != x.shape:
        raise ValueError(f"grad: {op.name}'s gradient for {name!r} has shape {gradient.shape}, not {x.shape}")
    return gradient.astype(x.dtype)


CUSTOM = Primitive("custom", _rule, _gradient)


def _source(call: Call) -> str | None:
    op: CustomOp = call.attrs
    if GLSL not in call.target.limits.features:
        return op.wgsl
    return marked("glsl", op.glsl) if op.glsl else op.wgsl and marked("wgsl", op.wgsl)


def _as_joined(dtype: DType) -> DType:
    """With too few bindings the inputs are joined by these types. Every device binds all three and an output."""
    return float32 if is_float(dtype) else dtype if dtype.itemsize == 8 else int32


@gpu_kernel(CUSTOM, lambda call: _source(call) is not None)
def _run_shader(call: Call, *inputs: Tensor) -> Tensor:
    op: CustomOp = call.attrs
    sizes: dict[str, int] = {}
    for name, spec in zip((*op.inputs, "result"), (*call.inputs, call.output), strict=True):
        sizes |= {f"{name}_size": spec.size, **numbered(f"{name}_shape", spec.shape)}
    is_joined = not has_bindings(call, *call.inputs, call.output)
    bindings: dict[str, list[Tensor]] = {}
    places = []
    for position, (name, x) in enumerate(zip(op.inputs, inputs, strict=True)):
        wide = _as_joined(x.dtype)
        binding = f"joined_{wide}" if is_joined else f"given{position}"
        parts = bindings.setdefault(binding, [])
        if is_joined:
            sizes[f"{name}_start"] = sum(part.size for part in parts)
        parts.append(x.astype(wide).flatten() if is_joined else x)
        places.append((name, binding, x.dtype))
    operands = {binding: xp.concat(parts) if is_joined else parts[0] for binding, parts in bindings.items()}
    return dispatch(
        call, _TEMPLATE, operands, sizes, name=op.name, PLACES=tuple(places), JOINED=is_joined, SOURCE=_source(call)
    )


@cpu_kernel(CUSTOM, condition=lambda call: call.attrs.numpy is not None)
def _run_numpy(call: Call) -> HostFunction:
    op, (shape, dtype) = call.attrs, call.output

    def run(*arrays: HostArray) -> HostArray:
        views = [array.view() for array in arrays]
        for view in views:
            view.flags.writeable = False  # other tensors share this memory
        result = np.array(op.numpy(*views), dtype)  # a copy, in case the function keeps its result
        if result.shape != shape:
            raise ValueError(f"{op.name}: its NumPy function gave shape {result.shape}, not {shape}")
        return result

    return run


def _with_private_helpers(name: str, language: str, source: str | None) -> str | None:
    """The text with its own functions renamed, so that they can't collide with the library's."""
    if source is None:
        return None
    if not isinstance(source, str):
        raise TypeError(f"custom_op: {language} must be the shader's text, not {type(source).__name__}")
    defined = set(_DEFINITIONS[language].findall(source))
    if "value" not in defined:
        raise ValueError(f"custom_op: the {language} of {name} must define the function `value`")
    helpers = defined - {"value"}
    return re.sub(r"\b\w+(?=\s*\()", lambda word: f"own_{word[0]}" if word[0] in helpers else word[0], source)


def custom_op(
    name: str,
    inputs: Sequence[str],
    *,
    wgsl: str | None = None,
    glsl: str | None = None,
    numpy: Callable[..., Any] | None = None,
    output: Callable[..., Spec] | None = None,
    gradients: Mapping[str, Callable[..., Any] | None] | None = None,
) -> CustomOp:
    """An operation from your own WGSL or GLSL, which defines `value(i)`: the result's element at a flat index.

    The shader reads input `x` as `x_at(i)`, and sizes as `u.x_size`, `u.x_shape0`, `u.result_shape0` and so on.
    Without `glsl`, OpenGL translates the WGSL. `numpy(*arrays)` serves on the CPU. `output(*specs)` gives the
    result's `Spec`, by default the first input's. `gradients[x](g, *inputs, result)` gives the gradient of `x`.

    >>> wgsl = "fn value(i: i32) -> f32 { return 2 * x_at(i); }"
    >>> double = sg.extend.custom_op("double", ["x"], wgsl=wgsl, numpy=lambda x: 2 * x)
    >>> double(sg.asarray([1.0, 2.0])).tolist()
    [2.0, 4.0]
    """
    names = (inputs,) if isinstance(inputs, str) else tuple(inputs)
    for word in (name, *names):
        if not (isinstance(word, str) and _NAME.fullmatch(word)):
            raise ValueError(f"custom_op: {word!r} can't be a name in a shader; use letters, digits and underscores")
    if not names or len({*names, "result"}) <= len(names):
        raise ValueError(f"custom_op: {name} needs one or more inputs, with different names other than 'result'")
    if wgsl is None and glsl is None and numpy is None:
        raise ValueError(f"custom_op: {name} needs wgsl, glsl or numpy")
    gradients = dict(gradients or {})
    if unknown := [key for key in gradients if key not in names]:
        raise ValueError(f"custom_op: {name} has a gradient for {unknown[0]!r}, which is not an input")
    if not all(function is None or callable(function) for function in (numpy, output, *gradients.values())):
        raise TypeError("custom_op: numpy, output and each gradient must be functions")
    wgsl, glsl = _with_private_helpers(name, "wgsl", wgsl), _with_private_helpers(name, "glsl", glsl)
    return CustomOp(name, names, wgsl, glsl, numpy, output, gradients)
