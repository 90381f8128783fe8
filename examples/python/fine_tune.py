"""Exports a model with its gradient. Loads it, tunes it with NumPy alone, and saves it again."""

import jax
import numpy as np

import ferrule


def predict(params: dict[str, jax.Array], x: jax.Array) -> jax.Array:
    return x @ params["kernel"] + params["bias"]


x = np.random.default_rng(0).normal(size=(64, 3)).astype(np.float32)
params = {"kernel": np.zeros(3, np.float32), "bias": np.float32(0)}
ferrule.export(predict, params, "net", input_signatures=[x], polymorphic_shapes="rows, _", with_gradient=True)

# Later, and perhaps where there is no JAX:
model = ferrule.load("net")
target = x @ np.array([1, -2, 3], np.float32) + 0.5
for _ in range(100):
    _, slopes = model.function("vjp")(x, cotangent=(model(x) - target) / len(x))
    model.set_weights({name: weight - 0.5 * slopes[name] for name, weight in model.weights.items()})
model.save("tuned")

tuned = ferrule.load("tuned")
print(tuned.weights)
assert np.allclose(tuned(x[:5]), target[:5], atol=1e-4)
