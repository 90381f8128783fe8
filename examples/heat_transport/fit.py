"""Trains a surrogate for the heat flux in a plasma, and exports it from JAX with its VJP.

The diffusivity grows with the temperature, and steeply once the gradient passes a threshold, as turbulence
sets in. All quantities are dimensionless. Needs jax and scipy. Writes model.jaxexport beside itself.
"""

from itertools import pairwise
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize
from jax import export
from jax.flatten_util import ravel_pytree

Layers = list[tuple[jax.Array, jax.Array]]

LOW, HIGH = (0.8, -8.0), (5.0, 2.0)  # Of the temperature, and of its gradient.
WIDTHS = [2, 16, 16, 1]


def physics(temperature: jax.Array, gradient: jax.Array) -> jax.Array:
    """The logarithm of the diffusivity that the network stands in for."""
    turbulence = jax.nn.softplus(4 * (-gradient / temperature - 1.5))
    return jnp.log(0.2 * temperature**1.5 * (1 + turbulence))


def network(layers: Layers, temperature: jax.Array, gradient: jax.Array) -> jax.Array:
    x = jnp.stack([(temperature - 3) / 2, (gradient + 3) / 4], axis=1)
    for kernel, bias in layers[:-1]:
        x = jnp.tanh(x @ kernel + bias)
    kernel, bias = layers[-1]
    return (x @ kernel + bias)[:, 0]


def train() -> Layers:
    random = np.random.default_rng(0)
    samples = jnp.asarray(random.uniform(LOW, HIGH, (2000, 2)).T)
    start, unflatten = ravel_pytree(
        [(random.normal(size=(m, n)) / m**0.5, np.zeros(n)) for m, n in pairwise(WIDTHS)]
    )

    def loss(flat: jax.Array) -> jax.Array:
        return jnp.mean((network(unflatten(flat), *samples) - physics(*samples)) ** 2)

    best = scipy.optimize.minimize(
        jax.jit(jax.value_and_grad(loss)), start, jac=True, method="BFGS", options={"maxiter": 400}
    )
    print(f"RMS error of the diffusivity: {best.fun**0.5:.1%}")
    layers: Layers = unflatten(jnp.asarray(best.x))
    return layers


def main() -> None:
    layers = train()

    def heat_flux(temperature: jax.Array, gradient: jax.Array) -> dict[str, jax.Array]:
        return {"flux": -jnp.exp(network(layers, temperature, gradient)) * gradient}

    # The first line keeps local paths out of the file.
    jax.config.update("jax_traceback_in_locations_limit", 0)
    faces = export.symbolic_args_specs(jnp.zeros(1), "faces")
    exported = export.export(jax.jit(heat_flux))(faces, faces)
    Path(__file__).with_name("model.jaxexport").write_bytes(exported.serialize(vjp_order=1))


if __name__ == "__main__":
    main()
