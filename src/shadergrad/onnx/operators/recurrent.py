"""RNN, GRU and LSTM. The usual cells are those of `nn`, and the others are scans."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.nn.recurrent import Direction, run_layer
from shadergrad.onnx.limits import check_iterations
from shadergrad.onnx.operators.activations import ACTIVATIONS
from shadergrad.onnx.registry import operator
from shadergrad.onnx.values import choice
from shadergrad.primitives.elementwise import widened
from shadergrad.primitives.recurrence import GRU_CELL, LSTM_CELL, Cell, parts_of

_GATES: dict[str, Any] = {
    **{name.lower(): function for name, function in ACTIVATIONS.items()},
    "relu": lambda x: sg.nn.relu(x),
    "tanh": lambda x: sg.tanh(x),
    "affine": lambda x, alpha=1.0, beta=0.0: alpha * x + beta,
    "scaledtanh": lambda x, alpha=1.0, beta=1.0: alpha * sg.tanh(beta * x),
}


class _Activation(NamedTuple):
    name: str
    parameters: tuple[float, ...]
    clip: float | None

    def __call__(self, x: Tensor, clips: bool = True) -> Tensor:
        limited = sg.clip(x, -self.clip, self.clip) if clips and self.clip is not None else x
        result: Tensor = _GATES[self.name](limited, *self.parameters)
        return result


class _Cell(NamedTuple):
    """One direction's step."""

    step: Callable[..., list[Tensor]]
    activations: Sequence[_Activation]
    variant: bool


def _rnn_step(cell: _Cell, x: Tensor, state: list[Tensor], r: Tensor, bias: Tensor, _: None) -> list[Tensor]:
    return [cell.activations[0](x + state[0] @ r + bias)]


def _gru_step(cell: _Cell, x: Tensor, state: list[Tensor], r: Tensor, bias: Tensor, _: None) -> list[Tensor]:
    (f, g), (h,), size = cell.activations, state, r.shape[0]
    update, reset = parts_of(f(x[:, : 2 * size] + h @ r[:, : 2 * size] + bias[: 2 * size]), 2)
    r, bias = r[:, 2 * size :], bias[2 * size :]
    candidate = g(x[:, 2 * size :] + (reset * (h @ r + bias) if cell.variant else (reset * h) @ r + bias))
    return [(1 - update) * candidate + update * h]


def _lstm_step(
    cell: _Cell, x: Tensor, state: list[Tensor], r: Tensor, bias: Tensor, peepholes: Tensor | None
) -> list[Tensor]:
    (f, g, squash), (h, c) = cell.activations, state
    admit, show, keep, candidate = parts_of(x + h @ r + bias, 4)
    peeks = None if peepholes is None else parts_of(peepholes, 3)
    admit = f(admit + peeks[0] * c if peeks else admit)
    keep = 1 - admit if cell.variant else f(keep + peeks[2] * c if peeks else keep)
    c = keep * c + admit * g(candidate)
    return [f(show + peeks[1] * c if peeks else show) * squash(c, clips=False), c]


def _scanned(
    cell: _Cell, xs: Tensor, is_live: Tensor | None, start: list[Tensor], is_reversed: bool, *weights: Tensor | None
) -> tuple[list[Tensor], Tensor]:
    """The last state, and the hidden values."""

    def step(state: list[Tensor], now: tuple[Tensor, Tensor | None]) -> tuple[list[Tensor], Tensor]:
        x, live = now
        new = cell.step(cell, x, state, *weights)
        if live is None:
            return new, new[0]
        return [sg.where(live, *pair) for pair in zip(new, state, strict=True)], sg.where(live, new[0], 0)

    return sg.scan(step, start, (xs, is_live), reverse=is_reversed)


def _in_pytorchs_order(cell: Cell, rows: Tensor) -> Tensor:
    gates = rows.reshape(cell.products, -1, *rows.shape[1:])
    return sg.concat([gates[place] for place in ((0, 2, 3, 1) if cell is LSTM_CELL else (1, 0, 2))])


def _activations(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float], clip: float | None
) -> list[_Activation]:
    """The functions that take an alpha or a beta use up those lists in order."""
    remaining, result = {"alpha": iter(alphas), "beta": iter(betas)}, []
    for name in names:
        function = _GATES[choice("an activation", name.lower(), *_GATES)]
        defaults = zip(function.__code__.co_varnames[1:], function.__defaults__ or (), strict=False)
        parameters = tuple(next(remaining.get(key, iter(())), default) for key, default in defaults)
        result.append(_Activation(name.lower(), parameters, clip))
    return result


def _recur(
    step: Callable[..., list[Tensor]],
    gates: int,
    usual: tuple[str, ...],
    inputs: tuple[Tensor, Tensor, Tensor, Tensor | None, Tensor | None, Tensor | None],
    initial: list[Tensor | None],
    variant: int = 0,
    usual_cell: Cell | None = None,
    *,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int = 0,
    layout: int = 0,
) -> tuple[Tensor, ...]:
    given, w, r, bias, lengths, peepholes = inputs
    x = widened(given.transpose(1, 0, 2) if layout else given)
    sides = 2 if choice("direction", direction, "forward", "reverse", "bidirectional") == "bidirectional" else 1
    (length, batch, width), size = x.shape, hidden_size or r.shape[-1]
    if (w.shape, r.shape) != ((sides, gates * size, width), (sides, gates * size, size)) or not size:
        raise ValueError(f"the weights don't fit {sides} direction(s), {width} inputs and {size} hidden units")
    check_iterations(length)
    functions = _activations(activations or usual * sides, activation_alpha, activation_beta, clip)
    if len(functions) < len(usual) * sides:
        raise ValueError(f"needs {len(usual) * sides} activations")
    biases = sg.zeros((sides, 2, gates * size)) if bias is None else widened(bias).reshape(sides, 2, gates * size)
    starts = [
        sg.zeros((sides, batch, size), dtype=x.dtype) if item is None else item.transpose(1, 0, 2) if layout else item
        for item in initial
    ]
    starts = [item.astype(x.dtype).reshape(sides, batch, size) for item in starts]
    reversals = [side == 1 or direction == "reverse" for side in range(sides)]
    if usual_cell and peepholes is None and functions == _activations(usual * sides, (), (), None):
        directions = [
            Direction(
                is_reversed, *(_in_pytorchs_order(usual_cell, rows) for rows in (w[side], r[side], *biases[side]))
            )
            for side, is_reversed in enumerate(reversals)
        ]
        outputs, last = run_layer(usual_cell, x, directions, sg.concat(starts, axis=2), lengths)
        finals = parts_of(last, len(starts))
    else:
        is_live = None if lengths is None else sg.arange(length)[:, None, None] < lengths.reshape(batch, 1)
        if is_live is not None:
            x = sg.where(is_live, x, 0)  # a NaN in the padding would reach the gradients
        runs = []
        for side, is_reversed in enumerate(reversals):
            cell = _Cell(step, functions[side * len(usual) : (side + 1) * len(usual)], bool(variant))
            xs = x @ widened(w[side]).T + biases[side, 0]
            weights = widened(r[side]).T, biases[side, 1], None if peepholes is None else widened(peepholes[side])
            runs.append(_scanned(cell, xs, is_live, [item[side] for item in starts], is_reversed, *weights))
        outputs = [hidden for _, hidden in runs]
        finals = [sg.stack(both) for both in zip(*(state for state, _ in runs), strict=True)]
    y = sg.stack(outputs, axis=1)
    states = (state.transpose(1, 0, 2) if layout else state for state in finals)
    return tuple(item.astype(given.dtype) for item in (y.transpose(2, 0, 1, 3) if layout else y, *states))


@operator("RNN")
def rnn(
    x: Tensor, w: Tensor, r: Tensor, bias: Any = None, lengths: Any = None, h: Any = None, **attributes: Any
) -> tuple[Tensor, ...]:
    return _recur(_rnn_step, 1, ("tanh",), (x, w, r, bias, lengths, None), [h], **attributes)


@operator("GRU")
def gru(
    x: Tensor, w: Tensor, r: Tensor, bias: Any = None, lengths: Any = None, h: Any = None, **attributes: Any
) -> tuple[Tensor, ...]:
    variant = attributes.pop("linear_before_reset", 0)
    cell = GRU_CELL if variant else None
    return _recur(_gru_step, 3, ("sigmoid", "tanh"), (x, w, r, bias, lengths, None), [h], variant, cell, **attributes)


@operator("LSTM")
def lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Any = None,
    lengths: Any = None,
    h: Any = None,
    c: Any = None,
    peepholes: Any = None,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    variant, usual = attributes.pop("input_forget", 0), ("sigmoid", "tanh", "tanh")
    cell = None if variant else LSTM_CELL
    return _recur(_lstm_step, 4, usual, (x, w, r, bias, lengths, peepholes), [h, c], variant, cell, **attributes)
