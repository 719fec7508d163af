"""NonMaxSuppression."""

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.onnx.limits import check_size
from shadergrad.onnx.registry import operator
from shadergrad.onnx.values import Value, leave_trace, number, read


@sg.jit
def _survivors(boxes: Tensor, scores: Tensor, overlap: Value, least: Value, size: int, is_centred: bool) -> Tensor:
    if is_centred:
        boxes = sg.concat([boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2], axis=-1)
    return sg.nn.non_max_suppression(boxes[:, None], scores, overlap, score_threshold=least, size=size)


@operator("NonMaxSuppression", peeks="most", splits=True)
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most: Value = None,
    overlap: Tensor | None = None,
    least: Tensor | None = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    if scores.ndim != 3 or boxes.shape != (scores.shape[0], scores.shape[2], 4):
        raise ValueError("needs boxes of shape (batch, count, 4) and scores of shape (batch, classes, count)")
    check_size((*scores.shape, 4), scores.dtype.itemsize)
    most, overlap, least = (x if x is not None and x.size else None for x in (most, overlap, least))
    size = 0 if most is None else min(number(read(most)), scores.shape[2])
    if size < 1 or not scores.size:
        return sg.zeros((0, 3), dtype=sg.int64)
    leave_trace("the number of boxes that stay depends on data")
    kept = _survivors(boxes, scores, 0 if overlap is None else overlap, least, size, bool(center_point_box))
    images, classes, places = sg.nonzero(kept >= 0)
    return sg.stack([images, classes, kept[images, classes, places]], axis=1).astype(sg.int64)
