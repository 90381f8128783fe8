"""Code for other CPUs, run under QEMU."""

import json
import re
import subprocess

import numpy as np
import pytest

from support import EXAMPLE, ROOT, SHARED, execute, ferrule, needs_shared, node, save_model


def emulate(folder, model, target, inputs, *qemu_flags):
    architecture = "aarch64" if target == "aarch64" else "x86_64"
    package, program = folder / "model", folder / "program"
    ferrule("compile", model, "-o", package, "--name", "model", "--target", target)
    flags = f"--target={architecture}-linux-gnu -ffreestanding -nostdlib -static"
    flags += " -fuse-ld=lld -Wl,-e,start -mstackrealign"
    caller = ROOT / "tests/e2e/freestanding_caller.c"
    execute("clang-19", *flags.split(), "-I", package, caller, package / "libmodel.a", "-o", program)
    extents = np.array([extent for array in inputs for extent in array.shape], np.int64)
    message = b"".join(array.tobytes() for array in [extents, *inputs])
    return subprocess.run(
        [f"qemu-{architecture}", *qemu_flags, program], input=message, capture_output=True, timeout=120
    )


@needs_shared
@pytest.mark.parametrize(
    "name",
    [
        "qlknn",
        "go1_policy",
        "flax_cnn",
        "heat_stencil",
        "cartpole_rollout",
        "kalman_filter",
        "linear_algebra",
        "pair_forces",
        "newton_switch",
    ],
)
def test_neon_code_gives_the_frameworks_results(tmp_path, name):
    folder = SHARED / "cases" / name
    case = json.loads((folder / "case.json").read_text())
    run = case["runs"][0]
    done = emulate(
        tmp_path, folder / case["models"][0], "aarch64", list(np.load(folder / run["inputs"]).values())
    )
    assert done.returncode == 0, done.stderr
    offset = 0
    for want in np.load(folder / run["expected"]).values():
        got = np.frombuffer(done.stdout, want.dtype, want.size, offset).reshape(want.shape)
        np.testing.assert_allclose(got, want, case["rtol"], case["atol"])
        offset += want.nbytes


@pytest.mark.parametrize(
    ("target", "multiply_add"),
    [("x86-64-v3", r"vfmadd\w+ps.*ymm"), ("x86-64-v4", r"vfmadd\w+ps.*zmm"), ("aarch64", r"fmla\s+v\d+\.4s")],
)
@pytest.mark.parametrize("width", [64, 133, 250])
def test_inner_loops_of_products_are_vectorised_with_no_spills(tmp_path, target, multiply_add, width):
    nodes = [node("MatMul", ["x", "w"], ["product"]), node("Tanh", ["product"], ["y"])]
    weights = {"w": np.random.default_rng(0).normal(size=(100, width)).astype(np.float32)}
    model = save_model(tmp_path / "layer.onnx", nodes, {"x": ["b", 100]}, ["y"], weights)
    text = ferrule("inspect", model, "--after", "codegen", "--target", target).stdout
    blocks = re.split(r"^(\.LBB\w+):.*$", text, flags=re.MULTILINE)
    loops = [
        body[: body.index(label)]
        for label, body in zip(blocks[1::2], blocks[2::2], strict=True)
        if label in body
    ]
    products = [body for body in loops if len(re.findall(multiply_add, body)) >= 12 and "div" not in body]
    assert products
    assert not [body for body in products if re.search(r"%rsp|\[sp", body)]


def test_a_cpu_that_lacks_the_instructions_gets_a_status(tmp_path):
    shape = json.loads(ferrule("inspect", EXAMPLE / "model.onnx", "--json").stdout)["functions"][0]["inputs"][
        0
    ]["shape"]
    inputs = [np.ones((2, shape[1]), np.float32)]
    done = emulate(tmp_path, EXAMPLE / "model.onnx", "x86-64-v3", inputs, "-cpu", "Nehalem")
    assert done.returncode == 6
    assert b"needs an x86-64-v3 CPU, and this one is x86-64-v2" in done.stderr
    assert emulate(tmp_path, EXAMPLE / "model.onnx", "x86-64-v3", inputs, "-cpu", "max").returncode == 0
