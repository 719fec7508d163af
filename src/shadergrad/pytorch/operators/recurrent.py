"""LSTM and GRU, which export keeps whole."""

from collections.abc import Sequence
from typing import Any

import shadergrad as sg
from shadergrad import Tensor, nn
from shadergrad.nn.recurrent import Direction, run_layer
from shadergrad.primitives.recurrence import GRU_CELL, LSTM_CELL, Cell, parts_of
from shadergrad.pytorch.table import argument, operator


def _drops(node: Any) -> bool:
    return bool(argument(node, "train") and argument(node, "dropout") > 0 and argument(node, "num_layers") > 1)


def _has_no_projection(node: Any) -> bool:
    hidden, cell = (state.meta["val"] for state in argument(node, "hx"))
    return bool(hidden.shape[-1] == cell.shape[-1])


def _layers(
    cell: Cell, key: Tensor | None, x: Tensor, start: Tensor, weights: Sequence[Tensor], has_biases: bool, layers: int,
    dropout: float, train: bool, bidirectional: bool, batch_first: bool,
) -> list[Tensor]:  # fmt: skip
    sides, count, lasts = 2 if bidirectional else 1, 4 if has_biases else 2, []
    groups = [weights[first : first + count] for first in range(0, len(weights), count)]
    x = x.swapaxes(0, 1) if batch_first else x
    for layer in range(layers):
        if layer and key is not None:
            x = nn.dropout(x, dropout, key=sg.random.fold_in(key, layer))
        own = slice(layer * sides, (layer + 1) * sides)
        outputs, last = run_layer(cell, x, [Direction(side == 1, *w) for side, w in enumerate(groups[own])], start[own])
        x = sg.concat(outputs, axis=2)
        lasts.append(last)
    return [x.swapaxes(0, 1) if batch_first else x, *parts_of(sg.concat(lasts), cell.state)]


@operator("lstm.input", is_random=_drops, when=_has_no_projection)
def lstm(x: Tensor, state: Sequence[Tensor], *settings: Any, key: Tensor | None = None) -> list[Tensor]:
    return _layers(LSTM_CELL, key, x, sg.concat(state, axis=2), *settings)


@operator("gru.input", is_random=_drops)
def gru(x: Tensor, state: Tensor, *settings: Any, key: Tensor | None = None) -> list[Tensor]:
    return _layers(GRU_CELL, key, x, state, *settings)
