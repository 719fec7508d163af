"""The elementwise map: a formula of scalar functions over broadcast inputs."""

from typing import Any, NamedTuple

from shadergrad.core.dtypes import DType, decode, float32, is_complex, promote
from shadergrad.core.engine import apply
from shadergrad.core.graph.nodes import Node
from shadergrad.core.graph.primitive import Application, Batched, Fused, Perturbed, Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.sizes import derived, is_same
from shadergrad.core.spec import Shape, Spec, broadcast, spec_of
from shadergrad.primitives.scalars import SCALARS


class Term(NamedTuple):
    """One value of a formula. `args` index earlier terms, or the inputs or constants for those two ops."""

    op: str  # "input", "constant", "cast" or a scalar's name
    dtype: DType
    args: tuple[int, ...]


class Formula(NamedTuple):
    """The last term is the result. Constants stand apart from the terms: a shader gets them as uniforms."""

    terms: tuple[Term, ...]
    constants: tuple[bytes, ...] = ()
    shape: Shape = ()  # takes part in broadcasting

    @property
    def name(self) -> str:
        functions = "+".join(term.op for term in self.terms if term.op not in ("input", "constant"))
        return functions or ("copy" if self.terms[-1].op == "input" else "full")

    def constant(self, term: Term) -> Any:
        return decode(self.constants[term.args[0]], term.dtype)


def _decoded_number(data: bytes, dtype: DType) -> Any:
    return decode(data, dtype).item()


def number_of(formula: Formula, term: Term) -> Any:
    """A constant term as a Python number, which may follow from symbolic sizes."""
    return derived(_decoded_number, formula.constants[term.args[0]], term.dtype)


def identity(dtype: DType, shape: Shape = ()) -> Formula:
    return Formula((Term("input", dtype, (0,)),), (), shape)


def widened(x: Tensor) -> Tensor:
    """Sums and statistics of float16 values are taken in float32, where they don't overflow."""
    dtype = promote(x.dtype, float32)
    return x if dtype == x.dtype else x.astype(dtype)


def sum_to_shape(g: Tensor, shape: Shape) -> Tensor:
    """The gradient of broadcasting."""
    extra = g.ndim - len(shape)
    pairs = enumerate(zip((1,) * extra + shape, g.shape, strict=True))
    axes = [axis for axis, (own, spread) in pairs if not is_same(own, spread) and not is_same(spread, 1) and own == 1]
    return (g.sum(axes) if axes else g).reshape(shape)


def _rule(formula: Formula, *inputs: Spec) -> Spec:
    shapes = [spec.shape for spec in inputs] + ([formula.shape] if formula.shape else [])
    return spec_of(broadcast(formula.name, *shapes), formula.terms[-1].dtype)


def _times_slope(g: Tensor, use: Application | Perturbed, index: int) -> Tensor | None:
    # Derivatives are taken before fusion, so the formula is one function of inputs and constants.
    formula: Formula = use.attrs
    last = formula.terms[-1]
    terms = [formula.terms[position] for position in last.args]
    rule = SCALARS[last.op].gradient_for([(term.op, term.args) for term in terms].index(("input", (index,))))
    if rule is None:
        return None
    operands = [use.inputs[term.args[0]] if term.op == "input" else number_of(formula, term) for term in terms]
    return rule(g, *operands, use.output)  # type: ignore[no-any-return]


def _gradient(g: Tensor, use: Application, index: int) -> Tensor | None:
    x = use.inputs[index]
    if use.attrs.terms[-1].op in ("input", "cast"):
        return sum_to_shape(g, x.shape).astype(x.dtype)
    gradient = _times_slope(g, use, index)
    return None if gradient is None else sum_to_shape(xp.broadcast_to(gradient, g.shape), x.shape)


def _tangent(use: Perturbed) -> Any:
    """An element depends only on those at its place, so the scalar table's gradients serve in both directions."""
    last, first = use.attrs.terms[-1], use.tangents[0]
    if last.op in ("input", "cast"):
        return use.apply(use.attrs, first)
    if last.op == "sign" and is_complex(last.dtype):  # it only turns, and that isn't its own transpose
        return xp.where(use.inputs[0] == 0, 0, xp.imag(first / use.inputs[0]) * 1j * use.output)
    terms = [
        term
        for index, t in enumerate(use.tangents)
        if t is not None and (term := _times_slope(t, use, index)) is not None
    ]
    return xp.broadcast_to(sum(terms[1:], terms[0]), use.output.shape) if terms else None


def _batch(use: Batched) -> Any:
    rank = len(use.outputs[0].shape)
    pairs = zip(use.inputs, use.is_mapped, strict=True)
    aligned = (
        x.reshape(use.size, *(1,) * (rank + 1 - x.ndim), *x.shape[1:]) if is_mapped else x for x, is_mapped in pairs
    )
    return use.apply(use.attrs, *aligned)


MAP = Primitive("map", _rule, _gradient, tangent=_tangent, batch=_batch)


def is_cast(node: Node) -> bool:
    """Whether it only changes the type of its one input."""
    return (
        node.primitive is MAP and node.attrs.name == "cast" and [x.spec.shape for x in node.inputs] == [node.spec.shape]
    )


def _fused_rule(fused: Fused, *inputs: Spec) -> Spec:
    return spec_of(fused.formula.shape, fused.formula.terms[-1].dtype)


def _unfuse(fused: Fused, *inputs: Tensor) -> Tensor:
    head = apply(fused.primitive, fused.attrs, *inputs[: fused.arity])
    return apply(MAP, fused.formula, head.reshape(fused.formula.shape), *inputs[fused.arity :])


# Its formula's `shape` is the output's shape, and the head's result is reshaped to that.
FUSED = Primitive("fused", _fused_rule, decompose=_unfuse)
