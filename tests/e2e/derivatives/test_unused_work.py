"""Work that reaches no output adds nothing to a cotangent. The reference is JAX's forward mode."""

import jax
import jax.numpy as jnp
import numpy as np
from derivative_support import QUICKLY, expect_close, outputs_of, save_export
from jax import lax, nn

from support import ferrule

X = np.array([0.0, 1.5, -2.0, 0.7])
WEIGHTS = np.random.default_rng(0).normal(size=(4, 4))


def check_against_forward_mode(folder, function, arguments, reference=None, flags=()):
    def total(*arrays):
        return sum(y.sum() for y in jax.tree.leaves((reference or function)(*arrays)))

    want = jax.jit(jax.jacfwd(total, range(len(arguments))), compiler_options=QUICKLY)(*arguments)
    assert all(np.isfinite(x).all() for x in want)
    ones = [np.ones(y.shape) for y in jax.tree.leaves(jax.eval_shape(reference or function, *arguments))]
    model = save_export(folder, function, [x[0] for x in arguments] if flags else arguments)
    ferrule("compile", model, "-o", folder / "package", "--derive", "vjp", *flags)
    expect_close(outputs_of(folder / "package", folder, "vjp", [*arguments, *ones])[len(ones) :], want, 1e-9)


def distances(x):
    return jnp.sqrt((x[:, None] - x) ** 2)


def rows(x):
    """Those of elements 0 and 2 are not finite."""
    return jnp.log(x)[:, None] * jnp.ones(4)


STRAIGHT = {
    "select": lambda x, w: jnp.where(x > 0, jnp.sqrt(x), x * x),
    "nested_selects": lambda x, w: jnp.where(x != 0, jnp.where(x > 0, jnp.log(x), 1 / x), 0),
    "slices": lambda x, w: (jnp.sqrt(x)[1::2], jnp.log(x)[1] * jnp.log(x)[3], jnp.log(x * x)[:0:-1]),
    "gather": lambda x, w: jnp.sqrt(x)[jnp.argsort(x)[2:]],
    "crop": lambda x, w: lax.pad(jnp.log(x * x), 0.0, [(-1, 2, 1)]),
    "overwritten": lambda x, w: jnp.fill_diagonal(1 / distances(x), 0, inplace=False),
    "dropped_update": lambda x, w: x.at[jnp.array([7, 1, 9, 1])].add(jnp.log(x), mode="drop"),
    "sum_then_select": lambda x, w: jnp.where(
        x > 0, jnp.cumsum(rows(x) * w, 1).T.reshape(2, 2, 4).sum((0, 1)), 0
    ),
    "prefix": lambda x, w: jnp.cumsum(jnp.log(x[::-1]))[0],
    "product": lambda x, w: (
        jnp.where(x[:, None] > 0, nn.relu(jnp.tanh(rows(x) @ w) @ w), 0),
        (w @ rows(x).T)[:, 1],
    ),
    "solve": lambda x, w: jnp.linalg.solve(w * jnp.log(x + 1)[:, None, None], jnp.ones((4, 4, 1)))[1::2],
    "fourier": lambda x, w: jnp.fft.rfft(rows(x) * w).real[1],
    "pooling": lambda x, w: lax.reduce_window(jnp.log(x), 0.0, lax.add, (1,), (2,), [(1, 0)]),
    "branch": lambda x, w: lax.cond(x[0] > 0, lambda y: y * w[0], lambda y: x, jnp.log(x) @ w),
}


def test_selects_views_and_products(tmp_path):
    check_against_forward_mode(tmp_path, lambda *x: [f(*x) for f in STRAIGHT.values()], [X, WEIGHTS])


def adaptive(y, w, bounded):
    """The first steps are too long, and leave the domain of the root."""

    def step(state):
        count, y, size = state
        jacobian = jnp.eye(4) + jnp.diag(jnp.sqrt(y - size)) @ w * 0.1
        trial = y - size * jnp.linalg.solve(jacobian, jnp.sqrt(y - size))
        is_good = jnp.all(trial > 0)
        return count + 1, jnp.where(is_good, trial, y), jnp.where(is_good, size, size / 4)

    if bounded:
        return lax.while_loop(lambda s: (s[0] < 9) & (s[1][1] > 2), step, (0, y, 8.0))[1]
    return lax.fori_loop(0, 5, lambda _, s: step(s), (0, y, 8.0))[1]


def test_loops(tmp_path):
    def function(x, w):
        scale = jnp.sqrt(x)
        return (
            adaptive(x * x + 1, w, bounded=False),
            adaptive(x * x + 1, w, bounded=True),
            lax.scan(lambda y, _: (jnp.log(y), y), x[1] * 1.5, length=3)[1],
            lax.scan(lambda y, s: (y * 2, jnp.log(s) * y), x[1], x)[1][1::2],
            lax.fori_loop(0, 2, lambda i, y: y * scale[2 * i + 1], x),
            lax.fori_loop(0, 3, lambda _, y: jnp.sqrt(y) * w[0, 0] ** 2, x)[1::2],
        )

    check_against_forward_mode(tmp_path, function, [X, WEIGHTS])


def shrink(x, by_jax=False):
    def step(y):
        return jnp.sqrt(y - 1)

    if by_jax:
        root = lax.fori_loop(0, 6, lambda _, y: lax.cond(y > 1, step, lambda y: y, y), x)
    else:
        root = lax.while_loop(lambda s: (s[0] < 6) & (s[1] > 1), lambda s: (s[0] + 1, step(s[1])), (0, x))[1]
    return root, lax.cond(x > 0, jnp.log, jnp.sin, x)


def test_members_of_a_batch_that_have_finished(tmp_path):
    x = np.array([0.0, 1.5, 300.0, -2.0])
    check_against_forward_mode(tmp_path, jax.vmap(lambda x: shrink(x, by_jax=True)), [x])
    check_against_forward_mode(tmp_path, shrink, [x], jax.vmap(shrink), ["--batch", "arrays.0"])


def test_the_loser_of_a_maximum_and_second_derivatives(tmp_path):
    def function(x):
        return (
            jnp.maximum(jnp.sqrt(x * x * x * x), 0.1) + nn.relu(jnp.sqrt(abs(x)) - 9) + jnp.log(x * x).max()
        )

    got = outputs_of(save_export(tmp_path, function, [X]), tmp_path, "hvp", [X, np.ones(4), np.ones(4)])
    expect_close(got[1:], [np.array([0.0, 2, 0, 2])], 1e-9)


def test_a_zero_that_does_reach_an_output_hides_no_infinite_slope(tmp_path):
    model = save_export(tmp_path, lambda x: jnp.where(x >= 0, jnp.cos(jnp.sqrt(x)), 0), [X])
    slopes = outputs_of(model, tmp_path, "vjp", [X, np.ones(4)])[1]
    assert np.isnan(slopes).tolist() == [True, False, False, False]
