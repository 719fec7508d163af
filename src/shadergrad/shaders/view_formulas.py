"""A view formula as shader text. Every size in it becomes a uniform."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from shadergrad.core.dtypes import DType, is_float
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.sizes import is_same, per_size
from shadergrad.core.spec import strides_of
from shadergrad.primitives.elementwise import Term
from shadergrad.primitives.scalars import shader_kind
from shadergrad.primitives.view_formulas import Read, Step, ViewFormula
from shadergrad.shaders import formulas, types

_LANES = "xyzw"


class Source(NamedTuple):
    """What a launch reads: a tensor `x`, or the inputs of a view formula with the text that computes it."""

    dtype: DType
    inputs: Mapping[str, Tensor]
    sizes: Mapping[str, int]
    text: str = ""
    loads: int = 1  # for each value

    @classmethod
    def stored(cls, x: Tensor) -> "Source":
        return cls(x.dtype, {"x": x}, {})


@per_size
def _wrapped(number: int) -> int:
    """A factor may pass 32 bits on its way to an index that doesn't."""
    return (number + 2**31) % 2**32 - 2**31


def loop_turns(view: ViewFormula) -> int:
    """The most iterations that the library's loops take for one value. Mesa counts them with a kernel's own."""
    terms = [term for term in view.formula.terms if term.op in ("pow", "remainder", "floor_divide")]
    return sum(6 if term.op == "pow" and is_float(term.dtype) else 65 for term in terms)


class Writer:
    """Expressions for the parts of a formula, and the uniforms that they have named so far."""

    def __init__(self, view: ViewFormula, tensors: Sequence[Tensor]) -> None:
        self.view, self.tensors = view, tensors
        self.sizes: dict[str, int] = {}

    def uniform(self, name: str, value: int) -> str:
        self.sizes[name] = value
        return f"u.{name}"

    def source(self, text: str) -> Source:
        inputs = {f"source{k}": x for k, x in enumerate(self.tensors)}
        loads = sum(read.source is not None for read in self.view.reads)
        return Source(self.view.formula.terms[-1].dtype, inputs, self.sizes, text, loads)

    def step(self, place: int, name_of: Callable[[int], str], in_lanes: bool = False) -> str:
        """As an `i32`, or as a `vec4i` from steps that are too."""
        step = self.view.steps[place]

        def number(k: int) -> str:
            name = self.uniform(f"step{place}_{k}", _wrapped(step.numbers[k]))
            return f"vec4i({name})" if in_lanes else name

        args = list(map(name_of, step.args))
        if step.op == "sum":
            terms = (x if is_same(step.numbers[k], 1) else f"{x} * {number(k)}" for k, x in enumerate(args, 1))
            return " + ".join([number(0), *terms])
        if step.op == "quotient":
            divisor = self.uniform(f"step{place}_0", step.numbers[0])
            return f"{'quotients' if in_lanes else 'quotient'}({args[0]}, {divisor})"
        if step.op == "wrap":
            return f"select({args[0]}, {args[0]} - {number(0)}, {args[0]} >= {number(0)})"
        if step.op == "outside":
            return " | ".join([*args, f"({number(0)} - {args[0]})"])
        length = self.uniform(f"step{place}_0", step.numbers[0])
        if in_lanes:
            picks = (self._pick(step, length, *(f"{arg}.{lane}" for arg in args)) for lane in _LANES)
            return f"min(vec4i({', '.join(picks)}), {number(1)})"
        return f"min({self._pick(step, length, *args)}, {number(1)})"

    def _pick(self, step: Step, length: str, at: str, outside: str | None = None) -> str:
        assert step.source is not None
        kind = shader_kind(self.tensors[step.source].dtype)
        return f"position_{kind}({_element(step.source, at, outside)}, {length})"

    def read(self, read: Read, name_of: Callable[[int], str]) -> str:
        outside = None if read.outside is None else name_of(read.outside)
        if read.source is None or read.at is None:
            return f"{outside} >= 0"
        return _element(read.source, name_of(read.at), outside)

    def term(self, term: Term) -> str:
        """On the names `t0`, `t1`, ... of earlier terms, and `x0`, `x1`, ... of the reads."""
        if term.op == "constant":
            name = f"view{term.args[0]}"
            self.sizes |= types.constant_uniforms(name, self.view.formula.constants[term.args[0]], term.dtype)
            return types.constant_value(name, term.dtype)
        if term.op == "choose":
            return "select(t{2}, t{1}, t{0})".format(*term.args)
        return formulas.expression(term, self.view.formula.terms, has_head=False)


def _element(source: int, at: str, outside: str | None) -> str:
    """An element that may not exist is replaced by the first, which keeps the load out of a branch."""
    return f"source{source}_at({at if outside is None else f'select({at}, 0, {outside} < 0)'})"


def is_own_position(view: ViewFormula, place: int | None) -> bool:
    """Whether a step is the position's row-major index."""
    whole = Step("sum", tuple(range(len(view.shape))), (0, *strides_of(view.shape)))
    return place is not None and is_same(view.steps[place], whole)


def _formula(writer: Writer, is_packed: bool) -> list[str]:
    terms = writer.view.formula.terms
    inputs = ", ".join(f"x{x.args[0]}: {types.scalar_type(x.dtype)}" for x in terms if x.op == "input")
    lines = [f"fn viewed_formula({inputs}) -> {types.scalar_type(terms[-1].dtype)} {{"]
    for place, term in enumerate(formulas.unrounded(terms) if is_packed else terms):
        lines.append(f"    let t{place}: {types.scalar_type(term.dtype)} = {writer.term(term)};")
    return [*lines, f"    return t{len(terms) - 1};", "}"]


def _coordinates(writer: Writer, in_lanes: bool) -> list[str]:
    """The first steps, from the row-major index `i`. The driver drops the divisions that nothing needs."""
    shape, kind = writer.view.shape, "vec4i" if in_lanes else "i32"
    sizes = [writer.uniform(f"view_size{axis}", shape[axis]) for axis in range(len(shape) - 1, 0, -1)]
    rests = ["i", *(f"rest{n}" for n in range(len(sizes)))]
    divisions = list(zip(rests[1:], rests, sizes, strict=False))
    if in_lanes and divisions:
        # Lanes mostly lie in one row, and then share their divisions.
        lines = [f"    var {rest}: vec4i = vec4i(quotient({whole}.x, {size}));" for rest, whole, size in divisions]
        by_lane = " ".join(f"{rest} = quotients({whole}, {size});" for rest, whole, size in divisions)
        lines.append(f"    if (i.w - rest0.x * {sizes[0]} >= {sizes[0]}) {{ {by_lane} }}")
    else:
        lines = [f"    let {rest}: i32 = quotient({whole}, {size});" for rest, whole, size in divisions]
    values = [*(f"{whole} - {rest} * {size}" for rest, whole, size in divisions), rests[-1]]
    return lines + [f"    let s{axis}: {kind} = {values[-1 - axis]};" for axis in range(len(shape))]


def _steps(writer: Writer, in_lanes: bool) -> list[str]:
    """`s0`, `s1`, ..."""
    view, kind, lines = writer.view, "vec4i" if in_lanes else "i32", _coordinates(writer, in_lanes)
    for place in range(len(view.shape), len(view.steps)):
        value = "i" if is_own_position(view, place) else writer.step(place, "s{}".format, in_lanes)
        lines.append(f"    let s{place}: {kind} = {value};")
    return lines


def by_values(view: ViewFormula, tensors: Sequence[Tensor]) -> Source:
    """Defines `viewed_at(i)`, the value at a row-major index."""
    writer = Writer(view, tensors)
    reads = ", ".join(writer.read(read, "s{}".format) for read in view.reads)
    head = f"fn viewed_at(i: i32) -> {types.scalar_type(view.formula.terms[-1].dtype)} {{"
    lines = [*_formula(writer, False), head, *_steps(writer, False), f"    return viewed_formula({reads});", "}"]
    return writer.source("\n".join(lines))


def _scattered(source: int, dtype: DType, at: str) -> str:
    return f"{types.quad_type(dtype)}({', '.join(f'source{source}_at({at}.{lane})' for lane in _LANES)})"


def _lanes_reader(source: int, dtype: DType) -> str:
    return (
        f"fn source{source}_lanes(at: vec4i) -> {types.quad_type(dtype)} {{\n"
        f"    if (is_quad(at)) {{ return source{source}_quad(at.x >> 2u); }}\n"
        f"    return {_scattered(source, dtype, 'at')};\n}}"
    )


def by_lanes(view: ViewFormula, tensors: Sequence[Tensor], is_stored: bool = False, is_packed: bool = False) -> Source:
    """Defines `viewed_lanes(i)`, the values at four ascending row-major indices. Neighbours cost least.

    With `is_stored` they are a quad of the output, and with `is_packed` storing it rounds them.
    """
    writer, axes = Writer(view, tensors), view.axes_of_steps()
    readers, loads, operands = dict[int, str](), list[str](), list[list[str]]()
    for k, read in enumerate(view.reads):
        dtype = None if read.source is None else tensors[read.source].dtype
        if read.source is None or read.at is None or dtype is None or not types.has_quads(dtype):
            operands.append([writer.read(read, f"s{{}}.{lane}".format) for lane in _LANES])
            continue
        at = f"s{read.at}"
        if read.outside is not None:  # a buffer holds at least a quad
            loads.append(f"    let at{k}: vec4i = select({at}, vec4i(0, 1, 2, 3), s{read.outside} < vec4i(0));")
            at = f"at{k}"
        if is_stored and read.outside is None and is_own_position(view, read.at):
            lanes = f"source{read.source}_quad(i.x >> 2u)"
        elif len(view.shape) - 1 in axes[read.at]:
            readers[read.source], lanes = _lanes_reader(read.source, dtype), f"source{read.source}_lanes({at})"
        else:
            lanes = _scattered(read.source, dtype, at)
        loads.append(f"    let lanes{k}: {types.quad_type(dtype)} = {lanes};")
        operands.append([f"lanes{k}.{lane}" for lane in _LANES])
    result = types.quad_type(view.formula.terms[-1].dtype)
    values = ", ".join(f"viewed_formula({', '.join(x[lane] for x in operands)})" for lane in range(4))
    lines = [*readers.values(), *_formula(writer, is_packed), f"fn viewed_lanes(i: vec4i) -> {result} {{"]
    return writer.source("\n".join([*lines, *_steps(writer, True), *loads, f"    return {result}({values});", "}"]))
