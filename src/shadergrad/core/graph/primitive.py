"""Primitives: the operations that backends implement."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from shadergrad.core.namespace import xp
from shadergrad.core.runtime.backend import Launch
from shadergrad.core.spec import Shape, Spec, spec_of

if TYPE_CHECKING:
    from shadergrad.core.graph.tensor import Tensor

PRIMITIVES: dict[str, Primitive] = {}


class Application(NamedTuple):
    """One use of a primitive, as its gradient sees it."""

    attrs: Any
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]

    @property
    def output(self) -> Tensor:
        return self.outputs[0]


class Perturbed(NamedTuple):
    """One use of a primitive, as its tangent rule sees it. At least one tangent isn't `None`, which is zero."""

    apply: Callable[..., Any]  # the primitive, on other attributes and tensors
    attrs: Any
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    tangents: Sequence[Tensor | None]

    @property
    def output(self) -> Tensor:
        return self.outputs[0]


class Batched(NamedTuple):
    """One use of a primitive under `vmap`. At least one input is mapped: it has an extra first axis of `size`."""

    apply: Callable[..., Any]
    attrs: Any
    inputs: Sequence[Tensor]
    is_mapped: Sequence[bool]
    size: int
    outputs: Sequence[Spec]  # for one example

    def shape(self, place: int) -> Shape:
        """An input's, for one example."""
        return self.inputs[place].shape[1:] if self.is_mapped[place] else self.inputs[place].shape

    def mapped(self, place: int) -> Tensor:
        """An input with that axis, repeated along it if need be."""
        x = self.inputs[place]
        return x if self.is_mapped[place] else xp.broadcast_to(x, (self.size, *x.shape))

    def all_mapped(self) -> list[Tensor]:
        return [self.mapped(place) for place in range(len(self.inputs))]


@dataclass(frozen=True, eq=False, repr=False)
class Primitive:
    """An operation with hashable attributes.

    `rule(attrs, *specs)` checks the inputs and gives the output's spec.
    `gradient(g, application, index)` gives the gradient of input `index` from the output's gradient `g`,
    or `None` for zero.
    `decompose(attrs, *tensors)` computes the same from other primitives. It serves where a backend has
    no kernel, and as the gradient and the tangent if there is no gradient.
    `tangent(perturbed)` gives the output's tangent, or `None` for zero. Without one, or if it gives
    `NotImplemented`, the gradient is transposed.
    `batch(batched)` gives the outputs of all examples, one after another, in any shape. Without one, or if it gives
    `NotImplemented`, the decomposition is mapped, and without that the examples are taken in a loop.
    `gradients(g, application, wanted)` stands in for `gradient` where one computation gives those of all inputs.

    With `several_outputs`, the rule, the decomposition and the kernels each give a sequence, and `g` is one too,
    with `None` for zero.
    """

    name: str
    rule: Callable[..., Any]
    gradient: Callable[[Any, Application, int], Tensor | None] | None = None
    decompose: Callable[..., Tensor | Any] | None = None
    several_outputs: bool = False
    tangent: Callable[[Perturbed], Any] | None = None
    batch: Callable[[Batched], Any] | None = None
    gradients: Callable[[Any, Application, Sequence[bool]], Sequence[Tensor | None]] | None = None

    def __post_init__(self) -> None:
        if self.name in PRIMITIVES:  # kernels are registered by name, so this one would get the other's
            raise ValueError(f"there is already a primitive named {self.name!r}")
        PRIMITIVES[self.name] = self

    def __repr__(self) -> str:
        return self.name


def like_first_input(attrs: Hashable, first: Spec, *others: Spec) -> Spec:
    """The shape rule of a primitive that keeps its first input's shape and type."""
    return first


class Fused(NamedTuple):
    """Attributes of a primitive that is followed, in the same launch, by an elementwise formula.

    The first `arity` inputs are the primitive's. The formula takes its result, then the other inputs.
    """

    primitive: Primitive
    attrs: Hashable
    arity: int
    formula: Any


def _reshape_rule(shape: Shape, x: Spec) -> Spec:
    result = spec_of(shape, x.dtype)
    if result.size != x.size:
        raise ValueError(f"reshape: can't turn shape {x.shape} into {shape}")
    return result


def _launch_rule(launch: Launch, *inputs: Spec) -> Spec:
    return launch.output


# The engine runs these itself. A reshape moves no data, and kernels lower everything else to launches.
RESHAPE = Primitive(
    "reshape",
    _reshape_rule,
    lambda g, use, _: g.reshape(use.inputs[0].shape),
    tangent=lambda use: use.apply(use.attrs, *use.tangents),
    batch=lambda use: use.inputs[0],
)
LAUNCH = Primitive("launch", _launch_rule)
HOST_LAUNCH = Primitive("host_launch", lambda attrs, *inputs: attrs.launch.output)


class Output(NamedTuple):
    """One of the outputs of a primitive that has several, or one of a launch's planes."""

    place: int
    spec: Spec


OUTPUT = Primitive("output", lambda output, _: output.spec)


class Table(NamedTuple):
    """An array that `function(*arguments)` works out from sizes, such as the positions that a resize reads."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    spec: Spec


TABLE = Primitive("table", lambda table: table.spec)
