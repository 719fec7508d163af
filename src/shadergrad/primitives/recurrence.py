"""The steps of an LSTM or a GRU, and those of their gradients, which are recurrences of the same form.

Every row is made of *parts* of the hidden size. A step multiplies the first parts of the state by the weights, and
gives the new state from that product, the step's input and the old state, element by element.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from shadergrad.core.engine import apply
from shadergrad.core.graph.primitive import Application, Primitive
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.options import autocasting
from shadergrad.core.spec import Spec, spec_of
from shadergrad.primitives.rules import first_axis

Parts = Sequence[Any]  # tensors, or host arrays


class Curves(NamedTuple):
    sigmoid: Callable[[Any], Any]
    tanh: Callable[[Any], Any]


class Cell(NamedTuple):
    """With the number of parts in each row."""

    name: str
    step: Callable[[Curves, Parts, Parts, Parts], Parts]  # from the input, the product and the state
    inputs: int
    state: int
    factors: int  # of the state, that meet the weights
    products: int


def parts_of(rows: Any, count: int) -> Parts:
    size = rows.shape[-1] // count
    return [rows[..., index * size : (index + 1) * size] for index in range(count)]


def _lstm_gates(curves: Curves, x: Parts, product: Parts) -> Parts:
    return [(curves.tanh if index == 2 else curves.sigmoid)(x[index] + product[index]) for index in range(4)]


def _lstm(curves: Curves, x: Parts, product: Parts, state: Parts) -> Parts:
    admit, keep, candidate, show = _lstm_gates(curves, x, product)
    c = keep * state[1] + admit * candidate
    return [show * curves.tanh(c), c]


def _gru_gates(curves: Curves, x: Parts, product: Parts) -> Parts:
    """The input's third part is the bias of the product's, which the reset gate scales too."""
    reset, keep = (curves.sigmoid(x[index] + product[index]) for index in range(2))
    return [reset, keep, curves.tanh(x[3] + reset * (product[2] + x[2]))]


def _gru(curves: Curves, x: Parts, product: Parts, state: Parts) -> Parts:
    _, keep, candidate = _gru_gates(curves, x, product)
    return [(1 - keep) * candidate + keep * state[0]]


def _lstm_slopes(curves: Curves, x: Parts, product: Parts, before: Parts, after: Parts) -> Parts:
    admit, keep, candidate, show = _lstm_gates(curves, x, product)
    squashed = curves.tanh(after[1])
    of_c = [candidate * admit * (1 - admit), before[1] * keep * (1 - keep), admit * (1 - candidate * candidate)]
    return [*of_c, squashed * show * (1 - show), keep, show * (1 - squashed * squashed)]


def _lstm_backward(curves: Curves, x: Parts, product: Parts, state: Parts) -> Parts:
    h = x[6] + product[0]
    c = x[7] + state[4] + h * x[5]
    return [c * x[0], c * x[1], c * x[2], h * x[3], c * x[4]]


def _gru_slopes(curves: Curves, x: Parts, product: Parts, before: Parts, after: Parts) -> Parts:
    reset, keep, candidate = _gru_gates(curves, x, product)
    of_candidate = (1 - keep) * (1 - candidate * candidate)
    of_reset = of_candidate * (product[2] + x[2]) * reset * (1 - reset)
    return [of_reset, (before[0] - candidate) * keep * (1 - keep), of_candidate * reset, of_candidate, keep]


def _gru_backward(curves: Curves, x: Parts, product: Parts, state: Parts) -> Parts:
    h = x[5] + product[0] + state[4]
    return [h * slope for slope in x[:5]]


LSTM_CELL = Cell("lstm", _lstm, inputs=4, state=2, factors=1, products=4)
GRU_CELL = Cell("gru", _gru, inputs=4, state=1, factors=1, products=3)

# A backward step's input is the forward step's slopes, and then the gradient of its state. Its own state is the
# gradient of that step's input, and then what reaches the last part of the state before without meeting the weights.
_BACKWARD = {
    "lstm": (_lstm_slopes, Cell("lstm_backward", _lstm_backward, inputs=8, state=5, factors=4, products=1)),
    "gru": (_gru_slopes, Cell("gru_backward", _gru_backward, inputs=6, state=5, factors=3, products=1)),
}


def next_state(cell: Cell, curves: Curves, x: Any, weights: Any, state: Any) -> Parts:
    product = parts_of(state[..., : weights.shape[1]] @ weights, cell.products)
    return cell.step(curves, parts_of(x, cell.inputs), product, parts_of(state, cell.state))


def _rule(cell: Cell, x: Spec, weights: Spec, start: Spec) -> Spec:
    return spec_of((*x.shape[:3], start.shape[2]), x.dtype)


def _decompose(cell: Cell, x: Tensor, weights: Tensor, start: Tensor) -> Tensor:
    def step(state: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        state = xp.concat(next_state(cell, Curves(xp.nn.sigmoid, xp.tanh), x, weights, state), axis=-1)
        return state, state

    with autocasting(None):
        states: Tensor = xp.scan(step, start, x.transpose(1, 0, 2, 3))[1]
    return states.transpose(1, 0, 2, 3)


def _gradients(g: Tensor, use: Application, wanted: Sequence[bool]) -> list[Tensor | None]:
    """The gates of all steps are computed again at once, so that only a linear recurrence is left."""
    cell, (x, weights, start), after = use.attrs, use.inputs, use.output
    (slopes_of, backward), (sides, steps, batch, _), (_, size, products) = _BACKWARD[cell.name], x.shape, weights.shape
    before = xp.concat([start[:, None], after[:, :-1]], axis=1)
    hidden = before[..., :size].reshape(sides, steps * batch, size)
    product = parts_of((hidden @ weights).reshape(sides, steps, batch, products), cell.products)
    states = (parts_of(rows, cell.state) for rows in (before, after))
    slopes = slopes_of(Curves(xp.nn.sigmoid, xp.tanh), parts_of(x, cell.inputs), product, *states)
    nothing = xp.zeros((sides, batch, backward.state * size), dtype=x.dtype, device=x.device)
    found = apply(BACKWARD_RECURRENCE, backward, xp.concat([*slopes, g], axis=3)[:, ::-1], weights.mT, nothing)[:, ::-1]
    gradients: list[Tensor | None] = [found[..., : x.shape[3]], None, None]
    if wanted[1]:
        gradients[1] = hidden.mT @ found[..., :products].reshape(sides, steps * batch, products)
    if wanted[2]:
        multiplied, direct = found[:, 0, :, :products] @ weights.mT, found[:, 0, :, -size:]
        gradients[2] = multiplied + direct if cell.state == 1 else xp.concat([multiplied, direct], axis=2)
    return gradients


# The input is (S, steps, B, parts), the weights are (S, factors, products) and the first state is (S, B, parts), for S
# independent sides such as two directions. The result is the state after each step.
RECURRENCE = Primitive("recurrence", _rule, decompose=_decompose, batch=first_axis, gradients=_gradients)
BACKWARD_RECURRENCE = Primitive("backward_recurrence", _rule, decompose=_decompose, batch=first_axis)
