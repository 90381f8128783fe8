"""Runs a library under QEMU, with no C library, and finds the loops of its assembly."""

import re
import subprocess

import numpy as np

from support import ROOT, execute, ferrule


def emulate(folder, model, target, inputs, *qemu_flags, options=()):
    architecture = "x86_64" if target.startswith("x86") else "aarch64"
    package, program = folder / "model", folder / "program"
    ferrule("compile", model, "-o", package, "--name", "model", "--target", target, *options)
    flags = f"--target={architecture}-linux-gnu -ffreestanding -nostdlib -static"
    flags += " -fuse-ld=lld -Wl,-e,start -mstackrealign"
    caller = ROOT / "tests/e2e/targets/freestanding_caller.c"
    execute("clang-19", *flags.split(), "-I", package, caller, package / "libmodel.a", "-o", program)
    extents = np.array([extent for array in inputs for extent in array.shape], np.int64)
    message = b"".join(array.tobytes() for array in [extents, *inputs])
    return subprocess.run(
        [f"qemu-{architecture}", *qemu_flags, program], input=message, capture_output=True, timeout=120
    )


def inner_loops(assembly):
    blocks = re.split(r"^(\.LBB\w+):.*$", assembly, flags=re.MULTILINE)
    pairs = zip(blocks[1::2], blocks[2::2], strict=True)
    return [body[: body.index(label)] for label, body in pairs if label in body]
