"""The C ABI of a package for a GPU, and each way in which a device can fail it."""

import os
from pathlib import Path

import numpy as np
import pytest
from device_support import STAND_IN, on_device

from support import execute, ferrule, node, refusal, save_model

HERE = Path(__file__).parent


def make_package(folder, device, *flags, op="Identity"):
    nodes = [
        node("Slice", ["x", "back", "end", "axis", "back"], ["r"]),
        node(op, ["r"], ["s"]),
        node("Add", ["s", "one"], ["y"]),
    ]
    weights = {"back": [-1], "end": [-(2**62)], "axis": [0], "one": np.float32(1)}
    model = save_model(folder / "m.onnx", nodes, {"x": ["n"]}, ["y"], weights)
    ferrule("compile", model, "-o", folder / "net", "--device", device, *flags)
    np.savez(folder / "in.npz", x=np.arange(5000, dtype=np.float32) * 100)
    return folder / "net"


def run_caller(folder, device, libraries, **options):
    package = make_package(folder, device)
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-I", package]
    execute(
        "cc", *flags, HERE / f"{device}_caller.c", package / "libnet.a", *libraries, "-o", folder / "caller"
    )
    assert execute(folder / "caller", **options).stdout == ""


def test_a_cuda_program_keeps_its_context_and_stream_and_can_capture_a_call(tmp_path):
    run_caller(tmp_path, "cuda", [STAND_IN / "libcuda.so.1"], env=on_device())


def test_an_opencl_program_passes_its_own_queue_and_buffers(tmp_path):
    run_caller(tmp_path, "opencl", ["-lOpenCL"])


@pytest.fixture(scope="module")
def cuda_package(tmp_path_factory):
    return make_package(tmp_path_factory.mktemp("cuda"), "cuda")


def failure(package, environment):
    return refusal("run", package, "--inputs", package.parent / "in.npz", env=environment)


@pytest.mark.parametrize(
    ("setting", "value", "words"),
    [
        ("FERRULE_STAND_IN_DEVICES", "0", "CUDA has no device"),
        ("FERRULE_STAND_IN_CAPABILITY", "61", "too old: it has compute capability 6.1"),
        ("FERRULE_STAND_IN_VERSION", "9020", "cannot load the kernels"),
        ("FERRULE_STAND_IN_MEMORY", "30000", "has no room for 20000 more bytes"),
        ("FERRULE_STAND_IN_FAULT", "1", "may come from earlier work"),
        ("FERRULE_DEVICE", "3", "there is no CUDA device 3; there are 1"),
        ("FERRULE_DEVICE", "gpu", "set it to a device's number"),
    ],
)
def test_each_failure_of_cuda_names_its_cause(cuda_package, setting, value, words):
    assert words in failure(cuda_package, on_device(**{setting: value}))


def test_a_library_needs_no_driver_until_it_opens_one(cuda_package, tmp_path):
    assert "NEEDED" not in execute("readelf", "-d", cuda_package / "libnet.so").stdout
    (tmp_path / "libcuda.so.1").write_text("")
    assert "there is no driver" in failure(cuda_package, on_device(LD_LIBRARY_PATH=str(tmp_path)))
    execute("cc", "-shared", "-x", "c", os.devnull, "-o", tmp_path / "libcuda.so.1")
    assert "too old, as it lacks cuInit" in failure(cuda_package, on_device(LD_LIBRARY_PATH=str(tmp_path)))


def test_each_failure_of_opencl_names_its_cause(tmp_path):
    doubles, version, local_memory = "0x1032", "0x103D", "0x1023"
    driver = ["-Wl,--no-as-needed", "/usr/lib/oclgrind/liboclgrind-rt.so", "-Wl,-rpath,/usr/lib/oclgrind"]
    execute("cc", "-shared", "-fPIC", HERE / "lesser_opencl.c", *driver, "-o", tmp_path / "libOpenCL.so.1")

    def without(fact):
        return {**os.environ, "LD_LIBRARY_PATH": str(tmp_path), "DENIED": fact}

    package = make_package(tmp_path, "opencl", "--precision", "f64")
    assert "has no float64" in failure(package, without(doubles))
    assert "too old" in failure(package, without(version))
    assert "OpenCL has no device" in failure(package, {**os.environ, "OCL_ICD_VENDORS": str(tmp_path)})
    # A float32 sine needs no float64, however large its angle.
    package = make_package(tmp_path, "opencl", op="Sin")
    ferrule("run", package, "--inputs", tmp_path / "in.npz", "-o", tmp_path / "out.npz", env=without(doubles))
    want = np.sin(np.load(tmp_path / "in.npz")["x"][::-1].astype(float)) + 1
    np.testing.assert_allclose(np.load(tmp_path / "out.npz")["y"], want, atol=1e-6, rtol=0)
    package = make_package(tmp_path, "opencl", op="Softmax")
    assert "too small" in failure(package, without(local_memory))
