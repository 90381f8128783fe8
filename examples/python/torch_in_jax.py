"""Puts a surrogate from another framework inside a JAX solver, and differentiates through both.

The surrogate here is an ONNX file, as torch.onnx.export writes. `to_jax` takes a .pt2 file likewise, or the
torch.nn.Module itself with an example input.
"""

from pathlib import Path

import jax
import jax.numpy as jnp

import ferrule

surrogate, params = ferrule.to_jax(Path(__file__).resolve().parents[1] / "equation_of_state/model.onnx")


def pressure(density: jax.Array, temperature: jax.Array) -> jax.Array:
    """All three are logarithms."""
    log_pressure: jax.Array = surrogate(params, jnp.stack([density, temperature])[None])[0]
    return log_pressure[0, 0]


def temperature_at(density: jax.Array, wanted: jax.Array) -> jax.Array:
    """By Newton's method."""
    temperature = jnp.array(5.0)
    for _ in range(5):
        value, slope = jax.value_and_grad(pressure, 1)(density, temperature)
        temperature -= (value - wanted) / slope
    return temperature


densities = jnp.linspace(-5, -3, 4)
wanted = densities + 9.3
temperatures, slopes = jax.jit(jax.vmap(jax.value_and_grad(temperature_at, 1)))(densities, wanted)
print("log T", temperatures, "d log T / d log p", slopes)
assert jnp.allclose(jax.vmap(pressure)(densities, temperatures), wanted, atol=1e-4)
assert jnp.allclose(slopes, 1, atol=0.05)  # The gas is wholly ionised, and so ideal.
