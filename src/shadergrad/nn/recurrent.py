"""LSTM and GRU layers."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from shadergrad import random
from shadergrad.core.dtypes import HostArray, int32, is_integer, promote
from shadergrad.core.engine import apply
from shadergrad.core.graph.tensor import Tensor
from shadergrad.nn.arguments import as_floats, as_integer, as_number
from shadergrad.nn.dense import dropout, linear
from shadergrad.nn.module import Module
from shadergrad.ops.creation import arange, zeros
from shadergrad.ops.elementwise import clip, where
from shadergrad.ops.gathering import require_on_host, take_along_axis
from shadergrad.ops.manipulation import broadcast_to, concat, stack
from shadergrad.ops.transfer import as_tensor
from shadergrad.primitives.elementwise import widened
from shadergrad.primitives.recurrence import GRU_CELL, LSTM_CELL, RECURRENCE, Cell, parts_of


class Direction(NamedTuple):
    """One direction of one layer, with PyTorch's order of gates."""

    is_reversed: bool
    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor | None = None
    bias_hh: Tensor | None = None


def _step_inputs(cell: Cell, x: Tensor, direction: Direction) -> Tensor:
    _, weight, hidden_weight, bias, hidden_bias = direction
    if cell is LSTM_CELL:
        return linear(x, widened(weight), None if bias is None else widened(bias) + hidden_bias)
    gates = 2 * hidden_weight.shape[1]
    if bias is None or hidden_bias is None:
        bias = hidden_bias = zeros(weight.shape[0], dtype=x.dtype, device=x.device)
    projected = linear(x, widened(weight), bias)
    scaled_bias = broadcast_to(widened(hidden_bias[gates:]), (*x.shape[:2], gates // 2))
    return concat([projected[..., :gates] + hidden_bias[:gates], scaled_bias, projected[..., gates:]], axis=2)


def run_layer(
    cell: Cell, x: Tensor, directions: Sequence[Direction], start: Tensor, lengths: Tensor | None = None
) -> tuple[list[Tensor], Tensor]:
    """Each direction's hidden values, (steps, B, H), and the last states, of `start`'s shape (directions, B, parts).

    `x` is (steps, B, features). Past its length a sequence gives zeros, and may hold anything.
    """
    x, steps, size = widened(x), x.shape[0], directions[0].weight_hh.shape[1]
    if not steps or not x.shape[1]:
        return [zeros((*x.shape[:2], size), dtype=x.dtype, device=x.device) for _ in directions], start
    if lengths is not None:
        # Each sequence is reversed within its length, so the idle steps come last and change nothing that is kept.
        lengths = clip(lengths.astype(int32), 0, steps).reshape(1, -1, 1)
        times = arange(steps, dtype=int32, device=x.device)[:, None, None]
        is_live = times < lengths
        x, backwards = where(is_live, x, 0), where(is_live, lengths - 1 - times, times)

    def ordered(rows: Tensor, direction: Direction) -> Tensor:
        if not direction.is_reversed:
            return rows
        return rows[::-1] if lengths is None else take_along_axis(rows, backwards, axis=0)

    inputs = stack([_step_inputs(cell, ordered(x, direction), direction) for direction in directions])
    weights = stack([direction.weight_hh.T for direction in directions]).astype(inputs.dtype)
    states = apply(RECURRENCE, cell, inputs, weights, start.astype(inputs.dtype))
    outputs = [ordered(states[side, ..., :size], direction) for side, direction in enumerate(directions)]
    if lengths is None:
        return outputs, states[:, -1]
    last = take_along_axis(states, clip(lengths[None] - 1, 0, None), axis=1)[:, 0]
    return [where(is_live, y, 0) for y in outputs], where(lengths > 0, last, start)


def _check_lengths(lengths: HostArray, name: str, steps: int) -> None:
    if (wrong := lengths[(lengths < 0) | (lengths > steps)]).size:
        raise ValueError(f"{name}: a length of {wrong[0]} is out of range for {steps} steps")


class _Recurrent(Module):
    _cell: ClassVar[Cell]

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        *,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        key: Tensor,
    ) -> None:
        name = type(self).__name__
        sizes = {"input_size": input_size, "hidden_size": hidden_size, "num_layers": num_layers}
        self.input_size, self.hidden_size, self.num_layers = (as_integer(name, *item) for item in sizes.items())
        if min(input_size, hidden_size, num_layers) < 1:
            raise ValueError(f"{name}: sizes must be positive, not {sizes}")
        self.bias, self.batch_first, self.bidirectional = bool(bias), bool(batch_first), bool(bidirectional)
        self.dropout = as_number(name, "dropout", dropout, 0, 1)
        rows, bound = self._cell.products * hidden_size, 1 / math.sqrt(hidden_size)
        shapes: dict[str, tuple[int, ...]] = {}
        for layer in range(num_layers):
            features = len(self._suffixes(layer)) * hidden_size if layer else input_size
            own = (rows, features), (rows, hidden_size), (rows,), (rows,)
            for suffix in self._suffixes(layer):
                shapes |= {kind + suffix: shape for kind, shape in zip(self._kinds(), own, strict=False)}
        for number, (path, shape) in enumerate(shapes.items()):
            setattr(self, path, random.uniform(random.fold_in(key, number), shape, minval=-bound, maxval=bound))

    def _kinds(self) -> tuple[str, ...]:
        return Direction._fields[1 : 5 if self.bias else 3]

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"] if self.bidirectional else [f"_l{layer}"]

    def _directions(self, layer: int) -> list[Direction]:
        return [
            Direction(side == 1, *(getattr(self, kind + suffix) for kind in self._kinds()))
            for side, suffix in enumerate(self._suffixes(layer))
        ]

    def _starts(self, given: Sequence[Any] | None, x: Tensor, is_batched: bool) -> Tensor:
        count, batch, size = self.num_layers * len(self._suffixes(0)), x.shape[1], self.hidden_size
        if given is None:
            return zeros((count, batch, self._cell.state * size), dtype=x.dtype, device=x.device)
        shape = (count, batch, size) if is_batched else (count, size)
        parts = [as_floats(type(self).__name__, part, x) for part in given]
        if [part.shape for part in parts] != [shape] * self._cell.state:
            shapes = " and ".join(str(part.shape) for part in parts)
            raise ValueError(f"{type(self).__name__}: needs {self._cell.state} state(s) of shape {shape}, not {shapes}")
        return concat([part.reshape(count, batch, size) for part in parts], axis=2)

    def _run(
        self, x: Any, state: Sequence[Any] | None, lengths: Any, training: bool, key: Tensor | None
    ) -> list[Tensor]:
        """The last layer's hidden values, and each part of the last states."""
        name, weight = type(self).__name__, self._directions(0)[0].weight_ih
        x = as_floats(name, x, weight)
        if x.ndim not in (2, 3) or x.shape[-1] != self.input_size:
            raise ValueError(f"{name}: needs 2 or 3 axes and {self.input_size} features, not shape {x.shape}")
        is_batched, dtype = x.ndim == 3, promote(x.dtype, weight.dtype)
        x = x[:, None] if not is_batched else x.transpose(1, 0, 2) if self.batch_first else x
        if lengths is not None:
            lengths = as_tensor(lengths, x)
            if not is_integer(lengths.dtype) or lengths.size != x.shape[1]:
                raise ValueError(f"{name}: lengths must be {x.shape[1]} integers, not {lengths._value.spec}")
            require_on_host(_check_lengths, (name, x.shape[0]), lengths)
        starts, sides, lasts = self._starts(state, x, is_batched), len(self._suffixes(0)), []
        for layer in range(self.num_layers):
            if layer:
                x = dropout(x, self.dropout, training, key=None if key is None else random.fold_in(key, layer))
            start = starts[layer * sides : (layer + 1) * sides]
            outputs, last = run_layer(self._cell, x, self._directions(layer), start, lengths)
            x = concat(outputs, axis=2)
            lasts.append(last)
        y = x.transpose(1, 0, 2) if is_batched and self.batch_first else x
        results = [y, *parts_of(concat(lasts), self._cell.state)]
        return [(result if is_batched else result[:, 0]).astype(dtype) for result in results]


class LSTM(_Recurrent):
    """A call gives `output, (h, c)`. `lengths`, one for each sequence, stands for PyTorch's packed sequences."""

    _cell = LSTM_CELL

    def __call__(
        self,
        x: Any,
        hx: tuple[Any, Any] | None = None,
        *,
        lengths: Any = None,
        training: bool = False,
        key: Tensor | None = None,
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        if not isinstance(hx, tuple | list | None):
            raise TypeError(f"LSTM: the state must be a pair (h, c), not a {type(hx).__name__}")
        y, h, c = self._run(x, hx, lengths, training, key)
        return y, (h, c)


class GRU(_Recurrent):
    """A call gives `output, h`. `lengths`, one for each sequence, stands for PyTorch's packed sequences."""

    _cell = GRU_CELL

    def __call__(
        self, x: Any, hx: Any = None, *, lengths: Any = None, training: bool = False, key: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        y, h = self._run(x, None if hx is None else [hx], lengths, training, key)
        return y, h
