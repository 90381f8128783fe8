"""Code for other CPUs, run under QEMU."""

import json
import platform
import re

import numpy as np
import pytest
from emulation_support import emulate, inner_loops
from routine_support import save_routines

from support import EXAMPLE, ROOT, SHARED, call, execute, ferrule, needs_shared, node, refusal, save_model

CASES = sorted(path.parent for kind in ("cases", "quantised") for path in SHARED.glob(f"{kind}/*/case.json"))


def check_output(done, case, expected):
    assert done.returncode == 0, done.stderr
    offset = 0
    for want in np.load(expected).values():
        got = np.frombuffer(done.stdout, want.dtype, want.size, offset).reshape(want.shape)
        np.testing.assert_allclose(
            got, want, *((case["rtol"], case["atol"]) if want.dtype.kind in "fc" else (0, 0))
        )
        offset += want.nbytes


@needs_shared
@pytest.mark.parametrize(
    ("target", "cpu"), [("aarch64", "max"), ("x86-64-v2", "Nehalem"), ("x86-64-v3", "max")]
)
@pytest.mark.parametrize(
    "folder", [case for case in CASES if case.name != "ordinary_files"], ids=lambda case: case.name
)
def test_case_gives_its_frameworks_results(tmp_path, folder, target, cpu):
    case = json.loads((folder / "case.json").read_text())
    run = case["runs"][0]
    inputs = list(np.load(folder / run["inputs"]).values())
    done = emulate(tmp_path, folder / case["models"][0], target, inputs, "-cpu", cpu)
    check_output(done, case, folder / run["expected"])


def dense_network(folder):
    random = np.random.default_rng(0)
    weights = {
        "a": random.normal(size=(37, 133)),
        "b": random.normal(size=(133, 2)),
        "c": random.normal(size=133),
    }
    nodes = [
        node("Gemm", ["x", "a", "c"], ["first"]),
        node("LayerNormalization", ["first", "c", "c"], ["normal"]),
        node("Softmax", ["normal"], ["shares"]),
        node("MatMul", ["shares", "b"], ["y"]),
    ]
    weights = {name: array.astype(np.float32) for name, array in weights.items()}
    model = save_model(folder / "dense.onnx", nodes, {"x": ["n", 37]}, ["y"], weights)
    return model, random.normal(size=(101, 37)).astype(np.float32)


@pytest.mark.parametrize(("cpu", "level"), [("Nehalem", "x86-64-v2"), ("max", "x86-64-v3")])
def test_a_package_for_any_x86_runs_the_newest_code_that_it_can(tmp_path, cpu, level):
    model, x = dense_network(tmp_path)
    chosen, own = (emulate(tmp_path, model, target, [x], "-cpu", cpu) for target in ("x86-64", level))
    assert chosen.returncode == 0 and chosen.stdout == own.stdout
    np.testing.assert_allclose(
        np.frombuffer(chosen.stdout, np.float32).reshape(-1, 2),
        call(model, tmp_path, "--interpret", x=x)["y"],
        atol=1e-4,
    )
    ferrule("compile", model, "-o", tmp_path / "any", "--target", "x86-64")
    ferrule("compile", model, "-o", tmp_path / "here")
    assert (
        call(tmp_path / "any", tmp_path, x=x)["y"].tobytes()
        == call(tmp_path / "here", tmp_path, x=x)["y"].tobytes()
    )


def test_reproducible_rows_keep_their_bits(tmp_path):
    model, x = dense_network(tmp_path)
    ferrule("compile", model, "-o", tmp_path / "here", "--reproducible", "--dim", "n=7")
    want = call(tmp_path / "here", tmp_path, x=x)["y"]
    for rows in (1, 2, 7, 50):
        assert call(tmp_path / "here", tmp_path, x=x[-rows:])["y"].tobytes() == want[-rows:].tobytes()
    for target in ("x86-64-v3", "cortex-a72"):
        assert (
            emulate(tmp_path, model, target, [x], "-cpu", "max", options=["--reproducible"]).stdout
            == want.tobytes()
        )


@pytest.mark.parametrize(("target", "cpu"), [("aarch64", "max"), ("x86-64", "Nehalem"), ("x86-64", "max")])
def test_routines_give_jaxs_results(tmp_path, target, cpu):
    x, want = save_routines(tmp_path / "routines", 9)
    done = emulate(tmp_path, tmp_path / "routines", target, [x], "-cpu", cpu)
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(np.frombuffer(done.stdout, np.float32).reshape(want.shape), want, 1e-4, 1e-5)


def test_an_unknown_target_is_refused_with_the_known_ones(tmp_path):
    assert "x86-64-v2, x86-64-v3" in refusal(
        "compile", EXAMPLE / "model.onnx", "-o", tmp_path / "p", "--target", "pentium"
    )


def test_a_package_for_another_architecture_is_refused(tmp_path):
    other = "aarch64" if platform.machine() == "x86_64" else "x86-64"
    ferrule("compile", EXAMPLE / "model.onnx", "-o", tmp_path / "eos", "--target", other)
    np.savez(tmp_path / "in.npz", np.ones((1, 2), np.float32))
    assert "--target" in refusal("run", tmp_path / "eos", "--inputs", tmp_path / "in.npz")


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
    loops = inner_loops(text)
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


def test_a_library_of_a_newer_abi_is_refused(tmp_path):
    (tmp_path / "next.c").write_text(
        '#include "ferrule/abi.h"\n'
        "static const ferrule_library_info info = {sizeof info, FERRULE_ABI_VERSION + 1};\n"
        "const ferrule_library_info* ferrule_library(void) { return &info; }\n"
    )
    execute("cc", "-shared", "-fPIC", "-I", ROOT / "include", "next.c", "-o", "libnext.so", cwd=tmp_path)
    assert "ABI version 2, and this program 1" in refusal("run", tmp_path / "libnext.so")
