"""Results of bf16, which NumPy alone could not hand on."""

import pickle

import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_array_equal

import ferrule


def test_they_go_through_dlpack_and_are_otherwise_plain():
    x = jnp.arange(6, dtype=jnp.bfloat16).reshape(2, 3)
    y = ferrule.compile(jnp.negative, x)(x)
    for got, want in [(y, -x), (y.T, -x.T), (y.astype(np.float32), -x.astype(np.float32))]:
        assert_array_equal(jnp.from_dlpack(got), want, strict=True)
    assert {type(y + y), type(pickle.loads(pickle.dumps(y)))} == {np.ndarray}
    assert type(y.max()) is y.dtype.type
