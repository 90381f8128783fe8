"""Compiles a small plasma simulator into the package `plasma`, for simulate.cpp: make_package.py FOLDER.

    python make_package.py plasma
    c++ -std=c++17 -I plasma simulate.cpp plasma/libplasma.a -o simulate && ./simulate

Both print the same run: this one by JAX, and that one with no Python.
"""

import sys
from typing import NamedTuple

import jax
import jax.numpy as jnp

import ferrule

CELLS = 32
RADIUS = (jnp.arange(CELLS) + 0.5) / CELLS


class Species(NamedTuple):
    T: jax.Array
    diffusivity: jax.Array


class State(NamedTuple):
    t: jax.Array
    species: list[Species]


class Controls(NamedTuple):
    dt: float
    heating: list[float]
    """For each species."""


def diffuse(species: Species, source: jax.Array, dt: float) -> Species:
    """One implicit step, with no flux at the axis and a cold edge."""
    coupling = jnp.full(CELLS, dt * species.diffusivity * CELLS**2)
    lower, upper = -coupling.at[0].set(0), -coupling.at[-1].set(0)
    diagonal = 1 + coupling - lower
    right = species.T + dt * source
    return species._replace(T=jax.lax.linalg.tridiagonal_solve(lower, diagonal, upper, right[:, None])[:, 0])


def step(state: State, controls: Controls) -> dict[str, State | jax.Array]:
    mean = sum(each.T for each in state.species) / len(state.species)
    species = [
        diffuse(each, power * jnp.exp(-10 * RADIUS**2) + mean - each.T, controls.dt)
        for each, power in zip(state.species, controls.heating, strict=True)
    ]
    energy = jnp.stack([each.T for each in species]).mean(axis=1).sum()
    return {"state": State(state.t + controls.dt, species), "energy": energy}


def main() -> None:
    state = State(jnp.float32(0), [Species(2 * (1 - RADIUS**2), jnp.float32(chi)) for chi in (1.0, 0.4)])
    controls = Controls(dt=0.01, heating=[5.0, 0.0])

    # The state stays in the library from call to call, and starts as the example.
    model = ferrule.compile(
        step, state, controls, name="plasma", state="state=result.state", initial_state="examples"
    )
    model.save(sys.argv[1])

    jitted = jax.jit(step)
    for turn in range(1, 101):
        result = jitted(state, controls._replace(heating=[5.0, 0.0 if turn <= 50 else 8.0]))
        state = result["state"]
        if turn == 75:
            state.species[0] = state.species[0]._replace(T=state.species[0].T.at[:8].multiply(0.5))
        if turn % 25 == 0:
            on_axis = " ".join(f"{each.T[0]:.5f}" for each in state.species)
            print(f"t {state.t:.2f} energy {result['energy']:.5f} T {on_axis}")


if __name__ == "__main__":
    main()
