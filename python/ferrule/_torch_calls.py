"""What runs round the compiled passes of `torch.compile`, in each call."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._C._dynamo.guards import compute_overlapping_tensors

from ferrule._core import Error

Pass = Callable[..., Sequence[Any]]


def boxed(function: Pass) -> Pass:
    """Tells AOTAutograd to pass the arguments as one list."""

    def marked(arguments: list[Any]) -> list[Any]:
        return list(function(*arguments))

    marked._boxed_call = True  # type: ignore[attr-defined]
    return marked


def refusing_double_backward(backward: Pass) -> Pass:
    """AOTAutograd refuses it only if an argument needs a gradient, and otherwise gives constants."""

    def checked(*arguments: Any) -> Sequence[Any]:
        if torch.is_grad_enabled():
            raise Error("torch.compile has no double backward; for create_graph=True, run the model eagerly")
        return backward(*arguments)

    return checked


def _changes_another(arguments: Sequence[Any], changed: frozenset[int]) -> bool:
    """By AOTAutograd's own test, so that what it took to be apart passes."""
    by_storage: dict[int, list[int]] = {}
    for position, x in enumerate(arguments):
        if isinstance(x, torch.Tensor):
            by_storage.setdefault(x.untyped_storage()._cdata, []).append(position)
    return any(
        not changed.isdisjoint(sharers[i] for i in compute_overlapping_tensors(tensors, symbolic=False))
        for sharers in by_storage.values()
        if len(sharers) > 1 and (tensors := [arguments[position] for position in sharers])
    )


def refusing_overlaps(forward: Pass, changed: Sequence[int]) -> Pass:
    """AOTAutograd joins the inputs that overlap when it traces, but does not notice others that do later."""
    positions = frozenset(changed)

    def checked(*arguments: Any) -> Sequence[Any]:
        if _changes_another(arguments, positions):
            raise Error(
                "an input that changes in place shares memory with another, which it did not when the "
                "function was traced; clone() one of them, or call torch.compiler.reset() to trace it again"
            )
        return forward(*arguments)

    return checked


def differentiable(forward: Pass, backward: Pass, has_slope: Sequence[bool], saved_count: int) -> Pass:
    """`forward` gives a result for each of `has_slope`, then `saved_count` tensors, and then numbers."""
    count, end = len(has_slope), len(has_slope) + saved_count
    constants = [position for position, has in enumerate(has_slope) if not has]

    class Ferrule(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, *inputs: Any) -> tuple[Any, ...]:
            results = forward(*inputs)
            context.save_for_backward(*results[count:end])
            context.numbers = results[end:]
            if constants:
                tensors = (results[at] for at in constants if isinstance(results[at], torch.Tensor))
                context.mark_non_differentiable(*tensors)
            return tuple(results[:count])

        @staticmethod
        def backward(context: Any, *slopes: Any) -> tuple[Any, ...]:
            given = itertools.compress(slopes, has_slope)
            return tuple(backward(*context.numbers, *context.saved_tensors, *given))

    apply: Pass = Ferrule.apply
    return apply
