"""Cortex-M images under QEMU, and the bound on loops that hard deadlines need."""

import json
import re

import jax
import numpy as np
import pytest
from quantized_support import save_small_network
from routine_support import save_routines

from support import EXAMPLE, ROOT, SHARED, call, execute, ferrule, needs_shared, refusal

LAYOUT = """SECTIONS {
  .text 0 : { KEEP(*(.vectors)) *(.text*) *(.rodata*) }
  .bss 0x20000000 : { *(.bss*) }
  /DISCARD/ : { *(.ARM.exidx*) }
}"""
BOARDS = [("cortex-m4f", "mps2-an386"), ("cortex-m7", "mps2-an500")]


def run_image(folder, model, target, board, x, want, has_rows=True):
    ferrule("compile", model, "-o", folder / "model", "--name", "model", "--target", target)
    assert not (folder / "model/libmodel.so").exists()
    numbers = ", ".join(float(number).hex() for number in x.ravel())
    sizes = f"{len(x)}," if has_rows else ""
    (folder / "input.h").write_text(
        f"#define SIZES {sizes}\n#define OUTPUT_COUNT {want.size}\n"
        f"static const float INPUT[] = {{{numbers}}};\n"
    )
    (folder / "layout.ld").write_text(LAYOUT)
    flags = (
        "--target=thumbv7em-none-eabihf -mcpu=cortex-m4 -ffreestanding -nostdlib -fuse-ld=lld -Wl,-e,reset"
    )
    words = [
        *flags.split(),
        "-T",
        "layout.ld",
        "-I.",
        "-Imodel",
        ROOT / "tests/e2e/targets/firmware.c",
        "model/libmodel.a",
    ]
    execute("clang-19", *words, "-o", "image", cwd=folder)
    execute(
        "qemu-system-arm",
        "-M",
        board,
        "-display",
        "none",
        "-nic",
        "none",
        "-semihosting",
        "-kernel",
        "image",
        cwd=folder,
    )
    np.testing.assert_allclose(
        np.fromfile(folder / "out.bin", np.float32).reshape(want.shape), want, 1e-4, 1e-5
    )


@needs_shared
@pytest.mark.parametrize(("target", "board"), BOARDS)
def test_mlp_tiny(tmp_path, target, board):
    folder = SHARED / "cases/mlp_tiny"
    x, want = (np.load(folder / f"{kind}.npz")["arr_0"] for kind in ("inputs", "expected"))
    run_image(tmp_path, folder / "model.onnx", target, board, x, want)


@pytest.mark.parametrize(("target", "board"), BOARDS)
def test_a_softmax_layer(tmp_path, target, board):
    random = np.random.default_rng(0)
    x, weights = random.normal(size=(50, 7)).astype(np.float32), random.normal(size=(7, 9)).astype(np.float32)
    function = jax.jit(lambda x: jax.nn.softmax(x @ weights))
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 7"), np.float32)
    (tmp_path / "f").write_bytes(jax.export.export(function)(spec).serialize())
    run_image(tmp_path, tmp_path / "f", target, board, x, np.asarray(function(x)))


def test_a_quantised_network_has_the_flash_and_ram_that_the_manual_gives(tmp_path):
    model, image, want = save_small_network(tmp_path)
    run_image(tmp_path, model, *BOARDS[0], image, want, has_rows=False)
    sizes = execute("size", "--totals", tmp_path / "model/libmodel.a").stdout.splitlines()[-1].split()
    (function,) = json.loads((tmp_path / "model/manifest.json").read_text())["functions"]
    found = {
        "Flash": int(sizes[0]),
        "Workspace": int(function["workspace_bytes"]),
        "Stack": function["stack_bytes"],
    }
    manual = (ROOT / "docs/narrow.md").read_text()
    for name, size in found.items():
        assert 0.9 < size / 1000 / float(re.search(rf"\| {name}.*\| ([\d.]+) KB \|", manual)[1]) < 1.1, found
    assert sizes[1] == "0"


def test_routines(tmp_path):
    x, want = save_routines(tmp_path / "f", 1)
    run_image(tmp_path, tmp_path / "f", *BOARDS[0], x, want)


def test_bare_metal_code_is_not_run_here(tmp_path):
    np.savez(tmp_path / "in.npz", np.ones((1, 2), np.float32))
    assert "firmware" in refusal(
        "run", EXAMPLE / "model.onnx", "--inputs", tmp_path / "in.npz", "--target", "cortex-m7"
    )


def test_only_loops_that_depend_on_data_are_bounded(tmp_path):
    def function(x, values):
        return jax.lax.while_loop(lambda x: x > 1, lambda x: x / 2, x), jax.numpy.sort(values)

    values = np.arange(300, dtype=np.float32)[::-1]
    (tmp_path / "f").write_bytes(jax.export.export(jax.jit(function))(np.float32(0), values).serialize())
    ferrule("compile", tmp_path / "f", "-o", tmp_path / "net", "--max-iterations", "3")
    halved, ordered = call(tmp_path / "net", tmp_path, x=np.float32(8), values=values).values()
    assert halved == 1 and (ordered == values[::-1]).all()
    np.savez(tmp_path / "in.npz", x=np.float32(9), values=values)
    assert "needs more than 3 iterations" in refusal("run", tmp_path / "net", "--inputs", tmp_path / "in.npz")
