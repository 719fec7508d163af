"""Post-processing for detectors."""

import math
from typing import Any

from shadergrad.core.engine import apply
from shadergrad.core.graph.tensor import Tensor
from shadergrad.core.namespace import xp
from shadergrad.core.spec import broadcast
from shadergrad.nn.arguments import as_floats, as_integer, as_number
from shadergrad.ops.transfer import as_tensors
from shadergrad.primitives.elementwise import widened
from shadergrad.primitives.suppression import SUPPRESS

_OPERATION = "non_max_suppression"


def _threshold(name: str, value: Any, like: Tensor, *limits: float) -> Tensor:
    if not isinstance(value, Tensor):
        value = as_number(_OPERATION, name, value, *limits)
    elif value.size != 1:
        raise ValueError(f"{_OPERATION}: {name} must be one number, not shape {value.shape}")
    return xp.asarray(value, dtype=like.dtype, device=like.device).reshape(())


def _survivors_first(boxes: Tensor, scores: Tensor, iou_threshold: Any, score_threshold: Any) -> Tensor:
    """For (B, N, 4) boxes and (B, N) scores: the indices of the survivors, best first, and then -1."""
    overlap = _threshold("iou_threshold", iou_threshold, boxes, 0, 1)
    least = None if score_threshold is None else _threshold("score_threshold", score_threshold, scores)
    order = xp.argsort(scores, axis=1, descending=True, stable=True)
    scores = xp.take_along_axis(scores, order, axis=1)
    boxes = xp.take_along_axis(boxes, xp.broadcast_to(order[..., None], boxes.shape), axis=1)
    stays = apply(SUPPRESS, None, ~xp.isnan(scores) if least is None else scores > least, boxes, overlap)
    places = xp.argsort((~stays).astype(int), axis=1, stable=True)
    return xp.take_along_axis(xp.where(stays, order, -1), places, axis=1)


def non_max_suppression(
    boxes: Any, scores: Any, iou_threshold: Any, *, score_threshold: Any = None, size: int | None = None
) -> Tensor:
    """The indices of the boxes that no better surviving box overlaps by more than `iou_threshold`, best first.

    `boxes` is (N, 4), each two opposite corners, and `scores` is (N,). Only scores above `score_threshold` take part.
    The result's length has to be read back from the device. With `size` it is cut or filled with -1 to that
    length, which works under `jit` and allows leading batch axes that broadcast.

    >>> boxes = [[0.0, 0.0, 10.0, 10.0], [1.0, 1.0, 10.0, 10.0], [20.0, 20.0, 30.0, 30.0]]
    >>> sg.nn.non_max_suppression(boxes, [0.8, 0.9, 0.5], 0.5).tolist()
    [1, 2]
    """
    boxes, scores = (widened(as_floats(_OPERATION, x)) for x in as_tensors(boxes, scores))
    if not scores.ndim or boxes.shape[-2:] != (scores.shape[-1], 4):
        raise ValueError(f"{_OPERATION}: expected (N, 4) boxes and (N,) scores, got {boxes.shape} and {scores.shape}")
    batch, count = broadcast(_OPERATION, boxes.shape[:-2], scores.shape[:-1]), scores.shape[-1]
    if batch if size is None else as_integer(_OPERATION, "size", size) < 0:
        raise ValueError(f"{_OPERATION}: size can't be negative, and a batch needs one; got {size} for {scores.shape}")
    boxes = xp.broadcast_to(boxes, (*batch, count, 4)).reshape(math.prod(batch), count, 4)
    scores = xp.broadcast_to(scores, (*batch, count)).reshape(math.prod(batch), count)
    indices = _survivors_first(boxes, scores, iou_threshold, score_threshold).reshape(*batch, count)
    if size is None:
        return indices[: int((indices >= 0).sum())]
    return xp.pad(indices[..., :size], [(0, 0)] * len(batch) + [(0, max(size - count, 0))], constant_values=-1)
