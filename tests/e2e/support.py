import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
FERRULE = ROOT / "build/bin/ferrule"
EXAMPLE = ROOT / "examples/equation_of_state"
SHARED = Path(os.environ.get("FERRULE_SHARED", ROOT.parent / "shared")).resolve()

needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="../shared is missing")
node = helper.make_node


def execute(*words, status=0, **options):
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", timeout=300, **options)
    assert status is None or done.returncode == status, done.stdout + done.stderr
    return done


def fixed_addresses():
    """Words before a command. ThreadSanitizer cannot cope with every kernel's random addresses, and not every
    container lets them go."""
    return ["setarch", "-R"] * (execute("setarch", "-R", "true", status=None).returncode == 0)


def ferrule(*words, **options):
    return execute(FERRULE, *words, **options)


def refusal(*words, **options):
    return ferrule(*words, status=1, **options).stderr


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def save_model(path, nodes, inputs, outputs, weights=None, opset=18, **options):
    """`inputs` maps names to shapes of f32, or to (dtype, shape)."""
    ports = []
    for name, kind in inputs.items():
        dtype, shape = kind if isinstance(kind, tuple) else (np.float32, kind)
        ports.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
        )
    tensors = [numpy_helper.from_array(np.asarray(value), name) for name, value in (weights or {}).items()]
    graph = helper.make_graph(
        nodes, "test", ports, [onnx.ValueInfoProto(name=name) for name in outputs], tensors
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]), path, **options)
    return path


def call(target, folder, *flags, **arrays):
    """The outputs of `ferrule run`, by name."""
    np.savez(folder / "in.npz", **arrays)
    ferrule("run", target, "--inputs", folder / "in.npz", "-o", folder / "out.npz", *flags)
    return dict(np.load(folder / "out.npz"))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def check_results(target, folder, inputs, expected, *flags, rtol=1e-4, atol=2e-5):
    """Calls `target` on positional inputs; types and shapes must match too."""
    results = call(target, folder, *flags, **{f"arr_{i}": x for i, x in enumerate(inputs)})
    assert len(results) == len(expected), list(results)
    wrong = [
        f"{name}: {got.dtype}{got.shape} {got.ravel()[:8]}, not {want.dtype}{want.shape} {want.ravel()[:8]}"
        for (name, got), want in zip(results.items(), expected, strict=True)
        if (got.dtype, got.shape) != (want.dtype, want.shape)
        or not (
            np.allclose(got, want, rtol, atol, equal_nan=True)
            if want.dtype.kind in "fc"
            else np.array_equal(got, want)
        )
    ]
    assert not wrong, "\n".join(wrong)
