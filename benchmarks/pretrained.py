"""Makes case folders of ResNet-50 and MiniLM, with the results of PyTorch: pretrained.py FOLDER."""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: Any) -> Any:
        return self.network(*inputs)[0]


def write_case(folder: Path, network: Any, inputs: tuple[Any, ...], published_onnx: str | None) -> None:
    module = FirstOutput(network).eval()
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "inputs.npz", *inputs)
    with torch.no_grad():
        np.savez(folder / "expected.npz", module(*inputs))
    exported = torch.export.export(module, inputs)
    torch.export.save(exported, folder / "model.pt2")
    if published_onnx:
        shutil.copyfile(hf_hub_download(published_onnx, "onnx/model.onnx"), folder / "model.onnx")
    else:
        torch.onnx.export(exported, f=folder / "model.onnx", verbose=False)
    (folder / "case.json").write_text(json.dumps({"rtol": 1e-4, "atol": 1e-4}))


def main() -> None:
    cases = Path(sys.argv[1])
    torch.manual_seed(0)
    if not (cases / "resnet50/case.json").exists():
        network = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
        write_case(cases / "resnet50", network, (torch.randn(1, 3, 224, 224),), None)
    if not (cases / "minilm/case.json").exists():
        network = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
        words = torch.randint(1000, 30000, (1, 128))
        inputs = (words, torch.ones_like(words), torch.zeros_like(words))
        write_case(cases / "minilm", network, inputs, "Xenova/all-MiniLM-L6-v2")


if __name__ == "__main__":
    main()
