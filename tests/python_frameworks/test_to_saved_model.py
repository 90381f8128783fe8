"""ferrule.to_saved_model, read back by TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import ferrule
from support import EXAMPLE


def test_results_gradients_and_reuse(tmp_path):
    for _ in range(2):
        ferrule.to_saved_model(EXAMPLE / "model.onnx", tmp_path / "saved")
    model = tf.saved_model.load(str(tmp_path / "saved"))
    table = np.loadtxt(EXAMPLE / "reference.txt", np.float32)
    x = tf.constant(table[:, :2])
    served = model.signatures["serving_default"](state=x[:3])
    assert_allclose(served["output_1"], table[:3, 3:], 1e-5)
    with tf.GradientTape() as tape:
        tape.watch(x)
        outputs = model(x)
    assert_allclose(np.hstack(outputs), table[:, 2:], 1e-5)
    assert len(model.trainable_variables) == len(model.variables) == 12
    assert model.regularization_losses == []

    kernel = next(variable for variable in model.variables if "layer0.kernel" in variable.name)
    native = ferrule.compile(EXAMPLE / "model.onnx", derive="vjp", wrt="state,layer0.kernel")
    _, slopes = native.function("vjp")(x, [np.ones_like(y) for y in outputs])
    for got, want in zip(tape.gradient(outputs, [x, kernel]), slopes.values(), strict=True):
        assert_allclose(got, want, 1e-3, 1e-4)


def test_other_files_are_never_replaced(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ferrule.Error, match="something other than a SavedModel"):
        ferrule.to_saved_model(EXAMPLE / "model.onnx", tmp_path)
