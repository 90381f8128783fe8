"""ferrule.nnx.compile, against nnx.jit."""

import jax
import numpy as np
import optax
import pytest
from flax import nnx
from numpy.testing import assert_allclose

import ferrule
from support import execute


def make_objects():
    rngs = nnx.Rngs(0)
    model = nnx.Sequential(
        nnx.Linear(4, 16, use_bias=False, rngs=rngs),
        nnx.BatchNorm(16, rngs=rngs),
        nnx.Dropout(0.2, rngs=rngs),
        nnx.relu,
        nnx.Linear(16, 1, rngs=rngs),
    )
    optimizer = nnx.Optimizer(model, optax.adam(1e-2), wrt=nnx.Param)
    return model, optimizer, nnx.MultiMetric(loss=nnx.metrics.Average("loss"))


def train_step(model, optimizer, metrics, x, y):
    loss, slopes = nnx.value_and_grad(lambda model: ((model(x) - y) ** 2).mean())(model)
    optimizer.update(model, slopes)
    metrics.update(loss=loss)
    return loss


def state_of(objects):
    leaves = jax.tree.leaves(nnx.state(objects))
    return [
        jax.random.key_data(x) if jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key) else x for x in leaves
    ]


def test_a_hundred_steps_match_nnx_jit():
    inputs = np.random.default_rng(0).normal(size=(101, 32, 4)).astype(np.float32)
    batches = [(x, np.sin(x.sum(1, keepdims=True))) for x in inputs]
    ours, theirs = make_objects(), make_objects()
    step, reference = ferrule.nnx.compile(train_step, *ours, *batches[0]), nnx.jit(train_step)
    for batch in batches[:100]:
        assert_allclose(step(*batch), reference(*theirs, *batch), 1e-4)
    step.update_objects()
    step(*batches[100])  # It must not reach the objects.
    for got, want in zip(state_of(ours), state_of(theirs), strict=True):
        assert_allclose(got, want, 1e-3, 1e-5, strict=True)

    ours[2].reset()
    step.update_from_objects()
    loss = step(*batches[100])
    assert_allclose(loss, reference(*theirs, *batches[100]), 1e-4)
    step.update_objects()
    assert ours[2].compute()["loss"] == loss


def test_objects_in_a_container_are_state_too():
    def count(counters, by):
        counters[1][...] += by

    counters = [nnx.Variable(jax.numpy.zeros(())) for _ in range(2)]
    step = ferrule.nnx.compile(count, counters, 1.0)
    step(2), step(3)
    step.update_objects()
    assert [counter[...] for counter in counters] == [0, 5]
    with pytest.raises(ferrule.Error, match="both NNX objects and arrays"):
        ferrule.nnx.compile(count, [1.0, counters[1]], 1.0)


def test_a_step_must_keep_its_variables():
    def growing(model):
        model.count = nnx.Variable(np.float32(1))

    with pytest.raises(ferrule.Error, match="adds or removes variables"):
        ferrule.nnx.compile(growing, make_objects()[0])
    with pytest.raises(ferrule.Error, match="no argument is an NNX object"):
        ferrule.nnx.compile(lambda x: x, np.float32(1))


def test_the_same_package_trains_from_cpp(tmp_path):
    x = np.full((2, 4), 0.5, np.float32)
    step = ferrule.nnx.compile(train_step, *make_objects(), x, x[:, :1])
    step.model.save(tmp_path / "step")
    (tmp_path / "main.cpp").write_text("""#include <cstdio>
#include <vector>
#include "step.hpp"
int main() {
  step::Model model;
  std::vector<float> x(8, 0.5f), y(2, 0.5f), loss(1);
  for (int i = 0; i < 3; ++i) model(x, y, loss), std::printf("%.9g ", loss[0]);
}""")
    execute("c++", "-std=c++17", "main.cpp", "-Istep", "step/libstep.a", "-o", "main", cwd=tmp_path)
    losses = execute(tmp_path / "main").stdout.split()
    assert list(np.float32(losses)) == [step(x, x[:, :1]) for _ in range(3)]
