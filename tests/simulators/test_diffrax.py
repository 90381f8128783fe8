"""Diffrax as it is, with its checks on."""

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule

jax.config.update("jax_enable_x64", True)


def solve(start, damping, most_steps=4096):
    term = diffrax.ODETerm(lambda t, y, mu: jnp.array([y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]]))
    steps = diffrax.PIDController(1e-8, 1e-8)
    return diffrax.diffeqsolve(
        term, diffrax.Tsit5(), 0, 5, 0.1, start, damping, stepsize_controller=steps, max_steps=most_steps
    ).ys[0, 0]


@pytest.mark.parametrize(
    "transform",
    [lambda f: f, lambda f: jax.grad(f, 1), lambda f: lambda y, mu: jax.vmap(f, (None, 0))(y, mu * y)],
)
def test_a_solve_that_may_throw_agrees_with_jax(transform):
    arguments = (np.array([2.0, 0.5]), 1.5)
    np.testing.assert_allclose(
        transform(ferrule.jit(solve))(*arguments), transform(solve)(*arguments), rtol=1e-7
    )


def test_a_solve_that_runs_out_of_steps_raises_its_own_message():
    start, message = np.array([2.0, 0.0]), "The maximum number of solver steps was reached"
    with pytest.raises(ferrule.Error, match=message):
        ferrule.jit(solve, static_argnums=2)(start, 1.5, 4)
    model = ferrule.compile(lambda mu: solve(start, mu, 128), 1.5, derive="vjp")
    np.testing.assert_allclose(
        model.function("vjp")(1.5, 1.0)[1]["mu"], jax.grad(solve, 1)(start, 1.5), rtol=1e-7
    )
    with pytest.raises(ferrule.Error, match=message):
        model.function("vjp")(1e4, 1.0)
