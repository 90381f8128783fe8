"""Whichever JAX is installed exports these, and judges the results."""

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
import pytest
from jax import lax
from jax.scipy.optimize import minimize
from jax_support import check_against_jax

A = np.random.default_rng(0).normal(size=(6, 6))
V = np.linspace(0.1, 0.9, 6)


def network(a, v):
    def loss(w):
        hidden = jax.nn.gelu(jax.nn.standardize(a @ w))
        return jax.nn.log_softmax(hidden + v)[:, 0].sum()

    return jax.value_and_grad(loss)(a)


def control(a, v):
    carried, stacked = lax.scan(lambda x, row: (jnp.tanh(x + row), x.max()), v, a)
    halved = lax.while_loop(lambda x: x.sum() > 0.1, lambda x: x / 2, v)
    return carried, stacked, halved, lax.switch(jnp.argmax(v), [jnp.sin, jnp.cos], v)


def indexing(a, v):
    order = jnp.argsort(a[0])
    return (
        (a[order], a.at[order // 2].add(v), jnp.sort(a, 0), lax.top_k(a, 2), jnp.median(a), jnp.cumsum(a, 1)),
        (jnp.searchsorted(v, a), jnp.interp(a, v, v**2), jnp.unique(order // 2, size=4), jnp.histogram(a, 4)),
    )


def windows(a, v):
    def pooled(x):
        return lax.reduce_window(x, -jnp.inf, lax.max, (2, 2), (2, 2), "VALID").sum()

    return jax.grad(pooled)(a), jsp.signal.convolve2d(a, a[:3, :2], "same"), jnp.convolve(v, v)


def linear_algebra(a, v):
    gram = a @ a.T + jnp.eye(6)
    return (
        (jnp.linalg.solve(a, v), jnp.linalg.slogdet(a), jsp.linalg.cho_solve(jsp.linalg.cho_factor(gram), v)),
        (
            jnp.linalg.qr(a),
            jnp.linalg.eigvalsh(gram),
            jnp.linalg.pinv(a[:4]),
            jnp.linalg.lstsq(a[:, :3], v)[0],
        ),
        (jsp.linalg.expm(a), jsp.linalg.sqrtm(gram), jnp.sort(jnp.abs(jnp.linalg.eigvals(a)))),
        (
            lax.linalg.hessenberg(a),
            lax.linalg.tridiagonal(gram),
            lax.linalg.tridiagonal(gram + 0j, lower=False),
        ),
        (jnp.trace(jsp.linalg.schur(a)[0]), jnp.sort(jnp.abs(jnp.linalg.eigvals(a + 1j * gram)))),
        jsp.linalg.solve_triangular(gram + 1j * a, a + 0j, trans=2, unit_diagonal=True),
        lax.linalg.tridiagonal_solve(v.at[0].set(0), v + 2, v.at[-1].set(0), a),
    )


def special(a, v):
    s = jsp.special
    return (
        (
            s.erf(a),
            s.erfc(a),
            s.erfinv(v),
            s.gammaln(v),
            s.digamma(v),
            s.gammainc(v, v),
            s.betainc(v, v + 1, v),
        ),
        (s.i0e(a), s.i1e(a), s.zeta(v + 1.5, v), s.ndtri(v), s.logsumexp(a), s.expi(v), s.polygamma(2, v)),
        (jsp.stats.norm.logcdf(a), jsp.stats.t.logpdf(a, 3), jnp.arctanh(v), jnp.arcsinh(a), jnp.sinc(a)),
    )


def spectra(a, v):
    return jnp.fft.fft2(a), jnp.fft.irfft(jnp.fft.rfft(v) ** 2), jnp.fft.fft(v[:5]), jsp.fft.dct(a)


def random_numbers(a, v):
    first, second = jax.random.split(jax.random.key((v[0] * 100).astype(np.uint32)))
    return jax.random.normal(first, (3, 4)), jax.random.permutation(second, a), jax.random.gamma(first, v)


def solvers(a, v):
    gram = a @ a.T + jnp.eye(6)
    return (
        jsp.sparse.linalg.cg(gram, v, tol=1e-13)[0],
        jsp.sparse.linalg.gmres(gram, v, tol=1e-13)[0],
        minimize(lambda x: x @ gram @ x - x @ v, v, method="BFGS").x,
        jsp.ndimage.map_coordinates(a, [v * 5, v * 3], order=1),
    )


@pytest.mark.parametrize(
    "function",
    [network, control, indexing, windows, linear_algebra, special, spectra, random_numbers, solvers],
)
def test_fixed_shapes(tmp_path, function):
    check_against_jax(tmp_path, function, [A, V], 1e-9)


def test_symbolic_shapes(tmp_path):
    def function(a, v):
        both = jnp.concatenate([a, a[1:] * 2])
        return jax.nn.softmax(both @ v), a.reshape(-1, 2).mean(0), jnp.cumsum(a, 0)[::2], jnp.sort(a, 0)

    check_against_jax(tmp_path, function, [A, V], 1e-12, symbolic=["b + 1, 2 * n", "2 * n"])
