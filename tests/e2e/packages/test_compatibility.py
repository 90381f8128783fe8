"""What a release stored still opens, and programs written for it still work. See releases/store.py."""

import json
import os
import platform
import shutil
import sys
import tarfile

import numpy as np
import pytest
from serve_support import Server

from support import ROOT, call, execute, ferrule

RELEASES = ROOT / "tests/e2e/packages/releases"
pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the stored packages are for x86-64")


@pytest.fixture(scope="module", params=sorted(RELEASES.glob("*.tar.xz")), ids=lambda path: path.name)
def ages(request, tmp_path_factory):
    """The stored files, and a copy in which the same commands have made the packages anew."""
    old = tmp_path_factory.mktemp("old")
    with tarfile.open(request.param) as archive:
        archive.extractall(old, filter="data")
    new = shutil.copytree(old, tmp_path_factory.mktemp("new") / "files")
    for line in (old / "commands").read_text().splitlines():
        ferrule(*line.split(), cwd=new)
    return {"old": old, "new": new}


def libraries(folder):
    return [folder / "smooth/libsmooth.a", folder / "select/libpicker.a"]


@pytest.mark.parametrize(("headers", "code"), [("old", "new"), ("new", "old"), ("new", "new")])
def test_c_and_fortran_callers(ages, headers, code, tmp_path):
    includes = [f"-I{ages[headers] / name}" for name in ["smooth", "select"]]
    flags = ["-std=c99", "-Wall", "-Werror", *includes]
    execute("cc", *flags, RELEASES / "caller.c", *libraries(ages[code]), "-o", tmp_path / "c")
    execute(tmp_path / "c", cwd=ages["old"])
    sources = [ages[headers] / "smooth/smooth.f90", RELEASES / "caller.f90"]
    execute("gfortran", *sources, *libraries(ages[code]), "-o", "fortran", cwd=tmp_path)
    execute(tmp_path / "fortran", cwd=ages["old"])


@pytest.mark.parametrize(("picker", "smooth", "loader"), [("old", "new", "new"), ("new", "old", "old")])
def test_cpp_caller_with_headers_of_both_ages(ages, picker, smooth, loader, tmp_path):
    """The loader meets the packages of the other age."""
    includes = [
        ages[picker] / "select",
        ages[smooth] / "smooth",
        (ROOT if loader == "new" else ages["old"]) / "include",
    ]
    flags = ["-std=c++20", "-Wall", "-Werror", *(f"-I{folder}" for folder in includes)]
    execute("c++", *flags, RELEASES / "caller.cpp", *libraries(ages["new"]), "-ldl", "-o", tmp_path / "main")
    execute(tmp_path / "main", cwd=ages[picker])


def test_cpp_caller_of_the_compiler(ages, tmp_path):
    library = ROOT / "build/lib"
    flags = ["-std=c++17", f"-I{ROOT / 'include'}", f"-L{library}", "-lferrule", f"-Wl,-rpath,{library}"]
    execute("c++", RELEASES / "compiling.cpp", *flags, "-o", tmp_path / "main")
    execute(tmp_path / "main", cwd=ages["old"])


@pytest.mark.parametrize("age", ["old", "new"])
def test_python_caller(ages, age):
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "build/python"), "FERRULE_CACHE_DIR": ""}
    execute(sys.executable, RELEASES / "caller.py", cwd=ages[age], env=environment)


def test_the_command_and_the_server_open_stored_packages(ages, tmp_path):
    assert call(ages["old"] / "smooth", tmp_path, x=np.float32(8))["result.error"] == 4
    assert "places: i64[1,<=n]" in ferrule("inspect", ages["old"] / "select").stdout
    with Server(ages["old"] / "smooth", ages["old"] / "select", "--timeout", "20") as server:
        assert server.predict("smooth", inputs=8) == {"outputs": 4}
        request = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [2], "data": [0, 2]}]}
        outputs = server.post("/v2/models/select/infer", json=request)["outputs"]
        assert [(y["shape"], y["data"]) for y in outputs] == [([1, 1], [1]), ([2], [0, 6])]


@pytest.mark.parametrize("package", ["smooth", "select"])
def test_manifests_keep_their_keys_and_signatures(ages, package):
    old, new = (json.loads((ages[age] / package / "manifest.json").read_text()) for age in ["old", "new"])
    assert old.keys() <= new.keys()
    for key in ["format", "format_version", "abi_version", "separate_weights", "state"]:
        assert old[key] == new[key]
    assert old["files"] == [name for name in new["files"] if name in old["files"]]
    for before, after in zip(old["functions"], new["functions"], strict=True):
        assert all(before[key] == after[key] for key in ["name", "symbol", "sizes", "inputs", "outputs"])
