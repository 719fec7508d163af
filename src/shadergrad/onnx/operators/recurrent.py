"""RNN, GRU and LSTM. A short sequence is unrolled into the trace, and a long one replays a stretch of steps."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.onnx.limits import check_iterations
from shadergrad.onnx.operators.activations import ACTIVATIONS
from shadergrad.onnx.registry import operator
from shadergrad.onnx.values import choice, leave_trace
from shadergrad.primitives.elementwise import widened

_UNROLLED_STEPS = 128
_STRETCH = 16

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


class _Cell:
    """One direction's step. As an argument of `jit` it selects a trace, so equal ones must compare equal."""

    def __init__(self, step: Callable[..., list[Tensor]], activations: Sequence[_Activation], variant: bool) -> None:
        self.step, self.activations, self.variant = step, tuple(activations), variant

    def __hash__(self) -> int:
        return hash((self.step, self.activations, self.variant))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Cell) and vars(self) == vars(other)


def _gates(x: Tensor, count: int) -> list[Tensor]:
    size = x.shape[-1] // count
    return [x[..., index * size : (index + 1) * size] for index in range(count)]


def _rnn_step(cell: _Cell, x: Tensor, state: list[Tensor], r: Tensor, bias: Tensor, _: None) -> list[Tensor]:
    return [cell.activations[0](x + state[0] @ r + bias)]


def _gru_step(cell: _Cell, x: Tensor, state: list[Tensor], r: Tensor, bias: Tensor, _: None) -> list[Tensor]:
    (f, g), (h,), size = cell.activations, state, r.shape[0]
    update, reset = _gates(f(x[:, : 2 * size] + h @ r[:, : 2 * size] + bias[: 2 * size]), 2)
    r, bias = r[:, 2 * size :], bias[2 * size :]
    candidate = g(x[:, 2 * size :] + (reset * (h @ r + bias) if cell.variant else (reset * h) @ r + bias))
    return [(1 - update) * candidate + update * h]


def _lstm_step(
    cell: _Cell, x: Tensor, state: list[Tensor], r: Tensor, bias: Tensor, peepholes: Tensor | None
) -> list[Tensor]:
    (f, g, squash), (h, c) = cell.activations, state
    admit, show, keep, candidate = _gates(x + h @ r + bias, 4)
    peeks = None if peepholes is None else _gates(peepholes, 3)
    admit = f(admit + peeks[0] * c if peeks else admit)
    keep = 1 - admit if cell.variant else f(keep + peeks[2] * c if peeks else keep)
    c = keep * c + admit * g(candidate)
    return [f(show + peeks[1] * c if peeks else show) * squash(c, clips=False), c]


@sg.jit
def _stretch(
    cell: _Cell, xs: Tensor, is_live: Tensor | None, state: list[Tensor], *weights: Tensor | None
) -> tuple[Tensor, list[Tensor]]:
    outputs = []
    for time, x in enumerate(xs):
        new = cell.step(cell, x, state, *weights)
        outputs.append(new[0] if is_live is None else sg.where(is_live[time], new[0], 0))
        state = new if is_live is None else [sg.where(is_live[time], *pair) for pair in zip(new, state, strict=True)]
    return sg.stack(outputs), state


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
    if length > _UNROLLED_STEPS:
        leave_trace(f"more than {_UNROLLED_STEPS} time steps are not unrolled")
    functions = _activations(activations or usual * sides, activation_alpha, activation_beta, clip)
    if len(functions) < len(usual) * sides:
        raise ValueError(f"needs {len(usual) * sides} activations")
    biases = sg.zeros((sides, 2, gates * size)) if bias is None else widened(bias).reshape(sides, 2, gates * size)
    starts = [
        sg.zeros((sides, batch, size), dtype=x.dtype) if item is None else item.transpose(1, 0, 2) if layout else item
        for item in initial
    ]
    is_live = None if lengths is None else sg.arange(length)[:, None, None] < lengths.reshape(batch, 1)
    if is_live is not None:
        x = sg.where(is_live, x, 0)  # a NaN in the padding would reach the gradients
    outputs, finals = [], []
    for side in range(sides):
        order = slice(None, None, -1 if side or direction == "reverse" else 1)
        cell = _Cell(step, functions[side * len(usual) : (side + 1) * len(usual)], bool(variant))
        xs, live = (x @ widened(w[side]).T + biases[side, 0])[order], None if is_live is None else is_live[order]
        weights = widened(r[side]).T, biases[side, 1], None if peepholes is None else widened(peepholes[side])
        state, parts = [widened(item[side]).reshape(batch, size) for item in starts], []
        for start in range(0, length, _STRETCH):
            times = slice(start, start + _STRETCH)
            part, state = _stretch(cell, xs[times], None if live is None else live[times], state, *weights)
            parts.append(part)
        outputs.append(sg.concat(parts)[order] if parts else sg.zeros((0, batch, size)))
        finals.append(state)
    y = sg.stack(outputs, axis=1)
    states = (sg.stack(both, axis=1 if layout else 0) for both in zip(*finals, strict=True))
    return tuple(item.astype(given.dtype) for item in (y.transpose(2, 0, 1, 3) if layout else y, *states))


@operator("RNN", splits=True)
def rnn(
    x: Tensor, w: Tensor, r: Tensor, bias: Any = None, lengths: Any = None, h: Any = None, **attributes: Any
) -> tuple[Tensor, ...]:
    return _recur(_rnn_step, 1, ("tanh",), (x, w, r, bias, lengths, None), [h], **attributes)


@operator("GRU", splits=True)
def gru(
    x: Tensor, w: Tensor, r: Tensor, bias: Any = None, lengths: Any = None, h: Any = None, **attributes: Any
) -> tuple[Tensor, ...]:
    variant = attributes.pop("linear_before_reset", 0)
    return _recur(_gru_step, 3, ("sigmoid", "tanh"), (x, w, r, bias, lengths, None), [h], variant, **attributes)


@operator("LSTM", splits=True)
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
    return _recur(_lstm_step, 4, usual, (x, w, r, bias, lengths, peepholes), [h, c], variant, **attributes)
