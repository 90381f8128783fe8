"""Loaded packages and model files inside JAX's transformations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from support import EXAMPLE

W = np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4)
X = np.linspace(0, 2, 6, dtype=np.float32).reshape(2, 3)


def network(x, scale):
    y = jnp.tanh(x @ W) * scale
    return {"best": jnp.argmax(y, 1), "y": y}


def compiled(**options):
    return ferrule.compile(network, X, np.float32(2), polymorphic_shapes=("b, _", ""), **options)


def loss(fn):
    return lambda x, scale: jnp.sum(fn(x, scale)["y"] ** 2)


@pytest.mark.parametrize(
    "transform",
    [
        jax.jit,
        lambda f: lambda x, scale: jax.vmap(f, (2, None))(jnp.stack([x, -x], 2), scale),
        lambda f: jax.grad(loss(f), (0, 1)),
        lambda f: jax.jacfwd(lambda x, scale: f(x, scale)["y"], 1),
        lambda f: jax.jit(jax.jacrev(lambda x, scale: f(x[:1], scale)["y"])),
        lambda f: jax.grad(lambda x, scale: jax.vmap(loss(f), (0, None))(x[:, None], scale).sum(), 1),
        lambda f: jax.grad(lambda x, s: jax.lax.scan(lambda s, _: (loss(f)(x, s), ()), s, length=2)[0]),
    ],
)
def test_a_package_follows_the_function_that_it_was_made_of(transform):
    got, want = (transform(fn)(X, 0.5) for fn in (compiled(derive="jvp,vjp"), network))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-6), got, want)


def test_a_derivative_that_the_package_lacks_is_no_zero():
    with pytest.raises(ferrule.Error, match=r'has no vjp, .* derive="jvp,vjp"'):
        jax.grad(loss(compiled()))(X, 0.5)
    with pytest.raises(ferrule.Error, match="has no derivative by 'scale'"):
        jax.grad(loss(compiled(derive="vjp", wrt="x")), 1)(X, 0.5)
    with pytest.raises(ferrule.Error, match="first derivatives only"):
        jax.hessian(loss(compiled(derive="jvp,vjp")))(X, 0.5)


def test_what_jax_cannot_call_is_refused():
    with pytest.raises(ferrule.Error, match=r"input 'x' must be f32\[b,3\], but is f32\[3,2\]"):
        jax.jit(compiled())(X.T, 0.5)
    with pytest.raises(ferrule.Error, match="is f64, which JAX would narrow"):
        jax.jit(compiled(precision="f64"))(X, 0.5)
    with pytest.raises(ferrule.Error, match="cannot be compiled again"):
        ferrule.jit(loss(compiled()))(X, 0.5)
    counter = ferrule.compile(
        jax.jit(lambda n, x: (n + 1, x * n), donate_argnums=0), X * 0, X, state="donated"
    )
    with pytest.raises(ferrule.Error, match="has state"):
        jax.jit(counter)(X)


def test_new_weights_reach_a_program_that_jax_has_compiled(tmp_path):
    model = ferrule.export(lambda w, x: x @ w, W, tmp_path / "dense", input_signatures=[X])
    call = ferrule.jit(model)
    np.testing.assert_allclose(call(X), X @ W, atol=1e-6)
    model.set_weights(2 * W)
    np.testing.assert_allclose(call(X), 2 * X @ W, atol=1e-6)


def test_a_model_file_has_derivatives_of_any_order():
    file, x = EXAMPLE / "model.onnx", np.array([[0.3, 0.7]], np.float32)
    model, fn = ferrule.compile(file, derive="jacobian,hessian"), ferrule.jit(file)
    y, slopes = model.function("jacobian")(x)
    np.testing.assert_allclose(fn(x), y, rtol=1e-5)
    np.testing.assert_allclose(jax.jacfwd(fn)(x), jax.tree.leaves(slopes), rtol=1e-4, atol=1e-6)
    (curvature,) = jax.tree.leaves(model.function("hessian")(x, jax.tree.map(np.ones_like, y))[1])
    np.testing.assert_allclose(jax.hessian(lambda x: sum(fn(x)).sum())(x), curvature, rtol=1e-3, atol=1e-5)


def test_a_package_runs_with_jit_disabled_and_takes_no_options():
    model = compiled(derive="vjp")
    with jax.disable_jit():
        np.testing.assert_allclose(jax.grad(loss(model))(X, 2.0), jax.grad(loss(network))(X, 2.0), rtol=1e-4)
    with pytest.raises(ferrule.Error, match="a package is compiled already"):
        ferrule.jit(model, donate_argnums=0)


def test_an_input_may_have_the_name_of_a_derivative():
    def fn(result, x, x_tangent):
        return result * jnp.sin(x) * x_tangent

    model = ferrule.compile(fn, X, X, X, derive="jvp,vjp")
    for jacobian in (jax.jacfwd, jax.jacrev):
        got, want = (jacobian(each, (0, 1, 2))(X, X + 1, X + 2) for each in (model, fn))
        np.testing.assert_allclose(got, want, rtol=1e-5)
