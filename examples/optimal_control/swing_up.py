"""Swings a pendulum up with IPOPT, through a compiled model and its exact Hessians: swing_up.py FERRULE.

The dynamics take all the stages of the horizon at once, as rows. Ferrule proves the rows independent, and so
gives CasADi sparse derivatives.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import casadi
import jax
import jax.numpy as jnp
import numpy as np

STAGES = 40
TIME_STEP = 0.1
FRICTION = np.random.default_rng(0).normal(size=(2, 16)) / 4


def step(rows: Any) -> Any:
    """From angle, speed and torque to the next angle and speed. A small network stands for the friction."""
    angle, speed, torque = rows.T
    friction = jnp.tanh(speed[:, None] * FRICTION[0]) @ abs(FRICTION[1]) / 4
    speed = speed + TIME_STEP * (torque - 4 * jnp.sin(angle) - friction)
    return jnp.stack([angle + TIME_STEP * speed, speed], axis=1)


def compile_dynamics(ferrule: str, folder: Path) -> Any:
    jax.config.update("jax_enable_x64", True)
    (folder / "model").write_bytes(jax.export.export(jax.jit(step))(np.zeros((STAGES, 3))).serialize())
    subprocess.run([ferrule, "compile", folder / "model", "-o", folder / "pendulum", "--casadi"], check=True)
    return casadi.external("pendulum", str(folder / "pendulum/libpendulum.so"))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        dynamics = compile_dynamics(sys.argv[1], Path(folder))
        problem = casadi.Opti()
        states, torques = problem.variable(STAGES + 1, 2), problem.variable(STAGES)
        problem.minimize(casadi.sumsqr(torques))
        problem.subject_to(states[1:, :] == dynamics(casadi.horzcat(states[:-1, :], torques)))
        problem.subject_to(states[0, :] == 0)
        problem.subject_to(states[-1, :] == casadi.horzcat(np.pi, 0))
        problem.subject_to(problem.bounded(-3, torques, 3))
        problem.set_initial(states[:, 0], np.linspace(0, np.pi, STAGES + 1))
        problem.solver("ipopt", {"print_time": False}, {"print_level": 0, "sb": "yes"})
        solution: Any = problem.solve()
    rows = np.column_stack([solution.value(states)[:-1], solution.value(torques)])
    print(f"{solution.stats()['return_status']} after {solution.stats()['iter_count']} iterations")
    print(f"largest error against JAX's dynamics: {abs(step(rows) - solution.value(states)[1:]).max():.1e}")


if __name__ == "__main__":
    main()
