"""What a GPU kernel calls to run a shader template."""

import struct
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from shadergrad.core.dtypes import float32, is_half
from shadergrad.core.engine import apply, launch_planes
from shadergrad.core.errors import BackendError
from shadergrad.core.graph.primitive import Fused, Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.planning.kernels import Call, Family, Kernel, add_kernel, has_own_kernel
from shadergrad.core.planning.lowering import check_fits
from shadergrad.core.runtime.backend import Launch, Target
from shadergrad.core.sizes import derived, fixed
from shadergrad.core.spec import Spec, ceil_div, round_up, spec_of
from shadergrad.primitives.autocast import WIDENING
from shadergrad.primitives.elementwise import FUSED, MAP
from shadergrad.shaders import formulas
from shadergrad.shaders.family import FAMILY
from shadergrad.shaders.paging import power_of_two_below
from shadergrad.shaders.program import Arguments, Binding, Shader, Unit

# Mesa ends all of an invocation's loops, silently, after 65,535 iterations between them. An invocation may compute
# four values with nested loops, so longer sums are split into parts of this length.
LOOP_LIMIT = 4096
_USUAL_THREADS = 256
# What takes as long as so many multiply-adds of a tiled product: a launch, an element's way to or from memory, and a
# term of a plain loop.
_LAUNCH_WORK, _ELEMENT_WORK, TERM_WORK = 100_000, 32, 8
# Their generic kernels only move elements or combine them by the scalar table, so they take complex numbers too.
_FOR_ANY_TYPE = frozenset({
    "map", "slice", "transpose", "pad", "concat", "take", "gather", "scatter", "put", "dynamic_slice", "update_slice",
    "reduce", "scan", "matmul",
})  # fmt: skip

_Lower = TypeVar("_Lower", bound=Callable[..., Tensor])


def gpu_kernel(
    primitive: Primitive,
    condition: Callable[[Call], bool] | None = None,
    *,
    priority: int = 0,
    fuses: bool = True,
    features: Iterable[str] = (),
    complex64: bool = False,
) -> Callable[[_Lower], _Lower]:
    """Register a kernel for every shader backend with these features. Priority 0 is generic, and higher is tuned.

    It serves the primitive's widening form too, if there is one: there the inputs are half precision, and
    `call.output` float32. An epilogue may give floats of another width: see `stores_halves`.
    """

    def suits_widening(call: Call) -> bool:
        in_single = call._replace(inputs=tuple(spec_of(x.shape, float32) for x in call.inputs))
        return (condition is None or condition(call)) and not has_own_kernel(primitive, in_single)

    def register(lower: _Lower) -> _Lower:
        kernel = Kernel(
            lower, condition, priority, priority > 0, fuses, frozenset(features),
            takes_sizes=True, bfloat16=True, converts=True,
            complex64=complex64 or (priority == 0 and primitive.name in _FOR_ANY_TYPE),
        )  # fmt: skip
        add_kernel(primitive.name, Family(FAMILY), kernel)
        if primitive in WIDENING:
            add_kernel(WIDENING[primitive].name, Family(FAMILY), kernel._replace(condition=suits_widening))
        return lower

    return register


def is_compute(call: Call) -> bool:
    return call.target.limits.stage == "compute"


def group_size(call: Call) -> int:
    """The threads of a workgroup, for a kernel that takes any power of two."""
    return power_of_two_below(min(call.target.limits.threads, _USUAL_THREADS))


def has_bindings(call: Call, *tensors: Spec) -> bool:
    """Whether one launch can read and write all of these."""
    return bool(sum(map(call.target.limits.pages, tensors)) <= call.target.limits.bindings)


def writes_numbers(call: Call) -> bool:
    """Whether a workgroup computes the output in 32 bits, and stores it in those or as halves."""
    return is_compute(call) and (call.output.dtype.itemsize == 4 or is_half(call.output.dtype))


def stores_halves(call: Call) -> bool:
    """Then the kernel's last launch has no `store`, as an element is only a part of a word. It has `store_quad`."""
    return is_half(call.output.dtype if call.epilogue is None else call.epilogue.terms[-1].dtype)


def packed_half(call: Call, x: Tensor) -> str | None:
    """The type's name if `x_element(q)` gives four halves. Unpacked right after a load, they make the thread wait."""
    return x.dtype.name if is_compute(call) and is_half(x.dtype) else None


def through_float32(call: Call, launch: Callable[[Call], Tensor]) -> Tensor:
    """For a launch that stores one element at a time: halves are packed by a second one."""
    if not stores_halves(call):
        return launch(call)
    wide = call._replace(output=spec_of(call.output.shape, float32), epilogue=None, epilogue_inputs=())
    return with_epilogue(call, launch(wide))


def with_epilogue(call: Call, result: Tensor) -> Tensor:
    """The call's epilogue as a launch of its own."""
    result = result.astype(call.output.dtype)
    if call.epilogue is None:
        return result
    return apply(MAP, call.epilogue, result.reshape(call.epilogue.shape), *call.epilogue_inputs)


def form_in(call: Call, primitive: Primitive, first: Tensor | None = None) -> Primitive:
    """For a primitive that a kernel hands its inputs on to: its widening form, if the call is one."""
    dtype = (call.inputs[0] if first is None else first).dtype
    return WIDENING.get(primitive, primitive) if is_half(dtype) and call.output.dtype == float32 else primitive


def finish_with(call: Call, primitive: Primitive, attrs: Hashable, *inputs: Tensor) -> Tensor:
    """A kernel's last step as another primitive, which takes over the epilogue if it can."""
    primitive = form_in(call, primitive, inputs[0])
    if call.epilogue is None or primitive.rule(attrs, *(x._value.spec for x in inputs)).dtype != call.output.dtype:
        return with_epilogue(call, apply(primitive, attrs, *inputs))
    return apply(FUSED, Fused(primitive, attrs, len(inputs), call.epilogue), *inputs, *call.epilogue_inputs)


@lru_cache(1024)
def _one_object_for(shader: Shader) -> Shader:
    """So that the equal launches of a plan with open sizes are made once for a new size."""
    return shader


def _packed(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values).ljust(round_up(4 * len(values), 16), b"\0")


def _work(count: int, threads: int, outputs: int, inputs: tuple[int, ...], multiply_adds: int) -> int:
    """A launch of few threads touches only a part of a large tensor."""
    elements = min(outputs + sum(inputs), count * threads * LOOP_LIMIT)
    return _LAUNCH_WORK + _ELEMENT_WORK * elements + multiply_adds


def _check_group(shader: Shader, shared_bytes: int | None, target: Target) -> None:
    """A driver needn't check these, and may answer with wrong numbers or a hang."""
    if shared_bytes is None:
        from shadergrad.shaders.shared_memory import shared_bytes_of

        shared_bytes = shared_bytes_of(shader)
    for what, needed, most in (
        ("threads a group", shader.threads, target.limits.threads),
        ("bytes of workgroup memory", shared_bytes, target.limits.shared_bytes),
    ):
        if needed > most:
            raise BackendError(f"{shader.name}: has {needed:,} {what}, and the limit on {target.backend} is {most:,}")


def dispatch_planes(
    call: Call,
    template: Path | str,
    inputs: Mapping[str, Tensor],
    sizes: Mapping[str, int],
    *,
    name: str | None = None,
    output: Spec | None = None,
    unit: Unit = "value",
    count: int | None = None,
    threads: int = _USUAL_THREADS,
    shared_bytes: int | None = None,
    planes: int = 1,
    trusted: bool = False,
    streamed: tuple[str, ...] = (),
    own_operand: int | None = None,
    columns: int | None = None,
    multiply_adds: int = 0,
    **parameters: Hashable,
) -> list[Tensor]:
    """Run `template`, which reads input `x` as `x_at(i)` or `x_quad(q)`, a size as `u.name`, a parameter as `${NAME}`.

    Without `output` this is the kernel's last launch: it writes the call's output, through its epilogue.
    `count` is the number of blocks or groups, for those units. A group has exactly `threads`, and `shared_bytes` of
    workgroup memory, which is otherwise read from its text. For the other units `threads` is only the most.
    A launch that computes much more than it reads states its `multiply_adds`, so that a slow device gets it in parts.
    The epilogue's `own_operand` has the output's shape and no tensor: the template defines its `operand<k>_quad`.
    With `columns`, the output has rows of so many, in whole quads, and the template sets `own_column` to a quad's place
    in its row before `finish_quad`. A bias is then read without a division.
    """
    limits = call.target.limits
    name = name or (template.stem if isinstance(template, Path) else "custom")
    if unit != "group" and threads > limits.threads:
        threads = group_size(call)
    result, finish, uniforms = (output or call.output).dtype, None, dict(sizes)
    if output is None:
        output = call.output
        if (formula := call.epilogue) is not None:
            output = spec_of(formula.shape, formula.terms[-1].dtype)
            numbers = [k for k in range(len(call.epilogue_inputs) + 1) if k != own_operand]
            operands = [x._value.spec for x in call.epilogue_inputs]
            if own_operand is not None:
                operands.insert(own_operand, output)
            finish, formula_uniforms = formulas.describe(formula, operands, output.shape, template != "", columns)
            uniforms |= formula_uniforms
            inputs = {**inputs, **{f"operand{k}": x for k, x in zip(numbers, call.epilogue_inputs, strict=False)}}
    check_fits(name, output, call.target)
    bindings = tuple(Binding(key, x.dtype, limits.pages(x._value.spec)) for key, x in inputs.items())
    written = Binding("result", output.dtype, limits.pages(output))
    if (
        needed := sum(binding.pages for binding in (*bindings, *[written] * (planes if is_compute(call) else 1)))
    ) > limits.bindings:
        raise MemoryError(
            f"{name}: its tensors, {output.nbytes:,} bytes of output among them, need {needed} bindings of "
            f"{limits.page_bytes:,} bytes, and the limit on {call.target.backend} is {limits.bindings}"
        )
    uniforms["elements"] = output.size
    baked = {} if call.target.shape_uniforms else {k: v for k, v in uniforms.items() if not k.startswith("scalar")}
    varying = {key: value for key, value in uniforms.items() if key not in baked}
    shader = Shader(
        name, template, tuple(parameters.items()), unit, bindings, written, planes, result, finish,
        ("first_group" if is_compute(call) else "row_texels", "count", "scalar_zero", *varying), tuple(baked.items()),
        limits.stage, threads, limits.page_bytes, trusted, streamed,
    )  # fmt: skip
    shader = _one_object_for(fixed(shader))
    if unit == "group":
        _check_group(shader, shared_bytes, call.target)
    if count is None:
        count = ceil_div(output.size, 4 if unit == "quad" else shader.values_per_invocation)
    packed = derived(_packed, 0, count, 0, *varying.values())
    looped_over = tuple(x.size for x in inputs.values()) if unit in ("block", "group") else ()
    work = derived(_work, count, threads if unit == "group" else 1, output.size, looped_over, multiply_adds)
    groups = count if unit == "group" or limits.stage == "fragment" else ceil_div(count, threads)
    arguments = Arguments(packed, groups, work)
    return launch_planes(Launch(name, shader, arguments, output, planes), *inputs.values())


def dispatch(
    call: Call, template: Path | str, inputs: Mapping[str, Tensor], sizes: Mapping[str, int], **settings: Any
) -> Tensor:
    """`dispatch_planes` for the usual single output. An epilogue that finds no bindings left runs on its own."""
    if call.epilogue is not None and template != "" and settings.get("output") is None:
        specs = [x._value.spec for x in (*inputs.values(), *call.epilogue_inputs)]
        if call.epilogue_inputs and not has_bindings(
            call, *specs, spec_of(call.output.shape, call.epilogue.terms[-1].dtype)
        ):
            alone = call._replace(epilogue=None, epilogue_inputs=())
            return with_epilogue(call, dispatch(alone, template, inputs, sizes, **settings))
    return dispatch_planes(call, template, inputs, sizes, **settings)[0]


def numbered(name: str, values: Any) -> dict[str, int]:
    """Uniforms `name0`, `name1`, ..."""
    return {f"{name}{position}": value for position, value in enumerate(values)}
