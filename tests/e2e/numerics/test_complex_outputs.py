"""Complex outputs that the compiler knows before the call."""

import jax.numpy as jnp
import numpy as np
import pytest
from derivative_support import check_derivatives
from jax_support import check_against_jax


def known_outputs(x):
    return (
        jnp.zeros((2, 3), jnp.complex64),
        jnp.complex128(1 - 2j),
        jnp.full(x.shape, 2 + 2j),
        jnp.full(5000, 1j, jnp.complex64),
        jnp.fft.fft(jnp.arange(4.0)),
        jnp.zeros((0, 2), jnp.complex64),
        x[:0] * 1j,
        x * 1j,
    )


@pytest.mark.parametrize("symbolic", [None, ["n"]])
def test_constants(tmp_path, symbolic):
    check_against_jax(tmp_path, known_outputs, [np.arange(3.0)], 1e-12, symbolic)


def test_derivatives_that_are_zero(tmp_path):
    check_derivatives(
        tmp_path, lambda x, z: (x * 2, jnp.ones(2) * 1j), [np.ones(3), np.ones(3) * 1j], "jvp,vjp"
    )
