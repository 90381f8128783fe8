"""Programs that other people wrote in JAX."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from derivative_support import check_derivatives
from jax_support import check_against_jax

# Equinox's default way to report an error calls back into Python.
os.environ["EQX_ON_ERROR"] = "nan"


@pytest.mark.parametrize("solver", ["Tsit5", "Kvaerno5"])
def test_diffrax_adaptive_solve(tmp_path, solver):
    diffrax = pytest.importorskip("diffrax")

    def solve(start, damping):
        term = diffrax.ODETerm(lambda t, y, mu: jnp.array([y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]]))
        solution = diffrax.diffeqsolve(
            term, getattr(diffrax, solver)(), 0, 5, 0.1, start, damping,
            saveat=diffrax.SaveAt(ts=jnp.linspace(0, 5, 11)),
            stepsize_controller=diffrax.PIDController(1e-8, 1e-8), throw=False,
        )  # fmt: skip
        return solution.ys, solution.stats["num_steps"]

    def with_gradient(start, damping):
        return solve(start, damping), jax.grad(lambda mu: solve(start, mu)[0][-1, 0])(damping)

    check_against_jax(tmp_path, with_gradient, [np.array([2.0, 0.0]), np.float64(1.5)], 1e-8)


def test_optimistix_root_and_fit(tmp_path):
    optx = pytest.importorskip("optimistix")

    def solve(target):
        def residual(y, _):
            return y**3 + jnp.roll(y, 1) / 3 - target

        root = optx.root_find(residual, optx.Newton(1e-12, 1e-12), jnp.ones(5), throw=False)
        fit = optx.least_squares(residual, optx.LevenbergMarquardt(1e-12, 1e-12), jnp.ones(5), throw=False)
        return root.value, root.stats["num_steps"], fit.value

    check_against_jax(tmp_path, solve, [np.linspace(1, 3, 5)], 1e-10)


HOPPER = """
<mujoco><worldbody>
  <geom type="plane" size="5 5 .1"/>
  <body pos="0 0 .28"><freejoint/><geom type="sphere" size=".1"/>
    <body pos="0 0 -.1"><joint name="hip" axis="0 1 0" range="-30 30"/>
      <geom type="capsule" fromto="0 0 0 .05 0 -.15" size=".04"/></body>
  </body>
</worldbody><actuator><motor joint="hip"/></actuator></mujoco>
"""


def test_mjx_step_with_contact(tmp_path):
    mujoco = pytest.importorskip("mujoco")
    mjx = pytest.importorskip("mujoco.mjx")
    host_model = mujoco.MjModel.from_xml_string(HOPPER)
    model = mjx.put_model(host_model)

    def step(position, velocity, control):
        data = mjx.step(model, mjx.make_data(model).replace(qpos=position, qvel=velocity, ctrl=control))
        return data.qpos, data.qvel, data.qfrc_constraint

    check_against_jax(tmp_path, step, [host_model.qpos0, np.linspace(-1, 1, host_model.nv), np.ones(1)], 1e-8)


@pytest.mark.parametrize("adaptive", [False, True])
def test_diffrax_gradients_come_from_the_stored_vjp(tmp_path, adaptive):
    diffrax = pytest.importorskip("diffrax")

    def solve(start, damping):
        term = diffrax.ODETerm(lambda t, y, mu: jnp.array([y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]]))
        controller = diffrax.PIDController(1e-8, 1e-8) if adaptive else diffrax.ConstantStepSize()
        return diffrax.diffeqsolve(
            term, diffrax.Tsit5(), 0, 5, 0.1, start, damping,
            saveat=diffrax.SaveAt(ts=jnp.linspace(0, 5, 3)), stepsize_controller=controller, throw=False,
        ).ys  # fmt: skip

    arguments = [np.array([2.0, 0.0]), np.float64(1.5)]
    check_derivatives(tmp_path, solve, arguments, "jvp,vjp,jacobian", 1e-7, vjp_order=1, reverse_only=True)


@pytest.mark.parametrize(("solver", "first_step"), [("Tsit5", None), ("Tsit5", 0.1), ("Kvaerno5", None)])
def test_diffrax_step_sizes_have_no_slope_without_a_stored_vjp(tmp_path, solver, first_step):
    diffrax = pytest.importorskip("diffrax")
    is_explicit = solver == "Tsit5"

    def solve(start, damping):
        term = diffrax.ODETerm(lambda t, y, mu: jnp.array([y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]]))
        tolerance = 1e-3 if is_explicit else 1e-8
        return diffrax.diffeqsolve(
            term, getattr(diffrax, solver)(), 0, 5, first_step, start, damping, max_steps=256, throw=False,
            stepsize_controller=diffrax.PIDController(tolerance, tolerance, pcoeff=0.3),
        ).ys  # fmt: skip

    # An implicit solver's Newton iterations are differentiated as written.
    arguments = [np.array([2.0, 0.0]), np.float64(1.5)]
    check_derivatives(tmp_path, solve, arguments, "jvp,vjp", 1e-9 if is_explicit else 1e-5, reverse_only=True)


def test_optimistix_implicit_derivatives(tmp_path):
    optx = pytest.importorskip("optimistix")

    def solve(target):
        def residual(y, _):
            return y**3 + jnp.roll(y, 1) / 3 - target

        return optx.root_find(residual, optx.Newton(1e-12, 1e-12), jnp.ones(5), throw=False).value

    check_derivatives(tmp_path, solve, [np.linspace(1, 3, 5)], "jvp,vjp,jacobian,hessian", vjp_order=2)
