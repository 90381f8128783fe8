"""Makes case folders of quantised and 16-bit models, by ONNX Runtime's own tools: narrow_models.py FOLDER."""

import json
import logging
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from pretrained import FirstOutput

Feeds = dict[str, Any]
CACHED_TOKENS = 256


class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, feeds: Feeds) -> None:
        self.left = [feeds]

    def get_next(self) -> Feeds | None:
        return self.left.pop() if self.left else None


def result_of(model: Path, feeds: Feeds) -> Any:
    """Node by node, as the file says: ONNX Runtime's fused kernels for AVX2 saturate."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options).run(None, feeds)[0]


def write_case(folder: Path, source: Path, feeds: Feeds, narrow: Callable[[Path, Path], Any]) -> None:
    """One rounding that falls the other way spreads, so the tolerance is what narrowing itself changed."""
    folder.mkdir(parents=True, exist_ok=True)
    narrow(source, folder / "model.onnx")
    expected = result_of(folder / "model.onnx", feeds)
    np.savez(folder / "inputs.npz", *feeds.values())
    np.savez(folder / "expected.npz", expected)
    change = float(np.abs(expected - result_of(source, feeds)).max())
    run = {"function": "main", "inputs": "inputs.npz", "expected": "expected.npz"}
    case = {"models": ["model.onnx"], "runs": [run], "rtol": 0, "atol": max(change, 0.02)}
    (folder / "case.json").write_text(json.dumps(case))


def to_four_bits(source: Path, file: Path) -> None:
    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=True)
    quantizer.process()
    quantizer.model.save_model_to_file(str(file))


def write_minilm(cases: Path) -> None:
    def published(name: str) -> Path:
        return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx"))

    words = np.random.default_rng(0).integers(1000, 30000, (1, 128))
    feeds = {"input_ids": words, "attention_mask": words * 0 + 1, "token_type_ids": words * 0}
    ways: dict[str, Callable[[Path, Path], Any]] = {
        "minilm_int8": lambda _, file: shutil.copyfile(published("model_quantized"), file),
        "minilm_f16": lambda source, file: onnx.save(
            convert_float_to_float16(onnx.load(source), keep_io_types=True), file
        ),
        "minilm_4_bits": to_four_bits,
    }
    for name, narrow in ways.items():
        if not (cases / name / "case.json").exists():
            write_case(cases / name, published("model"), feeds, narrow)


def write_resnet(folder: Path, scratch: Path) -> None:
    """ResNet-18, with random weights."""
    if (folder / "case.json").exists():
        return
    torch.manual_seed(0)
    form = transformers.ResNetConfig(
        depths=[2, 2, 2, 2], hidden_sizes=[64, 128, 256, 512], layer_type="basic", num_labels=1000
    )
    image = torch.randn(1, 3, 224, 224)
    network = FirstOutput(transformers.ResNetForImageClassification(form)).eval()
    torch.onnx.export(network, (image,), scratch / "resnet.onnx", input_names=["x"], verbose=False)
    feeds = {"x": image.numpy()}

    def narrow(source: Path, file: Path) -> None:
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(source, file, Samples(feeds), per_channel=True, activation_type=unsigned)

    write_case(folder, scratch / "resnet.onnx", feeds, narrow)


class DecodingStep(torch.nn.Module):  # type: ignore[misc]
    """Its buffers are the cache, which the model updates in place."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        form = network.config
        shape = (form.num_hidden_layers, 2, 1, form.num_key_value_heads, CACHED_TOKENS, form.head_dim)
        for layer, pair in enumerate(torch.zeros(shape, dtype=network.dtype)):
            self.register_buffer(f"keys{layer}", pair[0].clone())
            self.register_buffer(f"values{layer}", pair[1].clone())

    def update(self, key: Any, value: Any, layer: int, *_rest: Any, **_named: Any) -> Any:
        return tuple(
            self.get_buffer(f"{name}{layer}").index_copy_(2, self.position[0], new)
            for name, new in (("keys", key), ("values", value))
        )

    def forward(self, token: Any, position: Any) -> Any:
        object.__setattr__(self, "position", [position])
        model = self.network.model
        hidden = model.embed_tokens(token)
        turns = model.rotary_emb(hidden, position[None])
        mask = (torch.arange(CACHED_TOKENS) <= position)[None, None, None]
        for layer in model.layers:
            hidden = layer(hidden, attention_mask=mask, position_embeddings=turns, past_key_values=self)
        self.position.clear()
        return self.network.lm_head(model.norm(hidden)).float()


def write_decoder(folder: Path, dtype: Any, tolerance: float) -> None:
    if (folder / "case.json").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    network = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype).eval()
    inputs = (torch.tensor([[504]]), torch.tensor([0]))
    with torch.no_grad():
        np.savez(folder / "inputs.npz", *inputs)
        np.savez(folder / "expected.npz", network(inputs[0]).logits.float())
        torch.export.save(torch.export.export(DecodingStep(network), inputs), folder / "model.pt2")
    (folder / "case.json").write_text(json.dumps({"rtol": tolerance, "atol": 10 * tolerance}))


def main() -> None:
    logging.disable(logging.WARNING)  # The quantisers report each node.
    write_decoder(Path(sys.argv[1], "decoder_f32"), torch.float32, 1e-4)
    write_decoder(Path(sys.argv[1], "decoder_bf16"), torch.bfloat16, 0.05)
    write_minilm(Path(sys.argv[1]))
    with tempfile.TemporaryDirectory() as scratch:
        write_resnet(Path(sys.argv[1], "resnet18_int8"), Path(scratch))


if __name__ == "__main__":
    main()
