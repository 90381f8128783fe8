"""--casadi, against the same formulas written in CasADi itself."""

import sys

import casadi
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from support import FERRULE, ROOT, execute, ferrule, node, refusal, save_model

jax.config.update("jax_enable_x64", True)
WEIGHTS = np.random.default_rng(0).normal(size=(3, 2))


def rows(module, x, u):
    return module.tanh(x @ WEIGHTS) * module.sin(u), u * u * x[:, 1:2]


def coupled(module, x, u):
    return module.tanh(x @ WEIGHTS) * module.sin(u[0, 0]), u * x[3, 1]


@pytest.mark.parametrize(("formula", "sparse"), [(rows, True), (coupled, False)])
def test_values_and_derivatives_agree_with_casadis_own(tmp_path, formula, sparse):
    point = [np.random.default_rng(1).normal(size=shape) for shape in [(4, 3), (4, 1)]]
    exported = jax.export.export(jax.jit(lambda x, u: formula(jnp, x, u)))(*point)
    (tmp_path / "model").write_bytes(exported.serialize())
    ferrule("compile", tmp_path / "model", "-o", tmp_path / "net", "--casadi")
    compiled = casadi.external("net", str(tmp_path / "net/libnet.so"))
    x, u = casadi.MX.sym("x", 4, 3), casadi.MX.sym("u", 4)

    def measures(outputs):
        y, z = casadi.veccat(*outputs), casadi.veccat(x, u)
        direction = np.arange(16.0)
        along = casadi.jtimes(y, z, direction)
        hessian = casadi.hessian(casadi.dot(np.arange(12.0), y), z)[0]
        parts = [
            *outputs,
            casadi.jacobian(y, z),
            casadi.gradient(casadi.sumsqr(y), z),
            hessian,
            casadi.jtimes(along, z, direction),
        ]
        return casadi.Function("measures", [x, u], parts)(*point)

    got = measures(compiled(x, u))
    for value, want in zip(got, measures(formula(casadi, x, u)), strict=True):
        np.testing.assert_allclose(value.full(), want.full(), 1e-12, 1e-12)
    assert (got[2].nnz(), got[4].nnz()) == ((48, 64) if sparse else (192, 256))
    np.testing.assert_allclose(compiled(i0=point[0])["o1"].full(), 0)


def test_sizes_must_be_fixed_and_arrays_matrices(tmp_path):
    model = save_model(tmp_path / "m.onnx", [node("Exp", ["x"], ["y"])], {"x": ["n"]}, ["y"])
    assert "--dim n=N" in refusal("compile", model, "-o", tmp_path / "net", "--casadi")
    ferrule("compile", model, "-o", tmp_path / "net", "--casadi", "--dim", "n=2")
    np.testing.assert_allclose(
        casadi.external("net", str(tmp_path / "net/libnet.so"))([0, 1]).full(), [[1], [np.e]], 1e-6
    )
    model = save_model(tmp_path / "m.onnx", [node("Exp", ["x"], ["y"])], {"x": [2, 2, 2]}, ["y"])
    assert "'x' is f32[2,2,2]" in refusal("compile", model, "-o", tmp_path / "other", "--casadi")


def test_the_example_converges():
    status, error = execute(
        sys.executable, ROOT / "examples/optimal_control/swing_up.py", FERRULE
    ).stdout.splitlines()[-2:]
    assert status.startswith("Solve_Succeeded") and float(error.split()[-1]) < 1e-7
