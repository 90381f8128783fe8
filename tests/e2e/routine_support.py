"""One program with each kind of work that is no map, product or reduction."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import export, lax


def every_routine(x):
    """From rows of 400 numbers to rows of results."""
    a = x.reshape(-1, 20, 20)
    square = a @ a.mT / 20 + jnp.eye(20, dtype=x.dtype)
    values, vectors = jnp.linalg.eigh(square)
    places = jnp.arange(400, dtype=np.int32) * 7 % 31
    parts = [
        jnp.fft.irfft(jnp.fft.rfft(x) * 0.5),
        jnp.fft.fft(a, axis=1).imag,
        jnp.fft.fft(x[:, :101]).real,
        jnp.linalg.cholesky(square),
        jnp.linalg.solve(square, a),
        jnp.linalg.qr(square)[1],
        (vectors * values[:, None]) @ vectors.mT,
        jnp.linalg.svdvals(square),
        jnp.sort(x),
        lax.top_k(x, 9)[0],
        jnp.cumsum(x, 1),
        jax.vmap(lambda row: jax.ops.segment_sum(row, places, 31))(x),
    ]
    return jnp.concatenate([part.reshape(x.shape[0], -1) / 16 for part in parts], 1)


def save_routines(path, rows):
    """Returns an input, and JAX's result."""
    x = np.random.default_rng(0).normal(size=(rows, 400)).astype(np.float32)
    function = jax.jit(every_routine)
    spec = jax.ShapeDtypeStruct(export.symbolic_shape("n, 400"), x.dtype)
    path.write_bytes(export.export(function)(spec).serialize())
    return x, np.asarray(function(x))
