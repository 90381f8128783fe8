import jax
import numpy as np
import pytest
from jax import export
from resident_support import safetensors

from support import SHARED, call, ferrule, needs_shared, node, refusal, save_model

KERNEL = np.arange(6, dtype=np.float32).reshape(2, 3)
BIAS = np.array([0.5, -1, 2], np.float32)
X = np.array([[1, -2], [3, 4]], np.float32)


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    def apply(params, x):
        return x @ params["dense"]["kernel"] + params["dense"]["bias"]

    path = tmp_path_factory.mktemp("params") / "dense"
    path.write_bytes(
        export.export(jax.jit(apply))({"dense": {"kernel": KERNEL, "bias": BIAS}}, X).serialize()
    )
    return path


@pytest.mark.parametrize(
    "spelling", ["params.dense.{}", "params/dense/{}", "params['dense']['{}']", "dense/{}"]
)
def test_arguments_become_weights(tmp_path, dense, spelling):
    arrays = {spelling.format("kernel"): KERNEL, spelling.format("bias"): BIAS.astype(np.float16)}
    np.savez(tmp_path / "weights.npz", **arrays)
    (tmp_path / "weights.safetensors").write_bytes(safetensors(arrays))
    for file in ("weights.npz", "weights.safetensors"):
        ferrule("compile", dense, "--params", tmp_path / file, "-o", tmp_path / "net")
        np.testing.assert_array_equal(call(tmp_path / "net", tmp_path, x=X)["result"], X @ KERNEL + BIAS)


def test_stored_weights_are_replaced(tmp_path):
    model = save_model(
        tmp_path / "m.onnx", [node("MatMul", ["x", "w"], ["y"])], {"x": [2, 2]}, ["y"], {"w": KERNEL}
    )
    np.savez(tmp_path / "weights.npz", w=-KERNEL)
    np.testing.assert_array_equal(
        call(model, tmp_path, "--params", tmp_path / "weights.npz", x=X)["y"], -X @ KERNEL
    )


def test_a_missing_array_gets_a_note(tmp_path, dense):
    (tmp_path / "weights").write_bytes(safetensors({"params.dense.kernel": KERNEL}))
    assert (
        "stay inputs: params.dense.bias" in ferrule("inspect", dense, "--params", tmp_path / "weights").stderr
    )


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (
            safetensors({"params.dense.kernel": KERNEL.T}),
            "f32[3,2], but the model needs f32[2,3]; transpose it",
        ),
        (safetensors({"params.dense.kernal": KERNEL}), "params/dense/kernel"),
        (safetensors({"params.dense.bias": BIAS, "params/dense/bias": BIAS}), "one name"),
        (safetensors({"params.dense.kernel": KERNEL})[:-4], "truncated"),
        (safetensors({"params.dense.kernel": KERNEL})[:20], "truncated"),
        (safetensors({"params.dense.kernel": KERNEL}).replace(b"[2, 3]", b"[2, 2]"), "do not match"),
        (safetensors({"params.dense.kernel": KERNEL}).replace(b"shape", b"shope"), "damaged"),
        (safetensors({}), "no arrays"),
        (b"kernel,1,2,3", "neither an npz nor a safetensors"),
    ],
    ids=range(9),
)
def test_bad_files_are_refused(tmp_path, dense, contents, message):
    (tmp_path / "weights").write_bytes(contents)
    text = refusal("compile", dense, "--params", tmp_path / "weights", "-o", tmp_path / "net")
    assert message in text
    assert str(tmp_path / "weights") in text
    assert not (tmp_path / "net").exists()


@needs_shared
def test_the_shared_case(tmp_path):
    case = SHARED / "cases/separate_params"
    x = list(np.load(case / "inputs.npz").values())[-1]
    got = call(case / "model.jaxexport", tmp_path, "--params", case / "params.npz", x=x)["result"]
    np.testing.assert_allclose(got, np.load(case / "expected.npz")["arr_0"], 1e-4, 1e-5)
    assert "kernel" in refusal(
        "inspect", case / "model.jaxexport", "--params", SHARED / "bad_inputs/transposed_params.npz"
    )
