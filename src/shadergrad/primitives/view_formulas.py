"""Formulas that read their inputs through views. Only `fuse` makes these, and only for shader backends."""

from typing import NamedTuple

from shadergrad.core.graph.primitive import Primitive
from shadergrad.core.spec import Shape, Spec
from shadergrad.primitives.elementwise import Formula


class Step(NamedTuple):
    """An int that follows from the coordinates of a position. `args` index earlier steps, and `numbers` are sizes.

    | `op`     | Its value, for args a, b, ... and numbers m, n, ...                                      |
    | axis     | The coordinate along one axis. These are the first steps, in order.                      |
    | sum      | m + n * a + ..., in 32 bits that wrap                                                    |
    | quotient | a // m                                                                                   |
    | wrap     | a % m, for an a below 2 * m                                                              |
    | outside  | Negative if a is not from 0 to m, or if there is a b and it is negative                  |
    | pick     | Element a of `source`, as a position among m and at most n. With a negative b, anything. |
    """

    op: str
    args: tuple[int, ...] = ()
    numbers: tuple[int, ...] = ()
    source: int | None = None  # one of the inputs


class Read(NamedTuple):
    """An input's element `at` a step. Where the step `outside` is negative, that may not exist, and isn't used.

    Without a `source` it is a bool: whether `outside` is not negative.
    """

    source: int | None
    at: int | None
    outside: int | None


class ViewFormula(NamedTuple):
    """A value for each position in `formula.shape`.

    The formula's inputs are the `reads`. It has one more op, "choose", which is a `where` that only copies.
    """

    formula: Formula
    steps: tuple[Step, ...]
    reads: tuple[Read, ...]

    @property
    def shape(self) -> Shape:
        return self.formula.shape

    @property
    def name(self) -> str:
        ops = (term.op for term in self.formula.terms if term.op not in ("input", "constant", "choose"))
        return "+".join(["view", *dict.fromkeys(ops)])

    def axes_of_steps(self) -> list[frozenset[int]]:
        """The axes that each step depends on."""
        axes: list[frozenset[int]] = []
        for place, step in enumerate(self.steps):
            axes.append(frozenset([place] if step.op == "axis" else ()).union(*(axes[arg] for arg in step.args)))
        return axes


class Viewed(NamedTuple):
    """The formula's values, or with `combine` their reduction over `axes`, reshaped to `output`."""

    view: ViewFormula
    output: Spec
    combine: str | None = None  # a name from `Reduce` or `ArgReduce`
    axes: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        return self.view.name if self.combine is None else f"{self.view.name}+reduce_{self.combine}"


def _rule(viewed: Viewed, *inputs: Spec) -> Spec:
    return viewed.output


VIEW_MAP = Primitive("view_map", _rule)
VIEW_REDUCE = Primitive("view_reduce", _rule)
VIEW_ARG_REDUCE = Primitive("view_arg_reduce", _rule)

# fmt: off
_CHEAP = frozenset({
    "add", "subtract", "multiply", "negative", "abs", "cast", "where", "choose", "relu", "maximum", "minimum", "equal",
    "not_equal", "less", "less_equal", "greater", "greater_equal", "logical_and", "logical_or", "logical_not",
    "bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_invert",
})
# fmt: on


def cost_of(op: str) -> int:
    """Roughly, in additions."""
    return 0 if op in ("input", "constant") else 1 if op in _CHEAP else 4
