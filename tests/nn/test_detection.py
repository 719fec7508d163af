import numpy as np
import pytest

import shadergrad as sg
from tests.support import counting

nms = sg.nn.non_max_suppression


def greedy(boxes, scores, threshold, least=-np.inf):
    def area(x1, y1, x2, y2):
        return max(x2 - x1, 0) * max(y2 - y1, 0)

    def overlaps(a, b):
        shared = area(*map(max, a[:2], b[:2]), *map(min, a[2:], b[2:]))
        return shared > threshold * (area(*a) + area(*b) - shared)

    kept, boxes = [], boxes.tolist()
    for index in np.argsort(-scores, kind="stable").tolist():
        if scores[index] > least and not any(overlaps(boxes[index], boxes[other]) for other in kept):
            kept.append(index)
    return kept


def detections(count, seed=0):
    """Whole-numbered corners and few different scores, so that ties of both kinds are common."""
    rng = np.random.default_rng(seed)
    corners = rng.integers(0, 24, (count, 2))
    boxes = np.hstack([corners, corners + rng.integers(0, 12, (count, 2))])
    return boxes.astype(np.float32), rng.integers(0, 50, count).astype(np.float32)


@pytest.mark.costly
@pytest.mark.gpu
@pytest.mark.parametrize("count", [0, 1, 33, 128, 400])
def test_matches_the_greedy_algorithm(backend, count):
    boxes, scores = detections(count)
    for threshold in (0.0, 0.25, 0.5, 1.0):
        kept = nms(boxes, scores, threshold)
        assert kept.dtype == sg.int32
        assert kept.tolist() == greedy(boxes, scores, threshold)
    assert nms(boxes[:, [2, 1, 0, 3]], scores, 0.25, score_threshold=20).tolist() == greedy(boxes, scores, 0.25, 20)


def test_a_removed_box_removes_no_others(backend):
    starts = np.arange(300, dtype=np.float32)[:, None]
    chain = starts * np.float32([1, 0, 1, 0]) + np.float32([0, 0, 2, 1])
    assert nms(chain, -starts[:, 0], 0.25).tolist() == list(range(0, 300, 2))


def test_a_fixed_size_batch_is_replayed_without_a_read_back(backend):
    boxes, scores = detections(150)[0], np.stack([detections(150, seed)[1] for seed in (1, 2, 3)])
    replayed = sg.jit(lambda boxes, scores, threshold: nms(boxes, scores, threshold, size=160))
    for threshold in (0.25, 0.5):
        with counting() as change:
            rows = replayed(boxes, scores, threshold)
        assert change.downloads == 0
        for row, row_scores in zip(rows.tolist(), scores, strict=True):
            assert row == (greedy(boxes, row_scores, threshold) + [-1] * 160)[:160]
    assert nms(boxes, scores[0], 0.5, size=3).tolist() == greedy(boxes, scores[0], 0.5)[:3]


@pytest.mark.gpu
def test_nan(backend):
    boxes = np.float32([[0, 0, 1, 1], [0, 0, np.nan, 1], [0, 0, 1, 1], [0, 0, 1, 1]])
    assert nms(boxes, np.float32([np.nan, 3, 2, 1]), 0.5).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("boxes", "scores", "settings"),
    [
        ((3, 5), (3,), {}),
        ((3, 4), (2,), {}),
        ((3, 4), (2, 3), {}),
        ((3, 4), (3,), {"size": -1}),
        ((3, 4), (3,), {"iou_threshold": 1.5}),
    ],
)
def test_bad_arguments(on_cpu, boxes, scores, settings):
    with pytest.raises(ValueError, match=r"^non_max_suppression: "):
        nms(sg.zeros(boxes), sg.zeros(scores), **{"iou_threshold": 0.5, **settings})
