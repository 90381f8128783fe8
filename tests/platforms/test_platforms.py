"""QLKNN and its Jacobian from one source package, on other systems. `./dev source` installs their tools."""

import json
import os

import numpy as np
import pytest
from source_support import RESIDENTS, STRICT, checker, emit_residents, sources

from support import SHARED, execute, ferrule, needs_shared

pytestmark = needs_shared
CASE = SHARED / "cases/qlknn"
C99 = ["-std=c99", "-O2", *STRICT]
RUN_WASM = """const { WASI } = require("node:wasi");
const wasi = new WASI({ version: "preview1", returnOnExit: false });
const code = require("node:fs").readFileSync("main.wasm");
const imports = { wasi_snapshot_preview1: wasi.wasiImport };
WebAssembly.instantiate(code, imports).then((made) => wasi.start(made.instance));
"""


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    """The package, with a main.c beside it that checks the case's values."""
    package = tmp_path_factory.mktemp("platforms") / "net"
    ferrule("compile", CASE / "model.onnx", "-o", package, "--emit", "c", "--derive", "batch_jacobian")
    case = json.loads((CASE / "case.json").read_text())
    runs = []
    for run in case["runs"]:
        inputs, expected = (list(np.load(CASE / run[key]).values()) for key in ("inputs", "expected"))
        runs.append((run["function"], [len(inputs[0])], inputs, expected))
    (package.parent / "main.c").write_text(checker(runs, case["rtol"], case["atol"]))
    return package


def program(net):
    return ["-I", net, net.parent / "main.c", *sources(net), "-lm"]


def test_a_windows_dll_under_wine(net, tmp_path):
    compiler = "x86_64-w64-mingw32-gcc"
    cross = [
        "-DCMAKE_SYSTEM_NAME=Windows",
        f"-DCMAKE_C_COMPILER={compiler}",
        f"-DCMAKE_C_FLAGS={' '.join(C99)}",
    ]
    execute("cmake", "-S", net, "-B", tmp_path, "-G", "Ninja", *cross)
    execute("cmake", "--build", tmp_path, "--target", "net_shared")
    execute(compiler, "-I", net, net.parent / "main.c", "libnet.dll", "-o", "main.exe", cwd=tmp_path)
    assert wine(tmp_path) == "0 wrong"


def test_weights_and_state_on_windows(tmp_path):
    net = emit_residents(tmp_path, np.full((24, 24), 0.5, np.float32))
    (tmp_path / "main.c").write_text(RESIDENTS)
    execute("x86_64-w64-mingw32-gcc", *C99, *program(net), "-o", tmp_path / "main.exe")
    assert wine(tmp_path) == "1.5"


def wine(folder):
    settings = os.environ | {"WINEPREFIX": str(folder.parent / "wine"), "WINEDEBUG": "-all"}
    return execute("wine", "main.exe", cwd=folder, env=settings).stdout


def test_webassembly_under_node(net, tmp_path):
    execute("clang-19", "--target=wasm32-wasi", *C99, *program(net), "-o", tmp_path / "main.wasm")
    assert (
        execute("node", "--experimental-wasi-unstable-preview1", "-e", RUN_WASM, cwd=tmp_path).stdout
        == "0 wrong"
    )


@pytest.mark.parametrize(
    ("triple", "emulator"), [("arm-linux-gnueabihf", "qemu-arm"), ("powerpc-linux-gnu", "qemu-ppc")]
)
def test_32_bits_in_either_byte_order_under_qemu(net, tmp_path, triple, emulator):
    execute(f"{triple}-gcc", "-static", *C99, *program(net), "-o", tmp_path / "main")
    assert execute(emulator, tmp_path / "main").stdout == "0 wrong"


def test_neon_under_qemu(net, tmp_path):
    flags = ["--emit", "c", "--target", "aarch64", "--derive", "batch_jacobian"]
    ferrule("compile", CASE / "model.onnx", "-o", tmp_path / "net", *flags)
    (tmp_path / "main.c").write_bytes((net.parent / "main.c").read_bytes())
    execute("aarch64-linux-gnu-gcc", "-static", *C99, *program(tmp_path / "net"), "-o", tmp_path / "main")
    assert execute("qemu-aarch64", tmp_path / "main").stdout == "0 wrong"


def test_tcc(net, tmp_path):
    execute("tcc", "-Wall", "-Werror", *program(net), "-o", tmp_path / "main")
    assert execute(tmp_path / "main").stdout == "0 wrong"


def test_it_compiles_to_mach_o(net, tmp_path):
    """With no SDK, nothing can link or run it."""
    for source in sources(net):
        execute(
            "clang-19",
            "--target=arm64-apple-macos11",
            "-ffreestanding",
            *C99,
            "-c",
            source,
            "-o",
            tmp_path / "part.o",
        )
        assert (tmp_path / "part.o").read_bytes()[:8] == bytes.fromhex("cffaedfe0c000001")
