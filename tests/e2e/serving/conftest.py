import jax
import jax.numpy as jnp
import numpy as np
import pytest
from resident_support import save_export
from serve_support import make_package, make_scaler

from support import ferrule, node


@pytest.fixture(scope="session")
def scalers(tmp_path_factory):
    """Packages by their gain."""
    root = tmp_path_factory.mktemp("scalers")
    flags = {1: [], 2: ["--threads", "2"], 3: ["--weights", "separate"]}
    return {gain: make_scaler(root / f"gain{gain}", gain, flags[gain]) for gain in flags}


@pytest.fixture(scope="session")
def net(tmp_path_factory):
    return make_scaler(tmp_path_factory.mktemp("models") / "net", 2)


@pytest.fixture(scope="session")
def outer(tmp_path_factory):
    """A small request gives a large reply: y[i,j] = x[i] * x[j]."""
    nodes = [node("Einsum", ["x", "x"], ["y"], equation="i,j->ij")]
    return make_package(tmp_path_factory.mktemp("models") / "outer", nodes, {"x": ["n"]}, ["y"])


@pytest.fixture(scope="session")
def slow(tmp_path_factory):
    """It takes about a second for each unit of its input."""
    root = tmp_path_factory.mktemp("models")

    def spin(units):
        return jax.lax.fori_loop(0, units * 30_000_000, lambda _, x: jnp.sin(x) + 1, np.float32(0))

    ferrule("compile", save_export(root / "f", spin, np.int32(1)), "-o", root / "slow")
    return root / "slow"
