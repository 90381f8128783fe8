"""An installed Ferrule, as CMake and pkg-config projects use it."""

import os
import shutil

import numpy as np
import pytest

from support import EXAMPLE, ROOT, execute, ferrule, node, save_model

PROJECT = """cmake_minimum_required(VERSION 3.22)
project(User CXX)
find_package(Ferrule 0.1 REQUIRED)
ferrule_add_model(net "my model.onnx" SHARED OPTIONS --dim n=1)
add_executable(user user.cpp)
target_link_libraries(user PRIVATE net Ferrule::loader)
"""
PROGRAM = """#include <cstdio>
#include <ferrule/model.hpp>
#include "net.hpp"
int main() { float x = 2, y; net::Model()(1, &x, &y); std::printf("%g", y); }
"""


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    execute("cmake", "--install", ROOT / "build", "--prefix", folder)
    return folder


def configure(source, build, prefix):
    execute("cmake", "-S", source, "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")


@pytest.mark.parametrize("form", ["library", "c"])
def test_a_model_is_compiled_again_when_it_changes(tmp_path, prefix, form):
    (tmp_path / "CMakeLists.txt").write_text(PROJECT.replace("OPTIONS", f"OPTIONS --emit {form}"))
    (tmp_path / "user.cpp").write_text(PROGRAM)
    for factor in (3, 5):
        nodes = [node("Mul", ["x", "w"], ["y"])]
        save_model(tmp_path / "my model.onnx", nodes, {"x": ["n"]}, ["y"], {"w": np.float32(factor)})
        if factor == 3:
            configure(tmp_path, tmp_path / "build", prefix)
        execute("cmake", "--build", tmp_path / "build")
        assert execute(tmp_path / "build/user").stdout == str(2 * factor)
    assert "no work to do" in execute("cmake", "--build", tmp_path / "build").stdout


def test_the_fortran_example_gives_the_same_bits_on_one_rank_and_on_two(tmp_path, prefix):
    configure(ROOT / "examples/fortran_column", tmp_path, prefix)
    execute("cmake", "--build", tmp_path)
    launcher = [
        "mpirun",
        "--allow-run-as-root",
        "--oversubscribe",
        "--mca",
        "btl",
        "self,vader",
        "--mca",
        "plm_rsh_agent",
        "false",
        "-n",
    ]
    one, two = (execute(*launcher, ranks, tmp_path / "column").stdout for ranks in "12")
    assert "largest error" in one and one == two


def test_a_source_package_is_a_model_too(tmp_path, prefix):
    model = save_model(tmp_path / "m.onnx", [node("Neg", ["x"], ["y"])], {"x": ["n"]}, ["y"])
    ferrule("compile", model, "-o", tmp_path / "my model.onnx", "--name", "net", "--emit", "c")
    (tmp_path / "CMakeLists.txt").write_text(PROJECT.replace(" SHARED OPTIONS --dim n=1", ""))
    (tmp_path / "user.cpp").write_text(PROGRAM)
    configure(tmp_path, tmp_path / "build", prefix)
    execute("cmake", "--build", tmp_path / "build")
    assert execute(tmp_path / "build/user").stdout == "-2"


@pytest.mark.parametrize("form", ["library", "c"])
def test_fortran_gets_the_structures_too(tmp_path, prefix, form):
    save_model(tmp_path / "m.onnx", [node("Neg", ["x"], ["y"])], {"x": []}, ["y"])
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\nproject(User Fortran)\nfind_package(Ferrule REQUIRED)\n"
        f"ferrule_add_model(net m.onnx FORTRAN OPTIONS --emit {form})\n"
        "add_executable(user user.f90)\ntarget_link_libraries(user net)\n"
    )
    (tmp_path / "user.f90").write_text(
        "use net_structs\ntype(net_model) :: model\ntype(net_main_inputs) :: in\n"
        "type(net_main_outputs) :: out\ncall model%init()\nin%x = 2\n"
        "call net_main_call(model, in, out)\nprint *, nint(out%y)\nend\n"
    )
    configure(tmp_path, tmp_path / "build", prefix)
    execute("cmake", "--build", tmp_path / "build")
    assert execute(tmp_path / "build/user").stdout.strip() == "-2"


def test_the_cell_kernel_example(tmp_path, prefix):
    configure(ROOT / "examples/cell_kernel", tmp_path, prefix)
    execute("cmake", "--build", tmp_path)
    assert execute(tmp_path / "cells_openmp").stdout.startswith("4096 of 4096 cells solved")
    assert (tmp_path / "cells_cuda").exists() == bool(shutil.which("nvcc"))


def test_pkg_config_gives_the_flags(tmp_path):
    ferrule("compile", EXAMPLE / "model.onnx", "-o", tmp_path / "eos")
    flags = execute(
        "pkg-config", "--cflags", "--libs", "eos", env=os.environ | {"PKG_CONFIG_PATH": tmp_path / "eos"}
    )
    (tmp_path / "user.c").write_text(
        '#include "eos.h"\nint main(void) { return eos_library()->function_count; }'
    )
    execute("cc", tmp_path / "user.c", *flags.stdout.split(), "-o", tmp_path / "user")
    execute(tmp_path / "user", status=1)
