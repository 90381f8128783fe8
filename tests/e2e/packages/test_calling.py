"""Programs outside the checkout that use a package, or the C++ API."""

import json
import re
import shutil

import numpy as np
import pytest

from support import EXAMPLE, ROOT, SHARED, execute, ferrule, needs_shared, node, refusal, save_model

STRICT = ["-Wall", "-Wextra", "-Werror"]
C99 = ["cc", "-std=c99", "-pedantic", *STRICT]
CPP17 = ["c++", "-std=c++17", *STRICT]

# Reads x.bin, writes y.bin, and prints how many allocations 1,000 calls made.
C_PROGRAM = r"""
#include <stdio.h>
#include <stdlib.h>
#include "net.h"

static long allocations;
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_memalign(size_t, size_t);
void* malloc(size_t n) { ++allocations; return __libc_malloc(n); }
void* calloc(size_t n, size_t m) { ++allocations; return __libc_calloc(n, m); }
void* aligned_alloc(size_t a, size_t n) { ++allocations; return __libc_memalign(a, n); }
int posix_memalign(void** p, size_t a, size_t n) { *p = aligned_alloc(a, n); return 0; }

static float x[ROWS * WIDTH], y[OUTPUTS][ROWS];

int main(void) {
  const size_t bytes = (size_t)net_main_workspace_bytes(ROWS);
  ferrule_context context;
  long before;
  int i;
  ferrule_context_init(&context, malloc(bytes), bytes);
  if (fread(x, sizeof x, 1, fopen("x.bin", "rb")) != 1 || allocations == 0) return 1;
  before = allocations;
  for (i = 0; i < 1000; ++i) {
    if (net_main(&context, ROWS, x, ARGUMENTS) != FERRULE_OK) return 2;
  }
  printf("%ld", allocations - before);
  if (net_main(&context, -1, x, ARGUMENTS) != FERRULE_BAD_SIZE || context.message[0] == 0) return 3;
  return fwrite(y, sizeof y, 1, fopen("y.bin", "wb")) != 1;
}
"""


def network(name):
    """The model file, an input, and the framework's outputs with their tolerances."""
    if name == "example":
        table = np.loadtxt(EXAMPLE / "reference.txt", dtype=np.float32)
        return EXAMPLE / "model.onnx", table[:, :2], table[:, 2:].T, (0, 1e-5)
    folder = SHARED / "cases" / name
    case = json.loads((folder / "case.json").read_text())
    want = np.hstack(list(np.load(folder / "expected.npz").values())).T
    return folder / "model.onnx", np.load(folder / "inputs.npz")["arr_0"], want, (case["rtol"], case["atol"])


@pytest.mark.parametrize("name", ["example", pytest.param("qlknn", marks=needs_shared)])
@pytest.mark.parametrize("target", ["net::net", "net::static"])
def test_a_c99_project_calls_a_moved_package_without_allocating(name, target, tmp_path):
    model, x, want, tolerances = network(name)
    ferrule("compile", model, "-o", tmp_path / "net")
    package = (tmp_path / "net").rename(tmp_path / "moved here")
    arguments = ", ".join(f"y[{i}]" for i in range(len(want)))
    sizes = f"enum {{ ROWS = {len(x)}, WIDTH = {x.shape[1]}, OUTPUTS = {len(want)} }};"
    (tmp_path / "main.c").write_text(sizes + C_PROGRAM.replace("ARGUMENTS", arguments))
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(user C)\nfind_package(net REQUIRED)\n"
        f"add_executable(user main.c)\ntarget_link_libraries(user {target})\n"
    )
    execute(*C99, "-fsyntax-only", "-I", package, "main.c", cwd=tmp_path)
    execute("cmake", "-G", "Ninja", "-B", "build", f"-DCMAKE_PREFIX_PATH={package}", cwd=tmp_path)
    execute("cmake", "--build", "build", cwd=tmp_path)
    x.tofile(tmp_path / "x.bin")
    assert execute("build/user", cwd=tmp_path).stdout == "0"
    np.testing.assert_allclose(np.fromfile(tmp_path / "y.bin", "f").reshape(want.shape), want, *tolerances)

    needed = re.findall(r"(\S+) =>", execute("ldd", package / "libnet.so").stdout)
    assert set(needed) <= {"libc.so.6"}
    assert (package / "libnet.so").stat().st_size < model.stat().st_size + 150_000


def build_and_run(source, folder, *flags):
    (folder / "main.cpp").write_text(source)
    execute(*CPP17, "main.cpp", "-o", "main", *flags, cwd=folder)
    return execute("./main", cwd=folder).stdout


def test_the_cpp_header_checks_lengths_and_limits(eos, tmp_path):
    source = r"""
    #include <cstdio>
    #include "eos.hpp"
    int main() {
      eos::Model model({.max_cells = 2});
      for (auto [in, out] : {std::pair{4, 2}, {0, 0}, {6, 3}, {3, 1}, {4, 1}}) try {
        std::vector<float> x(in), p(out), e(out);
        model(x, p, e);
        std::puts("fine");
      } catch (const ferrule::Error& error) {
        std::puts(error.what());
      }
    }"""
    assert build_and_run(source, tmp_path, "-I", eos, eos / "libeos.a").splitlines() == [
        "fine",
        "fine",
        "eos: a size is 3, but the Model was made with max_cells = 2",
        "eos: state needs 2 elements, but has 3",
        "eos: log_pressure needs 2 elements, but has 1",
    ]


def test_hostile_names_stay_text(eos, tmp_path):
    names = [
        'a"b',
        "*/ x /*",
        "class",
        "温度",
        "line\nbreak\\",
        "x.y",
        "x/y",
        "1st",
        "errno",
        "NULL",
        "context",
    ]
    names += [
        "int64_t",
        "??/",
        "@NAME@",
        "${X}",
        "limits_",
        "Span",
        "n",
        "std",
        "ferrule_context",
        "I",
        "FERRULE_OK",
    ]
    nodes = [node("Concat", names, ["return"], axis=0), node("Identity", ["z"], ["z*/"])]
    inputs = {name: ["n" if i else "*/\nint"] for i, name in enumerate(names)} | {"z": (np.complex64, [])}
    model = save_model(tmp_path / "m.onnx", nodes, inputs, ["return", "z*/"])
    package = tmp_path / '2 "odd"'
    ferrule("compile", model, "-o", package)
    manifest = json.loads((package / "manifest.json").read_text())
    assert [port["name"] for port in manifest["functions"][0]["inputs"]] == list(inputs)
    assert manifest["name"] == "model_2_odd"
    execute(*C99, "-fsyntax-only", "-include", "complex.h", "-include", "errno.h", package / "model_2_odd.h")
    source = f"""
    #include <cstdio>
    #include "model_2_odd.hpp"
    #include <ferrule/model.hpp>
    #include "eos.hpp"
    int main() {{
      std::vector<float> x{{2}}, y({len(names)});
      std::vector<std::complex<float>> z{{{{3, 4}}}}, w(1);
      model_2_odd::Model()({"x, " * len(names)} z, y, w);
      std::printf("%g %g %s", y.back(), w[0].imag(), model_2_odd_library()->functions[0]->inputs[4]->name);
    }}"""
    flags = ["-I", package, "-I", eos, "-I", ROOT / "include", package / "libmodel_2_odd.a"]
    assert build_and_run(source, tmp_path, *flags) == "2 4 " + names[4]


@pytest.mark.parametrize("name", ["../up", "a b", "class", "m", "9"])
def test_an_unusable_name_is_refused(name, tmp_path):
    assert "cannot name a package" in refusal(
        "compile", EXAMPLE / "model.onnx", "-o", tmp_path / "p", "--name", name
    )


def test_the_documented_programs_run(eos, tmp_path):
    shutil.copytree(eos, tmp_path / "eos")
    shutil.copy(EXAMPLE / "model.onnx", tmp_path)
    libferrule = ["-L", ROOT / "build/lib", f"-Wl,-rpath,{ROOT}/build/lib", "-lferrule"]
    programs = re.findall(r"```(c|cpp)\n(.*?)```", (ROOT / "docs/calling.md").read_text(), re.DOTALL)
    assert len(programs) == 4
    for _, source in programs:
        flags = libferrule if "compiler.hpp" in source else ["eos/libeos.a", "-ldl"]
        printed = build_and_run(source, tmp_path, "-I", "eos", "-I", ROOT / "include", *flags)
        # Fully ionised hydrogen at 1e-3 kg/m^3 and 1e5 K is an ideal gas of twice the particles.
        assert float(printed) == pytest.approx(np.log10(2 * 8249 * 1e-3 * 1e5), abs=0.02)
