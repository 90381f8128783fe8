"""What a bundle holds: bundle.py writes it, and the scripts in the bundle read it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

DEVICES = ["cuda", "opencl"]


@dataclass
class Case:
    """Its arrays are in data/NAME, and its libraries in packages/DEVICE/NAME."""

    runs: list[dict[str, str]]
    rtol: float
    atol: float
    is_large: bool = False


@dataclass
class Row:
    """Something to time. Its files lie as a case's do."""

    label: str
    kind: str
    """network, rollout or product."""
    size: int
    target: float
    """Ferrule's speed over the faster peer's; for a product, over PyTorch's."""
    rtol: float
    atol: float


@dataclass
class Plan:
    cases: dict[str, Case] = field(default_factory=dict)
    rows: dict[str, Row] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)
    """Why DEVICE/NAME did not compile."""
    notes: list[str] = field(default_factory=list)

    def write(self, bundle: Path) -> None:
        (bundle / "plan.json").write_text(json.dumps(asdict(self), indent=1))

    @staticmethod
    def read(bundle: Path) -> "Plan":
        stored = json.loads((bundle / "plan.json").read_text())
        cases = {name: Case(**case) for name, case in stored["cases"].items()}
        rows = {name: Row(**row) for name, row in stored["rows"].items()}
        return Plan(cases, rows, stored["refused"], stored["notes"])


def arrays_in(file: Path) -> list[Any]:
    with np.load(file) as arrays:
        return list(arrays.values())
