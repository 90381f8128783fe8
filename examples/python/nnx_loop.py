"""Trains a Flax NNX model, with each step one native call."""

import jax
import numpy as np
import optax
from flax import nnx

import ferrule


def train_step(
    model: nnx.Sequential,
    optimizer: nnx.Optimizer[nnx.Sequential],
    metrics: nnx.MultiMetric,
    x: jax.Array,
    y: jax.Array,
) -> None:
    loss, slopes = nnx.value_and_grad(lambda model: ((model(x) - y) ** 2).mean())(model)
    optimizer.update(model, slopes)
    metrics.update(loss=loss)


rngs = nnx.Rngs(0)
model = nnx.Sequential(nnx.Linear(2, 32, rngs=rngs), nnx.tanh, nnx.Linear(32, 1, rngs=rngs))
optimizer = nnx.Optimizer(model, optax.adam(3e-3), wrt=nnx.Param)
metrics = nnx.MultiMetric(loss=nnx.metrics.Average("loss"))
inputs = np.random.default_rng(0).normal(size=(2000, 32, 2)).astype(np.float32)
targets = np.sin(inputs.sum(-1, keepdims=True))

step = ferrule.nnx.compile(train_step, model, optimizer, metrics, inputs[0], targets[0])
for epoch in range(3):
    for x, y in zip(inputs, targets, strict=True):
        step(x, y)
    step.update_objects()
    print(f"epoch {epoch}: loss {metrics.compute()['loss']:.5f}")
    metrics.reset()
    step.update_from_objects()

assert ((model(inputs[0]) - targets[0]) ** 2).mean() < 0.01
