"""Times calls and training steps from Python: python_calls.py CASE_FOLDER. Prints a Markdown table."""

import statistics
import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import onnxruntime
import optax
from flax import nnx

import ferrule

Contestants = dict[str, Callable[[], object]]


def report(task: str, contestants: Contestants) -> None:
    """They take turns, so that all meet the same noise."""
    timers = {name: timeit.Timer(call) for name, call in contestants.items()}
    counts = {name: max(1, int(0.02 / min(timer.repeat(3, 1)))) for name, timer in timers.items()}
    rounds = [{name: timers[name].timeit(count) / count for name, count in counts.items()} for _ in range(25)]
    for name in contestants:
        print(f"| {task} | {name} | {statistics.median(times[name] for times in rounds) * 1e6:.2f} |")


def calls(case: Path) -> Contestants:
    x = np.load(case / "inputs.npz")["arr_0"]
    model = ferrule.compile(case / "model.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(case / "model.onnx", options)
    feed = {session.get_inputs()[0].name: x}
    function, params = ferrule.to_jax(case / "model.onnx")
    jitted = jax.jit(lambda x: function(params, x))
    resident = jax.device_put(x)
    return {
        "Ferrule": lambda: model(x),
        "ONNX Runtime": lambda: session.run(None, feed),
        "`jax.jit`": lambda: jitted(resident).block_until_ready(),
    }


def make_objects() -> tuple[Any, ...]:
    rngs = nnx.Rngs(0)
    layers: list[Any] = []
    for width in (16, 64):
        layers += [nnx.Linear(width, 64, rngs=rngs), nnx.BatchNorm(64, rngs=rngs), nnx.relu]
        layers.append(nnx.Dropout(0.1, rngs=rngs))
    model = nnx.Sequential(*layers, nnx.Linear(64, 1, rngs=rngs))
    return model, nnx.Optimizer(model, optax.adam(1e-3), wrt=nnx.Param), nnx.metrics.Average()


def train_step(model: Any, optimizer: Any, metrics: Any, x: jax.Array, y: jax.Array) -> Any:
    loss, slopes = nnx.value_and_grad(lambda model: ((model(x) - y) ** 2).mean())(model)
    optimizer.update(model, slopes)
    metrics.update(values=loss)
    return loss


def steps() -> Contestants:
    x = np.random.default_rng(0).normal(size=(32, 16)).astype(np.float32)
    y = np.sin(x[:, :1])
    batch = jax.device_put((x, y))
    native = ferrule.nnx.compile(train_step, *make_objects(), x, y)
    objects, jitted = make_objects(), nnx.jit(train_step)
    structure, state = nnx.split(make_objects())

    @jax.jit(donate_argnums=0)
    def pure_step(state: Any, x: jax.Array, y: jax.Array) -> Any:
        copies = nnx.merge(structure, state)
        loss = train_step(copies[0], copies[1], copies[2], x, y)
        return nnx.state(copies), loss

    def split_step() -> None:
        nonlocal state
        state, loss = pure_step(state, *batch)
        loss.block_until_ready()

    return {
        "Ferrule": lambda: native(x, y),
        "`jax.jit`, split once": split_step,
        "`nnx.jit`": lambda: jitted(*objects, *batch).block_until_ready(),
    }


if __name__ == "__main__":
    print("| Task | With | Microseconds |\n| --- | --- | --- |")
    report(f"A call of `{Path(sys.argv[1]).name}`", calls(Path(sys.argv[1])))
    report("A training step", steps())
