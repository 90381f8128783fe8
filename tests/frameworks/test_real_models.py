"""Pretrained models from Hugging Face, each at two sizes, with limits on the compiler's time and memory."""

import os
import subprocess
import time

import numpy as np
import onnx
import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download

from support import FERRULE, call, check_results, node, save_model

MEGABYTE = 10**6


def compile_within_limits(model, weight_bytes, package):
    # A small parent, because a child's peak starts from that of the process that forked it.
    words = ["/usr/bin/time", "-f", "%M", FERRULE, "compile", model, "-o", package]
    os.sync()  # Writing out the export is not the compiler's time.
    start = time.monotonic()
    done = subprocess.run(words, capture_output=True, text=True)
    seconds = time.monotonic() - start
    assert done.returncode == 0, done.stderr
    peak = int(done.stderr.split()[-1]) * 1024
    print(f"{weight_bytes / MEGABYTE:.0f} MB of weights: {seconds:.1f} s, peak {peak / MEGABYTE:.0f} MB")
    assert seconds < 30
    assert peak < 3 * weight_bytes + 500 * MEGABYTE


def weight_bytes(module):
    return sum(weight.nbytes for weight in module.parameters())


class Logits(torch.nn.Module):
    def __init__(self, network, **options):
        super().__init__()
        self.network, self.options = network, options

    def forward(self, x):
        return self.network(x, **self.options).logits


def resnet():
    network = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    return Logits(network), [torch.randn(2, 3, 224, 224), torch.randn(1, 3, 160, 192)], [0, 2, 3]


def gpt():
    network = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    return (
        Logits(network, use_cache=False),
        [torch.randint(50257, (2, 16)), torch.randint(50257, (1, 37))],
        [0, 1],
    )


@pytest.mark.parametrize("form", ["pt2", "onnx"])
@pytest.mark.parametrize("load", [resnet, gpt])
def test_exported_model(load, form, tmp_path):
    torch.manual_seed(0)
    module, inputs, axes = load()
    exported = torch.export.export(
        module.eval(), (inputs[0],), dynamic_shapes=(dict.fromkeys(axes, torch.export.Dim.DYNAMIC),)
    )
    model = tmp_path / f"model.{form}"
    if form == "pt2":
        torch.export.save(exported, model)
    else:
        torch.onnx.export(exported, f=model, verbose=False)
    compile_within_limits(model, weight_bytes(module), tmp_path / "package")
    for x in inputs:
        check_results(tmp_path / "package", tmp_path, [x.numpy()], [module(x).detach().numpy()], atol=1e-4)


def test_minilm(tmp_path):
    module = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval()
    compile_within_limits(
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
        weight_bytes(module),
        tmp_path / "package",
    )
    for rows, length in [(1, 9), (3, 70)]:
        words = torch.randint(1000, 30000, (rows, length))
        mask = (torch.arange(length) < length - 5 * torch.arange(rows)[:, None]).long()
        expected = module(words, mask, 0 * words).last_hidden_state.detach().numpy()
        check_results(
            tmp_path / "package",
            tmp_path,
            [words.numpy(), mask.numpy(), 0 * words.numpy()],
            [expected],
            atol=1e-4,
        )


def test_weights_beyond_two_gigabytes(tmp_path):
    rows, width = 2**19 + 2**16, 1024
    with open(tmp_path / "table.data", "wb") as file:
        file.write(np.float32(1).tobytes())
        file.seek(4 * (rows - 1) * width)
        file.write(np.arange(width, dtype=np.float32).tobytes())
    nodes = [node("Gather", ["table", "i"], ["rows"]), node("Add", ["rows", "offset"], ["y"])]
    path = save_model(
        tmp_path / "m.onnx",
        nodes,
        {"i": (np.int64, [1])},
        ["y"],
        {"offset": np.arange(width, dtype=np.float32)},
    )
    model = onnx.load(path)
    table = model.graph.initializer.add(
        name="table",
        data_type=onnx.TensorProto.FLOAT,
        dims=[rows, width],
        data_location=onnx.TensorProto.EXTERNAL,
    )
    table.external_data.add(key="location", value="table.data")
    path.write_bytes(model.SerializeToString())
    assert subprocess.run([FERRULE, "compile", path, "-o", tmp_path / "package"]).returncode == 0
    np.testing.assert_array_equal(
        call(tmp_path / "package", tmp_path, i=np.array([-1]))["y"][0], 2 * np.arange(width)
    )
