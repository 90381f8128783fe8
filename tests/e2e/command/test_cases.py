"""Real exports, against the results of the frameworks that made them."""

import sys

import pytest

from support import FERRULE, SHARED, execute, needs_shared

FILES = [
    (path.parent.name, path.name)
    for suffix in ["onnx", "pt2"]
    for path in sorted(SHARED.glob(f"cases/*/*.{suffix}"))
]
STABLEHLO_CASES = ["dot_div", "float64_kept", "newton_switch", "cartpole_rollout", "heat_stencil", "mlp_tiny"]


@needs_shared
@pytest.mark.parametrize(
    ("case", "model"),
    FILES + [(case, "model.mlir") for case in STABLEHLO_CASES],
)
def test_case_gives_its_framework_results(case, model):
    script, folder = SHARED / "run_cases.py", SHARED / "cases" / case
    done = execute(sys.executable, script, FERRULE, folder, "--functions", "main", "--models", f"^{model}$")
    assert " 0 failed" in done.stdout


FAULTS = [
    path.parent
    for kind in ["wrong", "refused", "quantised"]
    for path in sorted(SHARED.glob(f"{kind}/*/case.json"))
]


@needs_shared
@pytest.mark.parametrize("folder", FAULTS, ids=lambda folder: folder.name)
def test_hard_case_gives_its_framework_results(folder):
    assert " 0 failed" in execute(sys.executable, SHARED / "run_cases.py", FERRULE, folder).stdout
