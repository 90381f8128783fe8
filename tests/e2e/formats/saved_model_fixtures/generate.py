"""Writes the SavedModels here, and TensorFlow's results for them. It needs TensorFlow, JAX and Keras."""

import os
import shutil
from pathlib import Path

os.environ["KERAS_BACKEND"] = "jax"

import jax
import jax.numpy as jnp
import keras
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


def layers():
    """Keras writes back its moving statistics and its seeds after each call."""
    steps = [
        keras.layers.BatchNormalization(),
        keras.layers.Dropout(0.5),
        keras.layers.SimpleRNN(2, dropout=0.5),
    ]
    model = keras.Sequential([keras.Input([3, 2]), *steps])
    model.set_weights([abs(normal(*weight.shape)) for weight in model.get_weights()])
    shutil.rmtree(HERE / "layers", ignore_errors=True)
    model.export(HERE / "layers", verbose=False)
    (HERE / "layers/fingerprint.pb").unlink()
    x = normal(4, 3, 2)
    loaded = tf.saved_model.load(HERE / "layers")
    np.savez(HERE / "layers.npz", x=x, y=loaded.serve(x))


def casts():
    """Inputs and a variable of 64 bits, which jax2tf narrows, and a step that changes a variable."""
    module = tf.Module()
    module.scale = tf.Variable(normal(2).astype(np.float64), name="scale")
    converted = jax2tf.convert(
        lambda s, x, i: (x[i] * s, s), polymorphic_shapes=[None, "b, 2", None], with_gradient=False
    )
    doubled = jax2tf.convert(lambda s: s * 2, with_gradient=False)

    @tf.function(
        input_signature=[tf.TensorSpec([None, 2], tf.float64), tf.TensorSpec([3], tf.int64)], autograph=False
    )
    def serve(x, i):
        y, scale = converted(module.scale, x, i)
        module.scale.assign(tf.cast(scale, tf.float64))
        return tf.cast(y, tf.float64)

    @tf.function(input_signature=[], autograph=False)
    def train():
        scale = doubled(module.scale)
        module.scale.assign(tf.cast(scale, tf.float64))
        return scale

    module.train = train
    save(module, "casts", signatures={"serving_default": serve})
    save(module, "training", signatures={"serving_default": train})
    x, i = normal(5, 2).astype(np.float64) / 3, np.array([4, 0, 2**32 + 1])
    np.savez(HERE / "casts.npz", x=x, i=i, y=serve(x, i))


def named():
    """No default signature, and names that cannot all be those of functions."""

    def scaler(gain):
        converted = jax2tf.convert(lambda x: {"y": x * gain}, with_gradient=False)
        return tf.function(lambda x: converted(x), input_signature=[tf.TensorSpec([2])], autograph=False)

    names = ["Predict", "a-b", "a_b", "main"]
    save(tf.Module(), "named", signatures={name: scaler(gain) for gain, name in enumerate(names, 2)})
    loaded, x = tf.saved_model.load(HERE / "named"), tf.constant([1.0, -2.0])
    np.savez(HERE / "named.npz", x=x, **{name: loaded.signatures[name](x=x)["y"] for name in names})


def plain():
    module = tf.Module()
    module.f = tf.function(tf.nn.relu, input_signature=[tf.TensorSpec([2])], autograph=False)
    save(module, "plain")


if __name__ == "__main__":
    reusable()
    polymorphic()
    plain()
    layers()
    casts()
    named()
