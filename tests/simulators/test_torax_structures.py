"""TORAX, a whole tokamak simulator, stepped from C++ by named members."""

import jax
import numpy as np
import torax
from structure_support import numbers, run_with_structures
from torax import experimental
from torax.examples.iterhybrid_predictor_corrector import CONFIG

import ferrule

STEPS = 3
PROGRAM = f"""
#include <cstdio>

#include "tokamak_structs.hpp"

int main() {{
  tokamak::Model model;  // It starts at TORAX's initial state.
  tokamak::Inputs in;
  tokamak::Outputs out;
  tokamak::StateValues now;
  for (int step = 0; step < {STEPS}; ++step) {{
    model(in, out);
    model.read_state(now);
    std::printf("%.17g %.17g", now.state.t, now.post.Q_fusion);
    for (const double temperature : now.state.core_profiles.T_e.value) std::printf(" %.17g", temperature);
    std::printf("\\n");
  }}
}}
"""


def test_iter_hybrid_scenario(tmp_path, monkeypatch):
    monkeypatch.setenv("FERRULE_CACHE_DIR", str(tmp_path / "cache"))
    step_function = experimental.make_step_fn(torax.ToraxConfig.from_dict(CONFIG))
    state, post = experimental.get_initial_state_and_post_processed_outputs(step_function)

    def step(state, post):
        return step_function(state, post)

    model = ferrule.compile(
        step, state, post, name="tokamak", state=["state=result.0", "post=result.1"], initial_state="examples"
    )
    model.save(tmp_path / "tokamak")
    printed = run_with_structures(tmp_path / "tokamak", "cpp", PROGRAM).splitlines()
    assert len(printed) == STEPS
    jitted = jax.jit(step)
    for line in printed:
        state, post = jitted(state, post)
        want = [state.t, post.Q_fusion, *state.core_profiles.T_e.value]
        np.testing.assert_allclose(numbers(line), want, rtol=1e-6)
