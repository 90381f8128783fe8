"""ferrule.export, separate weights and state."""

import pickle
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ferrule
from support import contents, ramp

PARAMS = {
    "layers": [{"w": ramp(3, 2) / 5, "b": np.float32([1, -1])}],
    "unused": ramp(2),
    "power": np.int32(2),
}


def predict(params, x):
    layer = params["layers"][0]
    return {"y": jax.nn.relu(x @ layer["w"] + layer["b"]) * params["power"], "best": x.argmax(-1)}


def assert_predicts(function, params, x):
    jax.tree.map(lambda got, want: assert_allclose(got, want, 1e-5), function(x), predict(params, x))


def test_signatures_share_weights_that_can_be_tuned_and_saved(tmp_path):
    signatures = {"one": jax.ShapeDtypeStruct((3,), np.float32), "four": ramp(4, 3)}
    ferrule.export(predict, PARAMS, tmp_path / "net", input_signatures=signatures, with_gradient=True)
    model = ferrule.load(tmp_path / "net")
    assert model.function("one") is model.function("main")
    assert_predicts(model, PARAMS, ramp(3))
    x = ramp(4, 3)
    _, slopes = model.function("four_vjp")(x, {"y": np.ones((4, 2), np.float32), "best": None})
    want = jax.grad(lambda params: predict(params, x)["y"].sum(), allow_int=True)(PARAMS)
    assert_allclose(slopes["params.layers.0.w"], want["layers"][0]["w"], 1e-5)

    tuned = jax.tree.map(lambda array: array * 2, PARAMS)
    for weights in [tuned, {name: array * 2 for name, array in model.weights.items()}]:
        model.set_weights(weights)
        model.save(tmp_path / "net")
        for each in [model, ferrule.load(tmp_path / "net"), pickle.loads(pickle.dumps(model))]:
            assert_predicts(each, tuned, ramp(3))
            assert_predicts(each.function("four"), tuned, x)


@pytest.mark.parametrize("weights", ["embedded", "separate"])
def test_polymorphic_shapes(tmp_path, weights):
    spec = SimpleNamespace(shape=(None, 3), dtype=np.float32)
    options = {"input_signatures": [spec], "polymorphic_shapes": "(b, _)", "weights": weights}
    assert_predicts(ferrule.export(predict, PARAMS, tmp_path / "net", **options), PARAMS, ramp(9, 3))
    assert (tmp_path / "net/params.safetensors").exists() == (weights == "separate")


def test_wrong_weights_are_named_and_change_nothing(tmp_path):
    model = ferrule.export(predict, PARAMS, tmp_path / "net", input_signatures=[ramp(3)])
    doubled = {name: array * 2 for name, array in model.weights.items()}
    for weights, cause in [
        ({**PARAMS, "unused": None}, r"'params\.unused' is missing"),
        ({**doubled, "more": ramp(1)}, "'more' is no weight"),
        ({**doubled, "params.unused": ramp(3)}, r"'params\.unused' must have the shape \(2,\)"),
        ({**doubled, "params.power": np.float32(1)}, r"'params\.power' must be i32"),
    ]:
        with pytest.raises(ferrule.Error, match=cause):
            model.set_weights(weights)
        assert_predicts(model, PARAMS, ramp(3))


def test_a_failed_export_leaves_the_earlier_one(tmp_path):
    ferrule.export(predict, PARAMS, tmp_path / "net", input_signatures=[ramp(3)])
    before = contents(tmp_path / "net")
    traces = iter(range(9))

    def unsteady(params, x):
        return x + next(traces)

    open_rows = SimpleNamespace(shape=(None, 3), dtype=np.float32)
    for fn, options, cause in [
        (predict, {"input_signatures": []}, "input_signatures is empty"),
        (predict, {"input_signatures": [open_rows]}, "name it in polymorphic_shapes"),
        (predict, {"input_signatures": [ramp(2, 3)], "polymorphic_shapes": "b, 4"}, "does not fit"),
        (predict, {"input_signatures": [ramp(2, 3)], "polymorphic_shapes": "b"}, "does not fit"),
        (
            lambda params, x: x,
            {"input_signatures": [ramp(2, 3)], "polymorphic_shapes": "b, b"},
            "on its example",
        ),
        (unsteady, {"input_signatures": [ramp(3)]}, "but JAX gives"),
    ]:
        with pytest.raises(ferrule.Error, match=cause):
            ferrule.export(fn, PARAMS, tmp_path / "net", **options)
    assert contents(tmp_path / "net") == before


def test_state_can_be_read_saved_restored_and_reset(tmp_path):
    def accumulate(total, x):
        return {"total": total + x, "peak": jnp.max(total + x)}

    model = ferrule.compile(accumulate, np.zeros(2, np.float32), ramp(2), state="total=result.total")
    assert model(ramp(2)) == {"peak": 1}
    model.save_state(tmp_path / "state.safetensors")
    copy = pickle.loads(pickle.dumps(model))
    assert model(ramp(2)) == copy(ramp(2)) == {"peak": 2}
    model.restore_state(tmp_path / "state.safetensors")
    assert_array_equal(model.state["total"], [0, 1])
    model.reset_state()
    assert_array_equal(model.state["total"], [0, 0])


def test_donated_arguments_become_state():
    accumulate = jax.jit(lambda x, total: (total + x, total.sum()), donate_argnames="total")
    model = ferrule.compile(accumulate, ramp(3), ramp(3), state="donated", initial_state="zeros")
    assert [model(ramp(3)) for _ in range(3)] == [(0,), (3,), (6,)]
