"""The timed models, written once for NumPy, JAX and PyTorch: `xp` is the module of one of them."""

from collections.abc import Callable
from typing import Any

ROLLOUT_STEPS = 1000


def dense(xp: Any, node: dict[str, Any], x: Any, weights: Any, bias: Any) -> Any:
    weights = weights.T if node.get("transB") else weights
    # PyTorch's own layers call addmm, which adds the bias in the product's kernel.
    return xp.addmm(bias, x, weights) if hasattr(xp, "addmm") else x @ weights + bias


# ONNX's operators, as far as dense networks on rows use them. Every result is checked, so a misreading shows.
OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": lambda xp, node, a, b: a + b,
    "Clip": lambda xp, node, x, least: xp.clip(x, least, None),
    "Div": lambda xp, node, a, b: a / b,
    "Gather": lambda xp, node, x, column: x[:, column],
    "Gemm": dense,
    "Mul": lambda xp, node, a, b: a * b,
    "Sub": lambda xp, node, a, b: a - b,
    "Tanh": lambda xp, node, x: xp.tanh(x),
    "Unsqueeze": lambda xp, node, x, axes: x[:, None],
}


def network(xp: Any, graph: dict[str, Any], constants: dict[str, Any], x: Any) -> list[Any]:
    values = constants | {graph["input"]: x}
    for node in graph["nodes"]:
        operands = [values[name] for name in node["inputs"]]
        values[node["output"]] = OPERATORS[node["operator"]](xp, node, *operands)
    return [values[name] for name in graph["outputs"]]


def cartpole_rates(xp: Any, states: Any) -> Any:
    """A row is the position, the angle, and their rates."""
    angle, speed, spin = states[:, 1], states[:, 2], states[:, 3]
    sine, cosine = xp.sin(angle), xp.cos(angle)
    push = 0.05 * spin * spin * sine / 1.1
    turn = (9.8 * sine - cosine * push) / (0.5 * (4 / 3 - 0.1 * cosine * cosine / 1.1))
    return xp.stack([speed, spin, push - 0.05 * turn * cosine / 1.1, turn], 1)


def cartpole_step(xp: Any, states: Any) -> Any:
    """One of the classical Runge-Kutta method."""
    step = 0.01
    a = cartpole_rates(xp, states)
    b = cartpole_rates(xp, states + step / 2 * a)
    c = cartpole_rates(xp, states + step / 2 * b)
    d = cartpole_rates(xp, states + step * c)
    return states + step / 6 * (a + 2 * b + 2 * c + d)
