"""Whole programs on the stand-in for CUDA's driver, on PoCL and under Oclgrind, against their frameworks."""

import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from device_support import on_device, under_oclgrind
from jax import export

from support import EXAMPLE, FERRULE, ROOT, SHARED, execute, ferrule, needs_shared, refusal

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def save(folder, function, *inputs):
    """The words that run it, and compare the results with JAX's."""
    (folder / "m.jaxexport").write_bytes(export.export(jax.jit(function))(*inputs).serialize())
    np.savez(folder / "in.npz", *inputs)
    np.savez(folder / "want.npz", *jax.tree.leaves(jax.jit(function)(*inputs)))
    return [
        "run",
        folder / "m.jaxexport",
        "--inputs",
        folder / "in.npz",
        "--expect",
        folder / "want.npz",
        "--atol",
        "1e-3",
    ]


def routines(x, a):
    square = a @ a.mT + jnp.eye(a.shape[-1], dtype=a.dtype)
    return (
        jnp.sort(x),
        jax.lax.top_k(x, 3),
        jnp.abs(jnp.fft.rfft(x)),
        jnp.linalg.solve(square, a),
        jnp.linalg.cholesky(square),
        jnp.linalg.eigvalsh(square),
        jnp.linalg.svd(a, compute_uv=False),
    )


def test_sorts_transforms_and_factorisations_run_on_the_device(tmp_path):
    ferrule(*save(tmp_path, routines, normal(2, 202), normal(2, 9, 9)), "--device", "cuda", env=on_device())


def newton(target):
    def step(state):
        return 0.5 * (state[0] + target / state[0]), state[1] + 1

    return jax.lax.while_loop(
        lambda s: jnp.abs(s[0] ** 2 - target).max() > 1e-3, step, (target, jnp.int32(0))
    )


@pytest.mark.parametrize("width", [3, 400])
def test_a_mapped_solver_is_one_launch_with_no_wait_in_it(tmp_path, width):
    words = save(tmp_path, jax.vmap(newton), np.exp(normal(20, width)))
    ferrule(*words, "--device", "cuda", env=on_device(FERRULE_STAND_IN_COUNTS=str(tmp_path / "counts")))
    assert json.loads((tmp_path / "counts").read_text())["launches"] == 1


def test_oclgrind_finds_no_fault_in_the_kernels_that_share_memory(tmp_path):
    environment = under_oclgrind(tmp_path)
    tests = ":".join(f"Devices/*{word}*/opencl" for word in ("Convolution", "Groups", "Small", "ALongLine"))
    done = execute(ROOT / "build/bin/ferrule_tests", f"--gtest_filter={tests}", env=environment)
    assert "PASSED  ] 4 tests" in done.stdout
    assert done.stderr == ""


def test_the_general_eigenproblem_is_refused_by_name(tmp_path):
    words = save(tmp_path, jnp.linalg.eigvals, normal(5, 5))
    assert "eigenproblem" in refusal(*words, "--device", "cuda")


@pytest.mark.parametrize("flags", ["--threads=2", "--emit=c", "--flush-subnormals", "--target=cortex-m7"])
def test_options_that_do_not_suit_a_gpu_are_refused(tmp_path, flags):
    message = refusal("compile", EXAMPLE / "model.onnx", "-o", tmp_path / "net", "--device", "cuda", flags)
    assert "--device cuda does not go with" in message
    assert not (tmp_path / "net").exists()


def test_inspect_prints_the_kernels():
    def kernels(device):
        return ferrule("inspect", EXAMPLE / "model.onnx", "--device", device, "--after", "device").stdout

    assert ".visible .entry kernel0(" in kernels("cuda")
    assert "__kernel" in kernels("opencl")
    assert "add --device" in refusal("inspect", EXAMPLE / "model.onnx", "--after", "device")


def test_a_profile_has_a_row_for_each_launch(tmp_path):
    words = save(tmp_path, lambda a: jnp.tanh(a @ a.T) @ a, normal(400, 400))[1:4]
    report = ferrule("bench", *words, "--device", "opencl", "--profile").stdout
    assert report.count("dot f32[400,400]") == 2


@needs_shared
@pytest.mark.parametrize(
    ("model", "function", "flags"),
    [
        ("qlknn/model.onnx", "main", []),
        ("mlp_6x256/model.onnx", "main", []),
        ("mlp_surrogate/model.jaxexport", "batch_jacobian", ["--derive", "batch_jacobian"]),
        ("kalman_filter/model.jaxexport", "main", []),
        ("cartpole_rollout/model.jaxexport", "main", ["--batch", "*"]),
        ("cartpole_rollout/model.jaxexport", "main", ["--batch", "*", "--dim", "batch=70"]),
    ],
)
def test_a_call_is_one_launch(tmp_path, model, function, flags):
    """Both as a package, whose sizes are open, and as a file that is compiled for the sizes at hand."""
    model = SHARED / "cases" / model
    case = json.loads((model.parent / "case.json").read_text())
    run = next(run for run in case["runs"] if run["function"] == function)
    for name in ("inputs", "expected"):
        arrays = np.load(model.parent / run[name]).values()
        np.savez(tmp_path / name, *[np.stack([x] * 70) if "--batch" in flags else x for x in arrays])
    ferrule("compile", model, "-o", tmp_path / "net", "--device", "cuda", *flags)
    words = [
        "--function",
        function,
        "--inputs",
        tmp_path / "inputs.npz",
        "--expect",
        tmp_path / "expected.npz",
    ]
    words += ["--rtol", str(case["rtol"]), "--atol", str(case["atol"])]
    for target in ([tmp_path / "net"], [model, "--device", "cuda", *flags]):
        ferrule("run", *target, *words, env=on_device(FERRULE_STAND_IN_COUNTS=str(tmp_path / "counts")))
        assert json.loads((tmp_path / "counts").read_text())["launches"] == 1


@needs_shared
@pytest.mark.parametrize(
    ("device", "cases"),
    [
        ("opencl", ["cases/mlp_tiny", "cases/newton_switch", "cases/separate_params"]),
        ("cuda", ["cases/flax_cnn", "cases/indexing", "cases/empty_arrays", "*/batched_nms"]),
    ],
)
def test_cases_give_their_frameworks_results(device, cases):
    folders = [next(SHARED.glob(case)) for case in cases]
    words = [
        SHARED / "run_cases.py",
        FERRULE,
        *folders,
        "--models",
        "^model.(onnx|jaxexport)$",
        f"--options=--device {device}",
    ]
    assert " 0 failed" in execute(sys.executable, *words, env=on_device()).stdout
