"""A speech synthesiser and a detector, whose sizes come from data, against ONNX Runtime."""

import numpy as np
import onnxruntime
import torch
import torchvision
from huggingface_hub import hf_hub_download

from support import call, check_results, ferrule


def test_piper_voice(tmp_path):
    model = hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    ferrule("compile", model, "-o", tmp_path / "package", "--max-extent", "256")
    session = onnxruntime.InferenceSession(model)
    random = np.random.default_rng(0)
    for lengths in [[21], [9, 30]]:
        # The first and the last scale are those of the noise.
        inputs = {
            "input": random.integers(1, 100, (len(lengths), max(lengths))),
            "input_lengths": np.array(lengths),
            "scales": np.float32([0, 1, 0]),
        }
        check_results(tmp_path / "package", tmp_path, inputs.values(), session.run(None, inputs), atol=1e-4)
    inputs["scales"] = np.float32([0.667, 1, 0])
    first, second = (call(tmp_path / "package", tmp_path, **inputs, seed=seed)["output"] for seed in (1, 2))
    assert 0.01 < np.abs(first - second).max() < 2


def test_ssdlite(tmp_path):
    torch.manual_seed(0)
    detector = torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None)
    # Untrained, its scores are all but equal. These statistics and weights spread them.
    for layer in detector.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        detector.head(list(detector.backbone(torch.rand(4, 3, 320, 320) * 2 - 1).values()))
    detector.score_thresh = 0.02
    model = tmp_path / "model.onnx"
    torch.onnx.export(detector.eval(), ([torch.rand(3, 320, 320)],), model, input_names=["x"], dynamo=False)
    ferrule("compile", model, "-o", tmp_path / "package")
    session = onnxruntime.InferenceSession(model)
    for _ in range(2):
        image = torch.rand(3, 320, 320).numpy()
        boxes, scores, labels = session.run(None, {"x": image})
        got = list(call(tmp_path / "package", tmp_path, x=image).values())
        assert len(scores) > 50
        np.testing.assert_allclose(got[1], scores, 1e-3)
        # Scores that differ by a rounding may swap places.
        same = (np.abs(got[0][:, None] - boxes).max(2) < 0.05) & (got[2][:, None] == labels)
        assert same.any(0).all()
