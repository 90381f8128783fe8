"""Checks `ferrule.jit` against `jax.jit` on other people's simulators, and times both from Python.

simulators.py [PATTERN]
"""

import inspect
import logging
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import ferrule

ROUNDS, CALLS_IN_TURN = 41, 10


@dataclass
class Case:
    label: str
    fn: Callable[..., Any]
    arguments: tuple[Any, ...]
    tolerance: float
    """As a share of each result's largest value."""
    awaited: Callable[[Any], Any] = lambda result: result
    """One array of the result."""
    fed_back: Callable[[Any], tuple[Any, ...]] | None = None
    """The next call's arguments, for a step of a simulation."""


def diffrax_cases() -> Iterator[Case]:
    import diffrax

    def solve(start: Any, rates: Any) -> Any:
        """Robertson's stiff kinetics."""

        def change(_t: Any, y: Any, k: Any) -> Any:
            flows = k * jnp.array([y[0], y[1] ** 2, y[1] * y[2]])
            return jnp.array([flows[2] - flows[0], flows[0] - flows[1] - flows[2], flows[1]])

        steps = diffrax.PIDController(rtol=1e-8, atol=1e-8)
        term, solver = diffrax.ODETerm(change), diffrax.Kvaerno5()
        return diffrax.diffeqsolve(term, solver, 0, 100, 2e-4, start, rates, stepsize_controller=steps).ys

    with jax.enable_x64(True):
        arguments = (jnp.array([1.0, 0, 0]), jnp.array([0.04, 3e7, 1e4]))
        yield Case("Diffrax, a stiff solve", solve, arguments, 1e-7)
        yield Case("Diffrax, its gradient", jax.grad(lambda y, k: solve(y, k)[0, 0], 1), arguments, 1e-5)


def mjx_cases() -> Iterator[Case]:
    import mujoco
    from mujoco import mjx

    file = Path(mjx.__file__).parent / "test_data/humanoid/humanoid.xml"
    model = mjx.put_model(mujoco.MjModel.from_xml_path(str(file)))
    data, step = mjx.make_data(model), jax.jit(mjx.step)
    for _ in range(10):
        data = step(model, data)
    yield Case(
        "`mjx.step` of the humanoid",
        mjx.step,
        (model, data),
        1e-3,
        lambda new: new.qpos,
        lambda new: (model, new),
    )


def numpyro_cases() -> Iterator[Case]:
    import numpyro
    from numpyro import distributions

    rng = np.random.default_rng(0)
    group, x = rng.integers(0, 50, 1000), rng.normal(size=1000)
    y = rng.normal(size=50)[group] + 2 * x + rng.normal(size=1000)

    def regression() -> None:
        spread = numpyro.sample("spread", distributions.HalfNormal())
        level = numpyro.sample("level", distributions.Normal(jnp.zeros(50), spread))
        slope = numpyro.sample("slope", distributions.Normal(0, 5))
        noise = numpyro.sample("noise", distributions.HalfNormal())
        numpyro.sample("y", distributions.Normal(level[group] + slope * x, noise), obs=y)

    with jax.enable_x64(True):
        sampler = numpyro.infer.NUTS(
            regression, step_size=0.01, adapt_step_size=False, adapt_mass_matrix=False
        )
        start = sampler.init(jax.random.key(0), 0, None, (), {})

        def sample(state: Any) -> Any:
            return jax.lax.scan(lambda s, _: (sampler.sample(s, (), {}), s.z), state, length=20)[1]

        yield Case("NumPyro, 20 samples of NUTS", sample, (start,), 1e-6, lambda samples: samples["slope"])


def torax_cases() -> Iterator[Case]:
    import torax  # It turns 64 bits on for good.
    from torax import experimental
    from torax.examples import iterhybrid_predictor_corrector

    step = experimental.make_step_fn(torax.ToraxConfig.from_dict(iterhybrid_predictor_corrector.CONFIG))
    start = experimental.get_initial_state_and_post_processed_outputs(step)
    yield Case(
        "TORAX, a step",
        inspect.unwrap(type(step).__call__),
        (step, *step(*start)),
        1e-6,
        lambda new: new[0].t,
        lambda new: (step, *new),
    )


def leaf_cases() -> Iterator[Case]:
    def shifted(tree: Any) -> Any:
        return jax.tree.map(lambda x: x + 1, tree)

    def total(tree: Any) -> Any:
        return sum(tree.values())

    for kind, module in (("JAX", jnp), ("NumPy", np)):
        tree = {f"leaf{i}": module.full(8, i, np.float32) for i in range(500)}
        yield Case(f"500 {kind} arrays in, 500 out", shifted, (tree,), 0, lambda new: new["leaf0"])
        if module is jnp:
            yield Case(
                "The same, fed back", shifted, (tree,), 0, lambda new: new["leaf0"], lambda new: (new,)
            )
        yield Case(f"500 {kind} arrays in, 1 out", total, (tree,), 0)


def check(got: Any, want: Any, tolerance: float) -> None:
    for (path, ours), theirs in zip(jax.tree.leaves_with_path(got), jax.tree.leaves(want), strict=True):
        largest = np.abs(np.nan_to_num(np.float64(theirs), posinf=0, neginf=0)).max(initial=1e-3)
        np.testing.assert_allclose(ours, theirs, 0, tolerance * largest, err_msg=jax.tree_util.keystr(path))


def microseconds(call: Callable[..., Any], case: Case) -> float:
    """Each call is waited for."""
    arguments, start = case.arguments, time.perf_counter()
    for _ in range(CALLS_IN_TURN):
        result = call(*arguments)
        case.awaited(result).block_until_ready()
        arguments = case.fed_back(result) if case.fed_back else arguments
    return (time.perf_counter() - start) / CALLS_IN_TURN * 1e6


def main() -> None:
    logging.disable(logging.WARNING)
    print("| Workload | Ratio | `ferrule.jit` | `jax.jit` |\n| --- | ---: | ---: | ---: |")
    for cases in (leaf_cases, diffrax_cases, mjx_cases, numpyro_cases, torax_cases):
        if not re.search("".join(sys.argv[1:]), cases.__name__):
            continue
        for case in cases():
            calls = ferrule.jit(case.fn), jax.jit(case.fn)
            check(calls[0](*case.arguments), calls[1](*case.arguments), case.tolerance)
            rounds = [[microseconds(call, case) for call in calls] for _ in range(ROUNDS)]
            ours, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
            print(f"| {case.label} | {theirs / ours:.2f}x | {ours:,.0f} | {theirs:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
