"""Formulas for the operators that reach `torch.compile`'s backend, and that Ferrule's reader lacks."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.nn import functional

from ferrule import _core

PADDING_MASK = 1  # The `mask_type` of one with the shape [batch, keys].


def _attention(
    query: Any,
    key: Any,
    value: Any,
    width: int,
    heads: int,
    in_weight: Any,
    in_bias: Any,
    out_weight: Any,
    out_bias: Any,
    mask: Any = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Any, Any]:
    """What `nn.MultiheadAttention` calls when it needs no gradient."""
    query, key, value = (
        functional.linear(*operands).unflatten(2, (heads, -1)).transpose(1, 2)
        for operands in zip((query, key, value), in_weight.chunk(3), in_bias.chunk(3), strict=True)
    )
    scores = (query * (width // heads) ** -0.5) @ key.mT
    if mask is not None:
        is_hidden = mask[:, None, None] if mask_type == PADDING_MASK and mask.ndim == 2 else mask
        scores = scores.masked_fill(is_hidden.bool(), -torch.inf)
    weights = scores.softmax(-1)
    result = functional.linear((weights @ value).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return result, None
    return result, weights.mean(1) if average_attn_weights else weights


def _encoder_layer(x: Any, width: int, heads: int, *arguments: Any) -> Any:
    """What `nn.TransformerEncoderLayer` calls then."""
    projections, (uses_gelu, norms_first, epsilon) = arguments[:4], arguments[4:7]
    norms, (inner, outer) = (arguments[7:9], arguments[9:11]), (arguments[11:13], arguments[13:15])
    mask, mask_type = (*arguments[15:], None, None)[:2]
    masking: list[Any] = [mask, False, False, mask_type]

    def attend(x: Any) -> Any:
        return _attention(x, x, x, width, heads, *projections, *masking)[0]

    def feed_forward(x: Any) -> Any:
        activation = functional.gelu if uses_gelu else functional.relu
        return functional.linear(activation(functional.linear(x, *inner)), *outer)

    for block, (weight, bias) in zip((attend, feed_forward), norms, strict=True):
        if norms_first:
            x = x + block(functional.layer_norm(x, (width,), weight, bias, epsilon))
        else:
            x = functional.layer_norm(x + block(x), (width,), weight, bias, epsilon)
    return x


def _rrelu(
    x: Any,
    noise: Any,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    generator: Any = None,
) -> tuple[Any, Any]:
    if not training:
        return functional.leaky_relu(x, (lower + upper) / 2), noise.clone()
    slopes = torch.where(x <= 0, lower + (upper - lower) * torch.rand_like(x), 1)
    return x * slopes, slopes


def _for_each(op: Callable[..., Any], *args: Any, **kwargs: Any) -> list[Any]:
    count = next(len(each) for each in args if isinstance(each, list | tuple))
    columns = [each if isinstance(each, list | tuple) else [each] * count for each in args]
    return [op(*row, **kwargs) for row in zip(*columns, strict=True)]


def _on_lists() -> Iterator[tuple[Any, Callable[..., Any]]]:
    """What `clip_grad_norm_` calls, and an optimiser with `foreach=True`."""
    plain = "abs add div exp lerp log mul neg pow reciprocal rsqrt sign sqrt sub clamp_max clamp_min"
    ops = {
        **{name: getattr(torch, name) for name in plain.split()},
        "addcdiv": lambda x, a, b, value=1: x + value * (a / b),
        "addcmul": lambda x, a, b, value=1: x + value * (a * b),
        "maximum": torch.clamp_min,
        "minimum": torch.clamp_max,
        "norm": torch.linalg.vector_norm,
    }
    for name, op in ops.items():
        packet = getattr(torch.ops.aten, f"_foreach_{name}")
        # Such a tensor holds a number for each row.
        for form in set(packet.overloads()) - ({"Tensor"} if name.startswith("addc") else set()):
            if not form.endswith("out"):
                yield getattr(packet, form), functools.partial(_for_each, op)


@functools.cache
def formulas() -> dict[Any, Any]:
    """PyTorch's own, and a few more."""
    table = {
        **decomposition_table,
        **dict(_on_lists()),
        torch.ops.aten._native_multi_head_attention.default: _attention,
        torch.ops.aten._transformer_encoder_layer_fwd.default: _encoder_layer,
    }
    if hasattr(torch.ops.prims, "fma"):  # Dynamo's form of an optimiser's step.
        table[torch.ops.prims.fma.default] = lambda a, b, c: a * b + c
    table = {op: formula for op, formula in table.items() if not _core.has_torch_operator(str(op))}
    # The reader has this one, but without the slopes that its gradient needs.
    return {**table, torch.ops.aten.rrelu_with_noise_functional.default: _rrelu}
