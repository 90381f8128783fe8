"""Trains a surrogate for the equation of state of partly ionised hydrogen, and exports it to ONNX.

The Saha equation gives the ionised share of the gas. From log10 of the density (kg/m^3) and of the
temperature (K), the network predicts log10 of the pressure (Pa) and of the specific energy (J/kg).

Needs jax and onnx. Writes model.onnx and reference.txt, which holds JAX's values, beside itself.
"""

from itertools import pairwise
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from onnx import helper, numpy_helper

Layers = list[tuple[jax.Array, jax.Array]]

LOW, HIGH = np.array([-6.0, 3.5], np.float32), np.array([0.0, 5.5], np.float32)
INPUT_CENTRE, INPUT_SPREAD = (HIGH + LOW) / 2, (HIGH - LOW) / 4
OUTPUT_CENTRE, OUTPUT_SPREAD = np.array([5.5, 9.0], np.float32), np.array([2.0, 0.6], np.float32)
WIDTHS = [2, 32, 32, 32, 2]
STEPS = 20_000


def saha(state: jax.Array) -> jax.Array:
    """The physics that the network stands in for."""
    density, temperature = 10 ** state[:, 0], 10 ** state[:, 1]
    gas_constant, ionisation_temperature = 8249.0, 157_807.0
    ratio = 4.04e-6 * temperature**1.5 * jnp.exp(-ionisation_temperature / temperature) / density
    ionised = 2 / (1 + jnp.sqrt(1 + 4 / ratio))
    thermal = (1 + ionised) * gas_constant * temperature
    energy = 1.5 * thermal + ionised * gas_constant * ionisation_temperature
    return jnp.log10(jnp.stack([density * thermal, energy], axis=1))


def predict(layers: Layers, state: jax.Array) -> jax.Array:
    x = (state - INPUT_CENTRE) / INPUT_SPREAD
    for kernel, bias in layers[:-1]:
        x = jnp.tanh(x @ kernel + bias)
    kernel, bias = layers[-1]
    return (x @ kernel + bias) * OUTPUT_SPREAD + OUTPUT_CENTRE


def sample(seed: int | jax.Array, count: int) -> jax.Array:
    return jax.random.uniform(jax.random.key(seed), (count, 2), minval=LOW, maxval=HIGH)


def loss(layers: Layers, state: jax.Array) -> jax.Array:
    return jnp.mean((predict(layers, state) - saha(state)) ** 2)


def adam_step(step: jax.Array, carry: tuple[Layers, Layers, Layers]) -> tuple[Layers, Layers, Layers]:
    layers, mean, square = carry
    gradient = jax.grad(loss)(layers, sample(step, 128))
    mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, gradient)
    square = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, square, gradient)
    rate = 5e-3 * (1 - step / STEPS) * jnp.sqrt(1 - 0.999**step) / (1 - 0.9**step)
    layers = jax.tree.map(lambda w, m, s: w - rate * m / (jnp.sqrt(s) + 1e-8), layers, mean, square)
    return layers, mean, square


def train() -> Layers:
    layers = [
        (jax.random.normal(jax.random.key(i), (rows, columns)) / rows**0.5, jnp.zeros(columns))
        for i, (rows, columns) in enumerate(pairwise(WIDTHS))
    ]
    zeros = jax.tree.map(jnp.zeros_like, layers)
    trained: Layers = jax.lax.fori_loop(1, STEPS, adam_step, (layers, zeros, zeros))[0]
    return trained


def to_onnx(layers: Layers) -> onnx.ModelProto:
    nodes: list[onnx.NodeProto] = []
    weights: list[onnx.TensorProto] = []

    def apply(operator: str, x: str, **arrays: jax.typing.ArrayLike) -> str:
        weights.extend(numpy_helper.from_array(np.asarray(array), name) for name, array in arrays.items())
        nodes.append(helper.make_node(operator, [x, *arrays], [f"{operator.lower()}_{len(nodes)}"]))
        return str(nodes[-1].output[0])

    x = apply("Div", apply("Sub", "state", input_centre=INPUT_CENTRE), input_spread=INPUT_SPREAD)
    for i, (kernel, bias) in enumerate(layers):
        x = apply("Gemm", x, **{f"layer{i}.kernel": kernel, f"layer{i}.bias": bias})
        if i + 1 < len(layers):
            x = apply("Tanh", x)
    x = apply("Add", apply("Mul", x, output_spread=OUTPUT_SPREAD), output_centre=OUTPUT_CENTRE)
    nodes.append(helper.make_node("Split", [x], ["log_pressure", "log_energy"], axis=1, num_outputs=2))

    def port(name: str, width: int) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["cells", width])

    outputs = [port("log_pressure", 1), port("log_energy", 1)]
    graph = helper.make_graph(nodes, "equation_of_state", [port("state", 2)], outputs, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)


def main() -> None:
    folder = Path(__file__).parent
    layers = train()
    print(f"RMS error against the physics: {loss(layers, sample(STEPS, 10_000)) ** 0.5:.2g} dex")
    onnx.save(to_onnx(layers), folder / "model.onnx")
    state = sample(0, 64)
    np.savetxt(folder / "reference.txt", jnp.hstack([state, predict(layers, state)]), fmt="%.9g")


if __name__ == "__main__":
    main()
