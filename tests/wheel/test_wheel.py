"""The wheel that `./dev wheel` built, in a clean environment with no compiler on its path."""

import sys
from pathlib import Path

import pytest
from grpc_support import Client
from serve_support import Server, save_scaler

from support import EXAMPLE, ROOT, SHARED, execute, needs_shared

(WHEEL,) = (ROOT / "build/dist").glob("*.whl")

CHECK = """import sys, ferrule, numpy as np
inputs, expected = (np.load(f"{sys.argv[1]}/{name}.npz").values() for name in ["inputs", "expected"])
for got, want in zip(ferrule.compile(f"{sys.argv[1]}/model.onnx")(*inputs), expected, strict=True):
    np.testing.assert_allclose(got, want, 1e-4, 5e-4)
libraries = open("/proc/self/maps").read()
assert not any(f"-linux-gnu/lib{name}" in libraries for name in ["LLVM", "fmt", "zip"])
assert "grpc" not in libraries"""


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    return tmp_path_factory.mktemp("clean")


@pytest.fixture(scope="module")
def installed(place):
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


def test_grpc_and_a_model_file(installed, place):
    (place / "net/1").mkdir(parents=True)
    save_scaler(place / "net/1/model.onnx", 2)
    options = {"command": [place / "bin/ferrule"], "env": {"FERRULE_CACHE_DIR": ""}}
    with Server(place / "net", "--grpc-port=0", **options) as server, Client(server.grpc_address) as client:
        assert client.gain() == 2
        assert "-linux-gnu/libgrpc" not in Path(f"/proc/{server.process.pid}/maps").read_text()


def test_pytorch_can_find_its_backend(installed):
    found = "importlib.metadata.entry_points(group='torch_dynamo_backends')['ferrule']"
    script = f"import importlib.metadata; print({found}.value)"
    assert installed("python", "-c", script).stdout.strip() == "ferrule._torch_backend:backend"


@needs_shared
def test_qlknn(installed):
    installed("python", "-c", CHECK, SHARED / "cases/qlknn")
