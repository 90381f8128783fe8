"""JAX's own Jacobian of a dense tanh network. An export cannot be differentiated in forward mode."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import onnx
from onnx import numpy_helper


def batch_jacobian(case: Path, transform: Callable[..., Any]) -> Callable[..., list[Any]]:
    """Takes the weights from the case's ONNX form."""
    graph = onnx.load(case / "model.onnx").graph
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    layers = []
    for node in graph.node:
        if node.op_type == "Gemm":
            transposed = any(attribute.name == "transB" and attribute.i for attribute in node.attribute)
            matrix, bias = (weights[name] for name in node.input[1:])
            layers.append((matrix.T if transposed else matrix, bias))

    def row(x: Any) -> tuple[Any, Any]:
        for matrix, bias in layers[:-1]:
            x = jnp.tanh(x @ matrix + bias)
        y = x @ layers[-1][0] + layers[-1][1]
        return y, y

    return lambda x: list(reversed(jax.vmap(transform(row, has_aux=True))(x)))
