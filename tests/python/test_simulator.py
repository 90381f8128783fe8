"""A state that starts as the examples, and the simulator that C++ steps from there."""

import os
import re
import sys
import warnings

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from structure_support import run_with_structures

import ferrule
from support import ROOT, execute

EXAMPLE = ROOT / "examples/simulator"


def test_the_example_follows_jax(tmp_path):
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "build/python")}
    by_jax = execute(sys.executable, EXAMPLE / "make_package.py", tmp_path / "plasma", env=environment).stdout
    by_cpp = run_with_structures(tmp_path / "plasma", "cpp", (EXAMPLE / "simulate.cpp").read_text())
    got, want = ([float(word) for word in re.findall(r"[\d.]+", text)] for text in (by_cpp, by_jax))
    assert len(want) == 16
    assert_allclose(got, want, rtol=1e-4)


def advance(state, x):
    key, part = jax.random.split(state["key"])
    drawn = jax.random.randint(part, (), 0, 1000)
    return {"key": key, "total": state["total"] + x, "last": x}, drawn


STEP = jax.jit(advance, donate_argnums=0)


def start(total=(1, 2)):
    return {"key": jax.random.key(3), "total": np.float32(total), "last": np.float32([0, 0])}


@pytest.mark.parametrize("state", ["donated", "state=result.0"])
def test_the_examples_become_the_initial_state(state):
    x = np.float32([10, 20])
    for total in [(1, 2), (3, 4)]:  # The cache tells them apart.
        with warnings.catch_warnings(action="error"):
            model = ferrule.compile(STEP, start(total), x, state=state, initial_state="examples")
        want, drawn = advance(start(total), x)
        assert model.flat(x) == [drawn]
        assert_array_equal(model.state["state.total"], want["total"])
        model.reset_state()
        assert_array_equal(model.state["state.total"], total)


def test_a_state_of_zeros_in_place_of_the_examples_is_announced():
    x = np.float32([10, 20])
    with pytest.warns(match=r"state\.key, state\.total are not zero.*initial_state='examples'"):
        model = ferrule.compile(STEP, start(), x, state="donated")
    assert_array_equal(model.state["state.total"], [0, 0])
    with pytest.warns(match=r"examples of state\.key are"):
        ferrule.compile(STEP, start(), x, state="donated", params={"state.total": x})
    with warnings.catch_warnings(action="error"):
        ferrule.compile(STEP, start(), x, state="donated", initial_state="zeros")
        ferrule.compile(STEP, jax.eval_shape(start), x, state="donated")


def test_refusals_of_an_initial_state():
    x = np.float32([10, 20])
    with pytest.raises(ferrule.Error, match="needs `state`"):
        ferrule.compile(STEP, start(), x, initial_state="examples")
    with pytest.raises(ferrule.Error, match="'examples' or 'zeros'"):
        ferrule.compile(STEP, start(), x, state="donated", initial_state=start())
    with pytest.raises(ferrule.Error, match="no array of the state"):
        ferrule.compile(STEP, jax.eval_shape(start), x, state="donated", initial_state="examples")
    with pytest.raises(ferrule.Error, match="values in `params`"):
        ferrule.compile(jax.export.export(STEP)(start(), x), state="donated", initial_state="examples")
