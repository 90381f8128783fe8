"""--emit c: packages of source, as people build them."""

import json
import os
import re

import jax.numpy as jnp
import numpy as np
import pytest
from resident_support import read_safetensors, save_export
from routine_support import save_routines
from source_support import RESIDENTS, STRICT, checker, emit_residents, run_with, sources

from support import ROOT, call, execute, ferrule, node, refusal, save_model

RANDOM = np.random.default_rng(0)
W = RANDOM.uniform(-0.3, 0.3, (24, 24)).astype(np.float32)
X = RANDOM.normal(size=(7, 24)).astype(np.float32)
Y = np.tanh(X @ W) @ W
JACOBIAN = np.einsum("ih,nh,ho->noi", W, 1 - np.tanh(X @ W) ** 2, W)
RUNS = [("main", [7], [X], [Y]), ("batch_jacobian", [7], [X], [Y, JACOBIAN])]


def save_network(folder):
    nodes = [
        node("MatMul", ["x", "kernel"], ["a"], name="encoder/dense"),
        node("Tanh", ["a"], ["b"]),
        node("MatMul", ["b", "kernel"], ["y"], name="decoder"),
    ]
    return save_model(folder / "model.onnx", nodes, {"x": ["n", 24]}, ["y"], {"kernel": W})


def emit(model, package, *flags):
    ferrule("compile", model, "-o", package, "--emit", "c", *flags)
    return package


def building_with(compiler, *flags):
    return {"env": os.environ | {"CC": compiler, "CFLAGS": " ".join(flags)}}


@pytest.fixture
def model(tmp_path):
    return save_network(tmp_path)


@pytest.fixture
def net(tmp_path, model):
    return emit(model, tmp_path / "net", "--derive", "batch_jacobian")


@pytest.mark.parametrize(
    "compiler",
    [["gcc", "-std=c99", *STRICT], ["clang++-19", "-xc++", "-std=c++11", *STRICT], ["tcc"]],
    ids=lambda words: words[0],
)
def test_any_compiler_builds_it(net, compiler):
    assert run_with(net, checker(RUNS, 1e-4, 1e-5), *compiler) == "0 wrong"


def test_it_needs_few_headers_and_can_be_read(net):
    text = "".join(path.read_text() for path in net.iterdir() if path.suffix in (".c", ".h"))
    assert set(re.findall("#include <(.*)>", text)) == {"stddef.h", "stdint.h", "string.h", "math.h"}
    assert "vector_size" not in text
    kernels = (net / "net.c").read_text()
    assert re.search(r"in x: f32\[n,24\][^/]*\*/\nstatic APART void net_kernel\d+_encoder_dense\(", kernels)
    assert "the weight 'kernel': f32[24,24]" in (net / "net_weights.c").read_text()
    manifest = json.loads((net / "manifest.json").read_text())
    assert manifest["target"] == "portable" and manifest["sources"] == [
        "net.c",
        "net_weights.c",
        "net_shared.c",
    ]
    assert "stack" not in ferrule("inspect", net).stdout


def test_a_cpu_target_has_the_tiles_of_a_library(model):
    flags = ["--target", "x86-64-v3"]
    tiles = [
        re.findall("register tiles.*", ferrule("inspect", model, *flags, *more).stdout)
        for more in (["--after", "plan"], ["--emit", "c", "--after", "codegen"])
    ]
    assert tiles[0] == tiles[1] and "vectors of 8" in tiles[0][0]


@pytest.mark.parametrize(
    ("target", "compiler", "flags"),
    [
        (
            "portable",
            "gcc",
            "-std=c99 -O1 -DFERRULE_PLAIN_C -fsanitize=undefined -fsanitize-undefined-trap-on-error",
        ),
        ("native", "clang++-19 -Wno-deprecated", "-std=c++11 -O1"),
    ],
)
def test_every_routine(tmp_path, target, compiler, flags):
    x, want = save_routines(tmp_path / "model", 3)
    np.savez(tmp_path / "in.npz", x)
    np.savez(tmp_path / "want.npz", want)
    package = emit(tmp_path / "model", tmp_path / "net", "--target", target)
    words = ["--inputs", tmp_path / "in.npz", "--expect", tmp_path / "want.npz", "--rtol=1e-4", "--atol=1e-5"]
    ferrule("run", package, *words, **building_with(compiler, *STRICT, flags))


def test_fused_and_reproducible_bits_are_a_librarys(tmp_path, monkeypatch):
    """GCC would fuse products and sums of its own accord."""
    x = np.concatenate([RANDOM.normal(size=61) * 5, [np.inf, -0.0, 1e-42, 1e30]]).astype(np.float32)
    model = save_export(
        tmp_path / "model", lambda x: (jnp.exp(x), jnp.sin(x), jnp.log1p(x * x), x % 0.7, x * 1.1 + 3), x
    )
    if "v2" in ferrule("inspect", model).stdout:
        pytest.skip("this CPU has no fused multiply-add")
    want = call(model, tmp_path, "--reproducible", x=x)
    for target, flags in (("portable", ""), ("native", ""), ("portable", "-march=x86-64")):
        monkeypatch.setenv("CFLAGS", flags)
        got = call(model, tmp_path, "--reproducible", "--emit", "c", "--target", target, x=x)
        for name, value in want.items():
            assert np.nan_to_num(got[name]).tobytes() == np.nan_to_num(value).tobytes(), (target, name)


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
@pytest.mark.parametrize("flag", ["-ffast-math", "-Ofast", "-ffinite-math-only"])
def test_it_refuses_to_build_with_wrong_arithmetic(net, compiler, flag):
    assert "needs IEEE arithmetic" in execute(compiler, flag, "-E", net / "net.c", status=1).stderr


def test_it_refuses_constants_in_single_precision(net):
    said = execute("gcc", "-fsingle-precision-constant", "-fsyntax-only", net / "net.c", status=1).stderr
    assert "leave_out_fsingle_precision_constant" in said


def test_threads_are_the_hosts(tmp_path, model):
    package = emit(model, tmp_path / "net", "--threads", "3")
    execute("cc", "-O1", "-shared", "-fPIC", *STRICT, *sources(package), "-o", tmp_path / "libnet.so")
    source = ROOT / "tests/e2e/targets/threaded_caller.c"
    execute("cc", source, "-I", ROOT / "include", "-o", tmp_path / "caller", "-pthread", "-ldl", "-lm")
    printed = execute(tmp_path / "caller", tmp_path / "libnet.so", "2000", "24").stdout
    assert printed.splitlines() == ["executor 1", "pool 1", "unloaded 1", "reloaded 1"]


@pytest.mark.parametrize(
    "compiler", [["gcc", "-std=c99", "-fsanitize=address,undefined"], ["g++"]], ids=["c", "c++"]
)
def test_separate_weights_and_state(tmp_path, compiler):
    package = emit_residents(tmp_path, W)
    assert float(run_with(package, RESIDENTS, *compiler, *STRICT)) == pytest.approx(3 * W[0, 0])
    np.testing.assert_allclose(read_safetensors(tmp_path / "state")["total"], 2 * W[:1])
    np.savez(tmp_path / "in.npz", x=X[:1])
    ferrule("run", package, "--inputs", tmp_path / "in.npz")


def test_casadi_symbols_build(tmp_path, model):
    package = emit(model, tmp_path / "net", "--casadi", "--dim", "n=1")
    program = "#include <stdio.h>\nlong long net_n_in(void);\nconst char* net_name_out(long long);\n"
    program += 'int main(void) { printf("%lld %s", net_n_in(), net_name_out(0)); return 0; }'
    assert run_with(package, program, "gcc", "-std=c99", *STRICT) == "1 o0"


def test_large_weights_span_files(tmp_path):
    weights = {f"w{i}": RANDOM.normal(size=(1100, 1001)).astype(np.float32) / 30 for i in range(3)}
    nodes = [node("MatMul", ["x", name], [f"y{name}"]) for name in weights]
    model = save_model(
        tmp_path / "m.onnx", nodes, {"x": [1, 1100]}, [f"y{name}" for name in weights], weights
    )
    package = emit(model, tmp_path / "net")
    assert (package / "net_weights_2.c").exists()
    x = RANDOM.normal(size=(1, 1100)).astype(np.float32)
    np.savez(tmp_path / "in.npz", x)
    np.savez(tmp_path / "want.npz", *(x @ each for each in weights.values()))
    words = ["--inputs", tmp_path / "in.npz", "--expect", tmp_path / "want.npz", "--atol=1e-4"]
    for compiler, standard in (("gcc", "-std=c99"), ("g++", "-std=c++11")):
        ferrule("run", package, *words, **building_with(compiler, standard, *STRICT))


PROJECT = """cmake_minimum_required(VERSION 3.16)
project(User CXX)
set(CMAKE_C_FLAGS -ffast-math)
find_package(net REQUIRED)
add_subdirectory(other)
add_executable(user user.cpp)
target_compile_features(user PRIVATE cxx_std_17)
target_link_libraries(user PRIVATE net::static other::static)
"""
USER = """#include <cstdio>
#include "net.hpp"
#include "other.hpp"
int main() {
  float x[24] = {1}, y[24], z[24];
  net::Model()(1, x, y);
  other::Model()(1, x, z);
  std::printf("%.9g %.9g", y[0], z[0]);
}
"""


def test_cmake_builds_two_packages_into_one_program(tmp_path, model):
    emit(model, tmp_path / "net")
    emit(model, tmp_path / "other", "--target", "native")
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    (tmp_path / "user.cpp").write_text(USER)
    execute("cmake", "-S", ".", "-B", "b", "-G", "Ninja", f"-Dnet_DIR={tmp_path / 'net'}", cwd=tmp_path)
    execute("cmake", "--build", "b", cwd=tmp_path)
    printed = [float(word) for word in execute(tmp_path / "b/user").stdout.split()]
    assert printed == pytest.approx([(np.tanh(W[0]) @ W)[0]] * 2, abs=1e-6)


def test_the_package_builds_alone_into_a_library_that_loads(tmp_path, net):
    execute("cmake", "-S", net, "-B", tmp_path / "b", "-G", "Ninja")
    execute("cmake", "--build", tmp_path / "b")
    np.testing.assert_allclose(call(tmp_path / "b/libnet.so", tmp_path, x=X)["y"], Y, atol=1e-5)
    (tmp_path / "b/libnet.so").rename(net / "libnet.so")
    assert not (emit(tmp_path / "model.onnx", net) / "libnet.so").exists()


def test_refusals_name_the_way_out(tmp_path, model, net):
    np.savez(tmp_path / "in.npz", x=X)
    inputs = ["--inputs", tmp_path / "in.npz"]
    assert "name one level" in refusal(
        "compile", model, "-o", tmp_path / "no", "--emit", "c", "--target", "x86-64"
    )
    assert "add --emit c" in refusal("compile", model, "-o", tmp_path / "no", "--target", "portable")
    words = ["--emit", "c", "--name", "load", "--signature", f"f32={model}"]
    assert "choose another --name" in refusal("compile", model, "-o", tmp_path / "no", *words)
    assert not (tmp_path / "no").exists()
    for option in (["--remote", "board.invalid"], ["--launcher", "env"]):
        assert "leave out --emit c" in refusal("run", model, *inputs, "--emit", "c", *option)
    assert "set CC to" in refusal("run", net, *inputs, **building_with("no-such-compiler"))
    assert "needs IEEE" in refusal("bench", net, *inputs, **building_with("cc", "-ffast-math"))
