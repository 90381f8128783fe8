"""What the benchmark times."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Workload:
    case: str
    """A folder with a case.json."""
    size: str = ""
    run: str = ""
    """The suffix of its inputs.npz and expected.npz."""
    function: str = "main"
    rows: int = 0
    """If not 0, only the first rows of those arrays count."""

    @property
    def label(self) -> str:
        words = [self.case, "" if self.function == "main" else self.function, self.size]
        return ", ".join(filter(None, words))

    def arrays(self, folder: Path, kind: str) -> list[Any]:
        arrays = np.load(folder / f"{kind}{self.run}.npz").values()
        return [array[: self.rows] if self.rows else array for array in arrays]

    def fault(self, folder: Path, results: Path) -> str:
        """Empty if they are the case's own, within its tolerances."""
        limits = json.loads((folder / "case.json").read_text())
        got, want = list(np.load(results).values()), self.arrays(folder, "expected")
        agrees = len(got) == len(want) and all(
            a.shape == b.shape and np.allclose(a, b, limits["rtol"], limits["atol"], equal_nan=True)
            for a, b in zip(got, want, strict=True)
        )
        return "" if agrees else "its results are wrong"


def find_case(cases: list[Path], name: str) -> Path | None:
    found = next((folder / name for folder in cases if (folder / name).exists()), None)
    if not found:
        print(f"{name} is left out: its folder is missing", file=sys.stderr)
    return found


def found(cases: list[Path], workloads: list[Workload]) -> list[tuple[Workload, Path]]:
    return [(workload, folder) for workload in workloads if (folder := find_case(cases, workload.case))]


def model_in(folder: Path) -> Path:
    return next(
        path
        for pattern in ("model.jaxexport", "model.onnx", "*.onnx", "*.pt2")
        for path in folder.glob(pattern)
    )


def all_in(folder: Path) -> list[tuple[Workload, Path]]:
    return [(Workload(case.parent.name), case.parent) for case in sorted(folder.glob("*/case.json"))]


def batches(case: str) -> list[Workload]:
    return [Workload(case, "batch 1", "_1"), Workload(case, "batch 25"), Workload(case, "batch 1,024", "_2")]


NARROW_MODELS = [
    Workload("resnet18_int8", "batch 1"),
    Workload("mobilenetv2_qdq_int8", "batch 1"),
    Workload("int8_dynamic_mlp", "batch 128"),
    Workload("minilm_int8", "128 tokens"),
    Workload("minilm_f16", "128 tokens"),
    Workload("minilm_4_bits", "128 tokens"),
]

NETWORKS_AND_LOOPS = [
    *batches("mlp_tiny"),
    *batches("qlknn"),
    *batches("mlp_6x256"),
    Workload("go1_policy"),
    Workload("silero_vad", "576 samples"),
    Workload("cartpole_rollout"),
    Workload("cartpole_gradient"),
    Workload("kalman_filter"),
    Workload("pair_forces"),
    Workload("heat_stencil"),
    Workload("adamw_step", "batch 32"),
    Workload("flax_cnn", "batch 32", "_1"),
    Workload("attention_block", "256 tokens"),
    Workload("mlp_surrogate", "batch 1", "_batch_jacobian", "batch_jacobian", rows=1),
    Workload("mlp_surrogate", "batch 25", "_batch_jacobian", "batch_jacobian"),
    Workload("resnet50", "batch 1"),
    Workload("minilm", "128 tokens"),
]
