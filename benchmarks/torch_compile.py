"""Times `torch.compile`'s backends beside eager mode, on one thread. Prints a Markdown table."""

import functools
import statistics
import timeit
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn
from torch.utils import _pytree

BACKENDS = {"Eager": None, "Inductor": "inductor", "Ferrule": "ferrule"}


def microseconds(calls: Sequence[Callable[[], object]]) -> list[float]:
    """They take turns, so that all meet the same noise."""
    timers = [timeit.Timer(call) for call in calls]
    counts = [max(1, int(0.01 / min(timer.repeat(5, 1)))) for timer in timers]
    rounds = [[t.timeit(n) / n for t, n in zip(timers, counts, strict=True)] for _ in range(41)]
    return [statistics.median(times) * 1e6 for times in zip(*rounds, strict=True)]


def report(name: str, module: Any, *arguments: Any) -> None:
    def with_gradients(model: Any) -> Any:
        results = _pytree.tree_leaves(model(*arguments))
        return torch.autograd.grad(results, parameters, slopes)

    torch.compiler.reset()
    parameters = list(module.parameters())
    slopes = [torch.randn_like(result) for result in _pytree.tree_leaves(module(*arguments))]
    models = [torch.compile(module, backend=each) if each else module for each in BACKENDS.values()]
    for task, run in {"forward": lambda model: model(*arguments), "with gradients": with_gradients}.items():
        with torch.set_grad_enabled(run is with_gradients):
            torch.testing.assert_close(run(models[-1]), run(module), rtol=1e-3, atol=1e-3)
            times = microseconds([functools.partial(run, model) for model in models])
        print(f"| {name}, {task} | {' | '.join(f'{time:.1f}' for time in times)} |", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    print(f"| Microseconds | {' | '.join(BACKENDS)} |\n| --- |{' ---: |' * len(BACKENDS)}")
    tiny = nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 4))
    for batch in (1, 25, 1024):
        report(f"mlp_tiny, batch {batch}", tiny, torch.randn(batch, 8))
    for batch, width in ((1, 64), (16, 64), (1, 256), (32, 256)):
        x, *state = torch.randn(3, batch, width).unbind()
        report(f"LSTM cell of {width}, batch {batch}", nn.LSTMCell(width, width), x, tuple(state))
