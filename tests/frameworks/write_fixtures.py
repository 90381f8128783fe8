"""Writes tests/e2e/formats/torch_fixtures, so that the default tests need no PyTorch:
`./dev frameworks --fixtures`.

It writes those that are missing. To renew one, delete it first.
"""

import io
import json
import zipfile
from pathlib import Path

import eager_programs
import layers  # noqa: F401
import meanings
import numerics  # noqa: F401
import numpy as np
import quantized  # noqa: F401
import torch
from harness import PROGRAMS, SIZES
from torch import nn

FOLDER = Path(__file__).parents[1] / "e2e/formats/torch_fixtures"


def without_traces(entry):
    """Stack traces are most of a file, and hold this machine's paths."""
    return {**entry, "metadata": {}} if "target" in entry else entry


def save(exported, name):
    if (FOLDER / f"{name}.pt2").exists():
        return
    whole = io.BytesIO()
    torch.export.save(exported, whole)
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(FOLDER / f"{name}.pt2", "w") as archive:
        for entry in source.namelist():
            data = source.read(entry)
            if entry.endswith("models/model.json"):
                data = json.dumps(json.loads(data, object_hook=without_traces))
            if "sample_inputs" not in entry and "serialization_id" not in entry:
                archive.writestr(
                    zipfile.ZipInfo(entry), data, zipfile.ZIP_DEFLATED if entry.endswith(".json") else None
                )


class Interface(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.tensor([1.0, 2.0, 3.0]))

    def forward(self, pairs, cache, factor):
        cache.add_(1)
        rows = pairs["left"] if pairs["left"].shape[0] % 3 == 1 else -pairs["left"]
        return {"total": rows.sum(0) * self.scale * factor, "parts": (pairs["right"][::2], None)}


def main():
    FOLDER.mkdir(exist_ok=True)
    for name, program in PROGRAMS.items():
        if (FOLDER / f"{name}.pt2").exists():
            continue
        save(program.export(), name)
        arrays = {}
        for run in range(len(SIZES) if any(program.varying_axes()) else 1):
            arrays |= {f"{run} input {i}": x.numpy() for i, x in enumerate(program.inputs(run))}
            arrays |= {f"{run} output {i}": y for i, y in enumerate(program.expected(run))}
        np.savez_compressed(FOLDER / f"{name}.npz", **arrays)
    half = torch.export.Dim("half", min=3, max=9)
    varying = {"left": {0: torch.export.Dim.AUTO}, "right": {0: 2 * half}}, None, None
    example = {"left": torch.ones(4, 3), "right": torch.ones(8)}, torch.ones(2), 2.0
    save(torch.export.export(Interface(), example, dynamic_shapes=varying), "interface")
    save(torch.export.export(nn.BatchNorm1d(2), (torch.ones(3, 2),)), "training")
    eager_programs.write(FOLDER, save)
    for name, exported in meanings.interfaces().items():
        save(exported, name)


if __name__ == "__main__":
    main()
