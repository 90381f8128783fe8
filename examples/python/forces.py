"""The forces of a potential with a cutoff, for any number of atoms, in a run of molecular dynamics.

Only the energy is written down. `vjp` gives it together with its gradient, in one native call.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

import ferrule

jax.config.update("jax_enable_x64", True)
CUTOFF, BOX, STEP = 2.5, 5.6, 0.002


def energy(positions: jax.Array) -> jax.Array:
    """Lennard-Jones in a periodic box, tapered so that the force too is 0 at the cutoff."""
    offsets = positions[:, None] - positions
    offsets -= BOX * jnp.round(offsets / BOX)
    squares = (offsets**2).sum(-1)
    is_near = (squares < CUTOFF**2) & ~jnp.eye(positions.shape[0], dtype=bool)
    # An atom's distance from itself is 0, but the inner `where` keeps JAX's gradient free of 0 * inf.
    squares = jnp.where(is_near, squares, 1)
    pairs = 4 * (squares**-6 - squares**-3) * (1 - squares / CUTOFF**2) ** 2
    return jnp.where(is_near, pairs, 0).sum() / 2


model = ferrule.compile(energy, np.zeros((8, 3)), polymorphic_shapes="atoms, _", derive="vjp", name="forces")
vjp = model.function("vjp")


def energy_and_forces(positions: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
    value, slopes = vjp(positions, cotangent=-1.0)  # The forces are the gradient times -1.
    return float(value), slopes["positions"]


positions = np.array(list(itertools.product(range(5), repeat=3))) * BOX / 5
velocities = np.random.default_rng(0).normal(size=positions.shape)
potential, forces = energy_and_forces(positions)
start = potential + (velocities**2).sum() / 2
for _ in range(500):  # Velocity Verlet.
    velocities += STEP / 2 * forces
    positions += STEP * velocities
    potential, forces = energy_and_forces(positions)
    velocities += STEP / 2 * forces
end = potential + (velocities**2).sum() / 2

print(f"total energy {start:.3f} at the start, {end:.3f} at the end")
assert abs(end - start) < 1e-3 * len(positions)
np.testing.assert_allclose(forces, -jax.jit(jax.grad(energy))(positions), atol=1e-9)
model.save("forces")  # For C, C++ and Fortran: the function is forces_vjp.
