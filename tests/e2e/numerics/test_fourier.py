"""JAX's Fourier transforms, compiled, against JAX: along any axis, and between other work."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from derivative_support import Reference, save_export
from jax_support import check_against_jax

from support import ferrule


def noise(dtype, *shape):
    return np.random.default_rng(0).normal(size=shape).astype(dtype)


def along_each_axis(x):
    z = x + 1j * x[::-1]
    return [
        (
            jnp.fft.fft(x, axis=axis),
            jnp.fft.ifft(z, axis=axis),
            abs(jnp.fft.rfft(x, axis=axis)),
            jnp.fft.irfft(z, axis=axis),
        )
        for axis in range(x.ndim)
    ]


@pytest.mark.parametrize(
    ("dtype", "shape", "tolerance"),
    [(np.float32, (12, 101, 17), 1e-4), (np.float64, (3, 250, 9), 1e-12), (np.float32, (20_011,), 1e-3)],
)
def test_any_axis(tmp_path, dtype, shape, tolerance):
    check_against_jax(tmp_path, along_each_axis, [noise(dtype, *shape)], tolerance)


def spectral_steps(x):
    def step(u, _):
        return jnp.fft.rfft2(jnp.tanh(jnp.fft.irfft2(u, x.shape[-2:]))), None

    return jnp.fft.irfft2(jax.lax.scan(step, jnp.fft.rfft2(x), length=3)[0], x.shape[-2:])


@pytest.mark.parametrize("symbolic", [None, ["b, _, _"]])
def test_a_spectrum_as_a_loops_state(tmp_path, symbolic):
    check_against_jax(tmp_path, spectral_steps, [noise(np.float64, 2, 30, 45)], 1e-12, symbolic)


def test_derivatives(tmp_path):
    def function(x):
        return jnp.fft.irfft(jnp.fft.rfft(x) ** 2, x.shape[-1]) + jnp.fft.fft(x, axis=0).imag

    arguments = [noise(np.float64, 9, 14)]
    kinds = ["jvp", "vjp", "jacobian"]
    ferrule(
        "compile",
        save_export(tmp_path, function, arguments),
        "-o",
        tmp_path / "p",
        "--derive",
        ",".join(kinds),
    )
    Reference(function, arguments).check(tmp_path / "p", tmp_path, kinds, 1e-11)
