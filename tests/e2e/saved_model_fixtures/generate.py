"""Writes the SavedModels here, and TensorFlow's results for them. It needs TensorFlow and JAX."""

import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import tensorflow as tf
from jax.experimental import jax2tf

jax.config.update("jax_traceback_in_locations_limit", 0)

HERE = Path(__file__).parent
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def save(module, name, **options):
    shutil.rmtree(HERE / name, ignore_errors=True)
    tf.saved_model.save(module, str(HERE / name), **options)
    (HERE / name / "fingerprint.pb").unlink()


def reusable():
    """As jax2tf's own example saves a model: nameless variables, two input signatures, and a gradient."""
    params = {"kernel": normal(5, 3), "bias": normal(3)}
    variables = tf.nest.map_structure(tf.Variable, params)
    converted = jax2tf.convert(lambda p, x: jnp.tanh(x @ p["kernel"] + p["bias"]), with_gradient=True)
    module = tf.Module()
    module.weights = variables
    module.__call__ = tf.function(
        lambda inputs: converted(variables, inputs), autograph=False, jit_compile=True
    )
    first, _ = (module.__call__.get_concrete_function(tf.TensorSpec([rows, 5])) for rows in (1, 4))
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=True)
    save(module, "reusable", signatures={"serving_default": first}, options=options)
    x = tf.constant(normal(4, 5))
    with tf.GradientTape() as tape:
        y = module.__call__(x)
    np.savez(HERE / "reusable.npz", x=x, y=y, kernel_cotangent=tape.gradient(y, variables["kernel"]))


def polymorphic():
    """Named variables and signatures, a captured constant, an unused input, and sizes that inputs share."""
    module = tf.Module()
    module.scale = tf.Variable(normal(2), name="scale")
    offset = tf.constant(normal(2))

    def mix(scale, offset, left, right, unused):
        return {"sum": left * scale + right + offset, "count": jnp.sum(left > 0, dtype=jnp.int32)}

    mixed = jax2tf.convert(mix, polymorphic_shapes=[None, None, "b, 2", "b, 2", None], with_gradient=False)
    summed = jax2tf.convert(lambda scale, x: jax.nn.softmax(x * scale), polymorphic_shapes=[None, "n, 2"])
    rows = tf.TensorSpec([None, 2])

    @tf.function(input_signature=[rows, rows, tf.TensorSpec([], tf.int32)], autograph=False)
    def serve(left, right, unused):
        return mixed(module.scale, offset, left, right, unused)

    @tf.function(input_signature=[rows], autograph=False)
    def score(x):
        return {"scores": summed(module.scale, x)}

    save(module, "polymorphic", signatures={"serving_default": serve, "score": score})
    left, right = normal(2, 7, 2)
    np.savez(HERE / "polymorphic.npz", left=left, right=right, **serve(left, right, 0), **score(left))


def plain():
    module = tf.Module()
    module.f = tf.function(tf.nn.relu, input_signature=[tf.TensorSpec([2])], autograph=False)
    save(module, "plain")


if __name__ == "__main__":
    reusable()
    polymorphic()
    plain()
