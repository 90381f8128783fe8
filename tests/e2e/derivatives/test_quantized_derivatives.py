"""A derivative through a quantised value is refused; any other is what it would be without quantisation."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from derivative_support import check_derivatives, save_export
from onnx import TensorProto
from quantized_support import Builder, Fed, packed

from support import ROOT, call, refusal

FIXTURES = ROOT / "tests/e2e/formats/torch_fixtures"


def refused(model, folder, kind="vjp"):
    message = refusal("compile", model, "-o", folder / "package", "--derive", kind)
    assert "a quantised value has no derivative" in message
    assert "before it was quantised" in message
    return message


@pytest.mark.parametrize("kind", ["jvp", "vjp", "jacobian", "hessian"])
def test_a_round_trip_is_refused(kind, tmp_path):
    b = Builder()
    steps = b.add("QuantizeLinear", Fed(b.normal(3)), b.scales(), is_output=False, name="narrow")
    b.add("Mul", b.add("DequantizeLinear", steps, b.scales(), is_output=False), "x0")
    assert "node 'narrow' (QuantizeLinear)" in refused(b.save(tmp_path), tmp_path, kind)


@pytest.mark.parametrize("to", [TensorProto.INT8, TensorProto.INT16])
def test_a_cast_before_a_dequantization_is_refused(to, tmp_path):
    b = Builder()
    steps = b.add("Cast", b.add("Round", Fed(b.normal(3)), is_output=False), to=to, is_output=False)
    b.add("DequantizeLinear", steps, b.scales(), name="widen")
    assert "node 'widen'" in refused(b.save(tmp_path), tmp_path)


def test_an_index_into_a_quantised_table_has_no_slope(tmp_path):
    b = Builder()
    x, table, scale = b.normal(3), b.steps(3, 3), b.scales()
    index = b.add("ArgMax", Fed(x), keepdims=0, is_output=False)
    row = b.add("DequantizeLinear", b.add("Gather", table, index, is_output=False), scale, is_output=False)
    b.add("Mul", row, "x0")
    got = call(b.save(tmp_path), tmp_path, "--function", "vjp", x0=x, y3_0_cotangent=np.ones_like(x))
    np.testing.assert_allclose(got["x0_cotangent"], table[x.argmax()] * scale, 1e-6)


def test_a_dynamic_scale_does_not_stand_for_the_whole_derivative(tmp_path):
    b = Builder()
    b.add("ms.DynamicQuantizeMatMul", Fed(b.normal(2, 3)), b.steps(3, 4), b.scales())
    assert "DynamicQuantizeMatMul" in refused(b.save(tmp_path), tmp_path)


def test_pytorch_s_operators_are_refused(tmp_path):
    assert "quantized_decomposed" in refused(FIXTURES / "quantized_activations.pt2", tmp_path)


def test_the_ways_out_are_exact(tmp_path):
    """Weights alone are quantised on one path, and the other's input is left out of --wrt."""
    b = Builder()
    steps, scales = b.steps(4, 16) >> 4, b.scales(4, 1)
    y = b.add(
        "ms.MatMulNBits", Fed(b.normal(2, 16)), packed(steps)[:, None], scales, K=16, N=4, block_size=16
    )
    rounded = b.add("QuantizeLinear", Fed(np.float32([1.1, 2, 3, 4])), np.float32(0.5), is_output=False)
    b.outputs.clear()
    b.add("Mul", y, b.add("DequantizeLinear", rounded, np.float32(0.5), is_output=False))
    cotangent = b.normal(2, 4)
    flags = ["--function", "vjp", "--wrt", "x0"]
    got = call(b.save(tmp_path), tmp_path, *flags, **b.inputs, y3_0_cotangent=cotangent)["x0_cotangent"]
    np.testing.assert_allclose(got, cotangent * [1, 2, 3, 4] @ ((steps - 8.0) * scales), 1e-5, 1e-6)


def test_fake_quantization_passes_slopes_straight_through(tmp_path):
    x = np.linspace(-1, 2, 24, dtype=np.float32).reshape(4, 6)
    arrays = {"x_0": x, "x_1": x[0], "x_0_tangent": np.ones_like(x)}
    got = call(FIXTURES / "fake_quantization.pt2", tmp_path, "--function", "jvp", "--wrt", "x_0", **arrays)
    steps = np.rint(x / 0.11) + 3
    np.testing.assert_array_equal(got["result.0_tangent"], (steps >= 0) & (steps <= 15))


WEIGHTS = np.arange(-8, 8, dtype=np.int8).reshape(4, 4)


def narrowed(x):
    return jnp.clip(jnp.round(x * 20), -127, 127).astype(jnp.int8)


def product(steps):
    return jnp.matmul(steps, WEIGHTS, preferred_element_type=jnp.int32)


HAND_WRITTEN = {
    "plain": lambda x: product(narrowed(x)) * 0.05 + x,
    "out of a branch": lambda x: product(jax.lax.cond(x[0] > 0, narrowed, lambda y: narrowed(-y), x)) * 0.05,
    "into a loop": lambda x: jax.lax.scan(
        lambda total, row: (total + row * 0.5, None), 0.0, product(narrowed(x))
    )[0],
    "to a loop's next turn": lambda x: jax.lax.fori_loop(
        0, 5, lambda i, s: (product(s[1]) * 0.05, narrowed(x * i)), (jnp.zeros(4), jnp.zeros(4, jnp.int8))
    )[0],
}


@pytest.mark.parametrize("name", HAND_WRITTEN)
def test_a_hand_written_integer_product_is_refused(name, tmp_path):
    refused(save_export(tmp_path, HAND_WRITTEN[name], [np.ones(4)]), tmp_path)


def test_other_integers_keep_their_derivatives(tmp_path):
    def function(x):
        sums = product(narrowed(x))
        return [
            x * jnp.round(x) + narrowed(x),
            x * product((x > 0).astype(jnp.int8)),
            x[jnp.argmax(sums)] * jnp.where(sums > 0, x, 0),
            x[sums % 4] @ WEIGHTS,
            sums,
        ]

    check_derivatives(tmp_path, function, [np.array([0.3, -1.2, 2.6, 0.9])], "jvp,vjp")
