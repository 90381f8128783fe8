"""Where frameworks round differently, a model keeps its own framework's way."""

import jax
import numpy as np
from jax_support import check_against_jax

from support import call, node, save_model

WHOLE_NUMBERS = np.arange(1, 500, dtype=np.float32)


def test_jax_divides_by_a_constant_with_its_reciprocal(tmp_path):
    def function(x):
        return x / 49, jax.numpy.floor(x / 49), x.astype(np.float64) / 1.1

    check_against_jax(tmp_path, function, [WHOLE_NUMBERS], 0)


def test_onnx_divides_exactly(tmp_path):
    nodes = [node("Div", ["x", "c"], ["y"])]
    model = save_model(tmp_path / "model.onnx", nodes, {"x": ["n"]}, ["y"], {"c": np.float32(49)})
    np.testing.assert_array_equal(call(model, tmp_path, x=WHOLE_NUMBERS)["y"], WHOLE_NUMBERS / np.float32(49))


def test_subnormals_are_kept_unless_flushed(tmp_path):
    model = save_model(tmp_path / "model.onnx", [node("Mul", ["x", "x"], ["y"])], {"x": [2]}, ["y"])
    x = np.float32([1e-20, 2])
    np.testing.assert_array_equal(call(model, tmp_path, x=x)["y"], x * x)
    np.testing.assert_array_equal(call(model, tmp_path, "--flush-subnormals", x=x)["y"], [0, 4])
