"""Rows times matrices, with the work around them. Only passes make these, where they have a kernel."""

from typing import NamedTuple

from shadergrad.core.dtypes import DType
from shadergrad.core.graph.primitive import Primitive, like_first_input
from shadergrad.core.spec import Spec, spec_of
from shadergrad.primitives.linear import Linear
from shadergrad.primitives.packing import Packing
from shadergrad.primitives.updates import Region


class Turn(NamedTuple):
    """A rotary embedding of each `width` results. Its tables have one line, or one for each row."""

    width: int
    interleaved: bool


class Part(NamedTuple):
    """`x @ weights.T`, then the bias, then the turn."""

    packing: Packing | None
    outputs: int
    has_bias: bool = False
    turn: Turn | None = None


class Norm(NamedTuple):
    """Each row is first divided by its root mean square, and then multiplied by the gains."""

    epsilon: float
    has_gains: bool


class Projections(NamedTuple):
    """The parts' results lie side by side. With a `partner`, there are two of one size, and the result is the first:
    the second stands in for the epilogue's operand of that number.
    """

    parts: tuple[Part, ...]
    dtype: DType
    norm: Norm | None = None
    partner: int | None = None

    @property
    def input_names(self) -> list[str]:
        names = ["x"] + ["gains"] * bool(self.norm and self.norm.has_gains)
        for number, part in enumerate(self.parts):
            names += [f"w{number}"] + [f"bias{number}"] * part.has_bias
        return names + ["cosines", "sines"] * any(part.turn for part in self.parts)


def _rule(projections: Projections, x: Spec, *_: Spec) -> Spec:
    parts = projections.parts if projections.partner is None else projections.parts[:1]
    return spec_of((x.shape[0], sum(part.outputs for part in parts)), projections.dtype)


PROJECTIONS = Primitive("projections", _rule)


class ProjectedUpdate(NamedTuple):
    projections: Projections
    region: Region


# `update_slice` with projections for its values. Their inputs stand in the values' place.
PROJECTED_UPDATE = Primitive("projected_update", like_first_input)


class ResidualNorm(NamedTuple):
    linear: Linear
    epsilon: float


# Inputs: those of `linear`, a residual, and perhaps gains. Outputs: the product plus the residual, and its RMS norm.
RESIDUAL_NORM = Primitive("residual_norm", lambda _, x, weights, residual, *gains: [residual] * 2, several_outputs=True)
