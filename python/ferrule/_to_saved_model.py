"""A function of JAX as a SavedModel, through jax2tf."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from jax.experimental import jax2tf

from ferrule import _core
from ferrule._core import Error
from ferrule._paths import is_statistic

OWN_FILES = {"saved_model.pb", "fingerprint.pb", "variables", "assets"}


def _tensor_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9.]+", "_", name).strip("_") or "array"


def write(function: Any, params: Mapping[str, Any], folder: Path) -> None:
    strays = (
        sorted(path.name for path in folder.iterdir() if path.name not in OWN_FILES)
        if folder.is_dir()
        else []
    )
    if (
        strays
        or folder.is_file()
        or (folder.is_dir() and any(folder.iterdir()) and not (folder / "saved_model.pb").exists())
    ):
        raise Error(
            f"{folder} holds something other than a SavedModel; move that away, or choose another folder"
        )
    arguments, specs = function.interface.arguments, function.input_specs()
    tensors = [
        tf.TensorSpec([n if isinstance(n, int) else None for n in spec.shape], spec.dtype, _tensor_name(name))
        for name, spec in zip(arguments.paths(), specs, strict=True)
    ]
    signature = list(arguments.unflatten(iter(tensors)).values())

    def flat_function(weights: list[Any], *inputs: Any) -> Any:
        return function(dict(zip(params, weights, strict=True)), *arguments.unflatten(iter(inputs)).values())

    shapes = [None, *(f"({', '.join(map(str, spec.shape))})" for spec in specs)]
    converted = jax2tf.convert(flat_function, polymorphic_shapes=shapes, with_gradient=True)
    # A tf.Module has properties of these names, which would not be saved.
    model = tf.train.Checkpoint()
    variables = [
        tf.Variable(np.asarray(array), trainable=not is_statistic(name), name=_tensor_name(name))
        for name, array in params.items()
    ]
    model.variables = variables
    model.trainable_variables = [variable for variable in variables if variable.trainable]
    model.regularization_losses = []

    def call(*inputs: Any) -> Any:
        return converted(variables, *function.interface.flatten(inputs, {}))

    def serve(*inputs: Any) -> Any:
        leaves = function.interface.result.leaves_of(converted(variables, *inputs), "the result")
        return {f"output_{i}": leaf for i, leaf in enumerate(leaves)}

    model.__call__ = tf.function(call, input_signature=signature, autograph=False)
    serving = tf.function(serve, input_signature=tensors, autograph=False)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=True)
    _core.replace_folder(folder, lambda place: tf.saved_model.save(model, str(place), serving, options))
