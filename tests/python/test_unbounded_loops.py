"""With `max_iterations`, reverse mode goes through loops that have no bound. JAX's forward mode judges it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose

import ferrule

pytestmark = pytest.mark.filterwarnings("ignore:this file lacks")


def halved(x):
    """It takes as many turns as x[0] has binary digits."""
    return lax.while_loop(lambda y: y[0] >= 1, lambda y: y / 2 + jnp.sin(y) * (jnp.arange(3) > 0), x)


def nested(x):
    def step(y):
        return halved(4 * y) + y / 4

    return lax.scan(lambda y, _: (lax.while_loop(lambda y: y[0] > 1.5, step, y + 2), y), x, length=2)[0]


def in_a_branch(x):
    return lax.cond(x[1] > 0, halved, jnp.cos, x)


def points(count):
    return (np.random.default_rng(0).uniform([0, -1, -1], [40, 1, 1], (count, 3))).astype(np.float32)


@pytest.mark.parametrize("function", [halved, nested, in_a_branch])
def test_vjp_and_hessian(function):
    model = ferrule.compile(function, points(1)[0], derive="vjp,hessian", max_iterations=12)
    weight = np.array([1, -2, 3], np.float32)
    slope = jax.jacfwd(lambda x: function(x) @ weight)
    wanted = jax.jit(lambda x: (function(x), slope(x), jax.jacfwd(slope)(x)))
    for x in points(10):
        y, slopes = model.function("vjp")(x, weight)
        got = y, slopes["x"], model.function("hessian")(x, weight)[1]["x"]["x"]
        for ours, theirs in zip(got, wanted(x), strict=True):
            assert_allclose(ours, theirs, 1e-3, 1e-4)


def test_the_bound_is_that_of_main():
    model = ferrule.compile(halved, points(1)[0], derive="vjp", batch="x", max_iterations=5)
    x, ones = np.array([[0.5, 1, 1], [31, 1, 1]], np.float32), np.ones((2, 3), np.float32)
    assert_allclose(model.function("vjp")(x, ones)[1]["x"][:, 0], [1, 1 / 32])
    x[1, 0] = 32
    for call in (lambda: model(x), lambda: model.function("vjp")(x, ones)):
        with pytest.raises(ferrule.Error, match=r"test_unbounded_loops\.py.* more than 5 iterations"):
            call()


def test_a_loop_whose_turns_follow_from_constants_is_never_cut_short():
    def function(x):
        return lax.while_loop(lambda s: s[0] < 100, lambda s: (2 * s[0], 3 * s[1]), (1.0, x))[1]

    vjp = ferrule.compile(function, 1.0, derive="vjp", max_iterations=7).function("vjp")
    assert vjp(1.0, 1.0)[1]["x"] == 3**7
    with pytest.raises(ferrule.Error, match="more than 6 iterations"):
        ferrule.compile(function, 1.0, derive="vjp", max_iterations=6).function("vjp")(1.0, 1.0)


def test_the_error_offers_the_bound():
    with pytest.raises(ferrule.Error, match="--max-iterations N"):
        ferrule.compile(halved, points(1)[0], derive="vjp")


def test_a_bound_so_large_that_the_tape_has_checkpoints():
    def function(x):
        return lax.while_loop(lambda y: y[0] >= 1, lambda y: 0.99 * y + 0.001 * jnp.sin(y), x)

    x, ones = np.linspace(30, 40, 2000, dtype=np.float32), np.ones(2000, np.float32)
    model = ferrule.compile(function, x, derive="vjp", max_iterations=20_000)
    assert model.function("vjp")._entry["workspace_bytes"] < 20_000 * x.nbytes / 10
    assert_allclose(model.function("vjp")(x, ones)[1]["x"], jax.jvp(function, (x,), (ones,))[1], 1e-4)
