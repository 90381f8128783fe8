"""NonMaxSuppression on crowds of boxes, against the operator's definition written out in NumPy."""

import numpy as np
import pytest
from onnx_support import Package

from support import node


def greedy(boxes, scores, most, overlap, least):
    rows = []
    for image, kind in np.ndindex(scores.shape[:2]):
        corners = boxes[image].reshape(-1, 2, 2)
        low, high = corners.min(1), corners.max(1)
        areas, kept = (high - low).prod(1), []
        for i in np.argsort(-scores[image, kind], kind="stable"):
            shared = np.maximum(np.minimum(high[kept], high[i]) - np.maximum(low[kept], low[i]), 0).prod(1)
            with np.errstate(invalid="ignore"):
                is_hidden = (shared / (areas[kept] + areas[i] - shared) > overlap).any()
            if len(kept) < most and scores[image, kind, i] > least and not is_hidden:
                kept.append(i)
        rows += [(image, kind, i) for i in kept]
    return np.int64(rows).reshape(-1, 3)


def crowd(seed, images, classes, count, field):
    """Corners either way round, boxes with no area, and scores with ties, both zeros and NaN."""
    rng = np.random.default_rng(seed)
    start = rng.integers(0, field, (images, count, 2))
    boxes = np.concatenate([start, start + rng.integers(-8, 9, start.shape)], 2)
    scores = np.round(rng.normal(size=(images, classes, count)), 1)
    return np.float32(boxes), np.float32(np.where(rng.random(scores.shape) < 0.02, np.nan, scores))


@pytest.mark.parametrize("flags", [(), ("--precision", "f64")])
def test_any_count_of_boxes(tmp_path, flags):
    real = np.float64 if flags else np.float32
    inputs = {
        "boxes": ["b", "n", 4],
        "scores": ["b", "c", "n"],
        "most": (np.int64, [1]),
        "overlap": [1],
        "least": [1],
    }
    package = Package(tmp_path, [node("NonMaxSuppression", list(inputs), ["y"])], inputs, ["y"], flags=flags)
    for seed, (shape, field, *limits) in enumerate(
        [
            ((1, 1, 0), 9, 5, 0.5, 0),
            ((2, 3, 7), 9, -1, 0.5, 0),
            ((2, 3, 70), 9, 100, 0.25, 0.5),
            ((3, 1, 130), 9, 100, 0.5, 9),
            ((1, 2, 700), 60, 2**40, 0.125, -1),
            ((1, 2, 900), 1, 9, 0, -9),  # Nearly all are hidden, so the first candidates run out.
        ]
    ):
        boxes, scores = map(real, crowd(seed, *shape, field))
        most, overlap, least = np.int64(limits[:1]), real(limits[1:2]), real(limits[2:])
        expected = greedy(boxes, scores, *limits)
        package.check([expected], boxes=boxes, scores=scores, most=most, overlap=overlap, least=least)


def test_boxes_that_a_mask_has_chosen(tmp_path):
    nodes = [
        node("Compress", ["boxes", "keep"], ["some_boxes"], axis=1),
        node("Compress", ["scores", "keep"], ["some_scores"], axis=2),
        node("NonMaxSuppression", ["some_boxes", "some_scores", "most", "overlap"], ["y"]),
    ]
    inputs = {"boxes": [1, 200, 4], "scores": [1, 2, 200], "keep": (bool, [200])}
    package = Package(tmp_path, nodes, inputs, ["y"], {"most": [40], "overlap": np.float32([0.25])})
    boxes, scores = crowd(0, 1, 2, 200, 30)
    for share in (0, 0.1, 1):
        keep = np.random.default_rng(0).random(200) < share
        expected = greedy(boxes[:, keep], scores[:, :, keep], 40, 0.25, -np.inf)
        package.check([expected], boxes=boxes, scores=scores, keep=keep)
