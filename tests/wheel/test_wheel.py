"""The wheel that `./dev wheel` built, in a clean environment with no compiler on its path."""

import sys

import pytest

from support import EXAMPLE, ROOT, SHARED, execute, needs_shared

(WHEEL,) = (ROOT / "build/dist").glob("*.whl")

CHECK = """import sys, ferrule, numpy as np
inputs, expected = (np.load(f"{sys.argv[1]}/{name}.npz").values() for name in ["inputs", "expected"])
for got, want in zip(ferrule.compile(f"{sys.argv[1]}/model.onnx")(*inputs), expected, strict=True):
    np.testing.assert_allclose(got, want, 1e-4, 5e-4)
libraries = open("/proc/self/maps").read()
assert not any(f"-linux-gnu/lib{name}" in libraries for name in ["LLVM", "fmt", "zip"])"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    place = tmp_path_factory.mktemp("clean")
    execute(sys.executable, "-m", "venv", place)
    execute(place / "bin/pip", "install", WHEEL)
    return lambda *words: execute(
        *words, cwd=place, env={"PATH": str(place / "bin"), "FERRULE_CACHE_DIR": ""}
    )


def test_size():
    assert WHEEL.stat().st_size < 70e6


def test_command(installed):
    installed("ferrule", "compile", EXAMPLE / "model.onnx", "-o", "eos")
    assert "log_pressure" in installed("ferrule", "inspect", "eos").stdout


def test_pytorch_can_find_its_backend(installed):
    found = "importlib.metadata.entry_points(group='torch_dynamo_backends')['ferrule']"
    script = f"import importlib.metadata; print({found}.value)"
    assert installed("python", "-c", script).stdout.strip() == "ferrule._torch_backend:backend"


@needs_shared
def test_qlknn(installed):
    installed("python", "-c", CHECK, SHARED / "cases/qlknn")
