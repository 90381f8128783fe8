"""A quantised network on each kind of machine, and the instructions that only some CPUs have."""

import json
import re

import numpy as np
import pytest
from device_support import on_device
from emulation_support import emulate, inner_loops
from quantized_support import Builder, Fed, save_small_network

from support import EXAMPLE, call, ferrule

UNSUPPORTED_CPU = 6


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    return save_small_network(tmp_path_factory.mktemp("network"))


@pytest.mark.parametrize(
    ("target", "cpu"),
    [
        ("x86-64-v2", "Nehalem"),
        ("x86-64-v3", "max"),
        ("aarch64", "cortex-a53"),
        ("aarch64+dotprod", "cortex-a76"),
    ],
)
def test_each_cpu_gives_the_reference_exactly(tmp_path, network, target, cpu):
    model, image, want = network
    done = emulate(tmp_path, model, target, [image], "-cpu", cpu)
    assert done.stdout == want.tobytes(), done.stderr


@pytest.mark.parametrize(
    "flags", ["", "--emit c", "--emit c --target native", "--device cuda", "--device opencl"]
)
def test_each_back_end_gives_the_reference_exactly(tmp_path, network, flags):
    model, image, want = network
    np.savez(tmp_path / "in.npz", image)
    ferrule(
        "run",
        model,
        "--inputs",
        tmp_path / "in.npz",
        "-o",
        tmp_path / "out.npz",
        *flags.split(),
        env=on_device(),
    )
    (got,) = np.load(tmp_path / "out.npz").values()
    np.testing.assert_array_equal(got, want)


def test_scales_that_round_give_the_same_steps_with_and_without_fused_multiply_add(tmp_path):
    b = Builder()
    x = b.steps(4096, 64)

    def real(steps, *shape):
        return b.add("DequantizeLinear", steps, b.scales(*shape), is_output=False)

    rows = real(Fed(x))
    y = b.add("Gemm", rows, real(b.steps(64, 64, dtype=np.int8), 64), b.normal(64), is_output=False)
    b.add("QuantizeLinear", b.add("Add", y, rows), np.float32(0.3), np.uint8(128))
    model = b.save(tmp_path)
    fused, plain = (call(model, tmp_path, *flags, x0=x) for flags in ([], ["--emit", "c"]))
    for name, value in fused.items():
        np.testing.assert_array_equal(value, plain[name])


@pytest.mark.parametrize(
    ("target", "instruction", "fewest"),
    [
        ("x86-64-v3", r"vpmaddwd.*ymm", 12),
        ("x86-64-v4", r"vpmaddwd.*zmm", 24),
        ("x86-64-v3+vnni", r"\{vex\}\s+vpdpbusd.*ymm", 12),
        ("x86-64-v4+vnni", r"vpdpbusd.*zmm", 24),
        ("aarch64", r"sadalp\s+v\d+\.4s", 32),
        ("neoverse-n1", r"sdot\s+v\d+\.4s", 24),
        ("cortex-m4f", r"smlad", 8),
    ],
)
def test_inner_loops_use_the_cpus_instruction(tmp_path, target, instruction, fewest):
    b = Builder()
    b.add("MatMulInteger", Fed(b.steps(48, 256)), b.steps(256, 128, dtype=np.int8), np.uint8(3))
    text = ferrule("inspect", b.save(tmp_path), "--after", "codegen", "--target", target).stdout
    products = [body for body in inner_loops(text) if len(re.findall(instruction, body)) >= fewest]
    assert products
    assert target == "cortex-m4f" or not [body for body in products if re.search(r"%rsp|\[sp", body)]


@pytest.mark.parametrize(
    ("target", "cpu", "way_out"),
    [("x86-64-v3+vnni", "Haswell", "x86-64-v3"), ("cortex-a76", "cortex-a53", "aarch64")],
)
def test_a_library_asks_for_an_extension_only_if_it_uses_it(tmp_path, network, target, cpu, way_out):
    model, image, _ = network
    done = emulate(tmp_path, model, target, [image], "-cpu", cpu)
    assert done.returncode == UNSUPPORTED_CPU
    assert f"which this CPU lacks; compile the model with --target {way_out}" in done.stderr.decode()
    done = emulate(tmp_path, EXAMPLE / "model.onnx", target, [np.ones((2, 2), np.float32)], "-cpu", cpu)
    assert done.returncode == 0, done.stderr
    assert "+" not in json.loads((tmp_path / "model/manifest.json").read_text())["target"]
