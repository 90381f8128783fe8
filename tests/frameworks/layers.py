"""The layers of torch.nn."""

import torch
import torch.nn.functional as F
from harness import program
from programs import indices
from torch import nn


def each(name, shape, layers, **options):
    """A program that applies each layer to one input."""

    def apply(x, *all_layers):
        return [layer(x) for layer in all_layers]

    apply.__name__ = name
    program(shape, layers=layers, **options)(apply)


each(
    "layers_1d",
    ("n", 4, "t"),
    lambda: [
        nn.Conv1d(4, 2, 4, padding="same", dilation=1),
        nn.Conv1d(4, 4, 3, 2, 2, 2, 4, padding_mode="reflect"),
        nn.ConvTranspose1d(4, 2, 3, 2, 1, 1),
        nn.utils.parametrizations.weight_norm(nn.Conv1d(4, 2, 1)),
        nn.AvgPool1d(3, 2, 1),
        nn.AdaptiveAvgPool1d(1),
        nn.BatchNorm1d(4),
        nn.GroupNorm(2, 4),
        nn.Upsample(scale_factor=2),
        nn.Upsample(7, mode="linear"),
        nn.PReLU(4),
    ],
)
each(
    "convolutions",
    ("n", 4, 6, 7),
    lambda: [
        nn.Conv2d(4, 2, (3, 2), (2, 1), (1, 0), groups=2),
        nn.Conv2d(4, 4, 3, padding=1, groups=4, bias=False, padding_mode="circular"),
        nn.ConvTranspose2d(4, 2, (2, 3), 2, (0, 2), (1, 0), 2, dilation=(1, 2)),
        nn.Sequential(nn.Unfold(2, 2, 1, 3), nn.Fold((6, 7), 2, 2, 1, 3)),
        nn.Sequential(
            nn.Conv2d(4, 2, 1),
            nn.BatchNorm2d(2),
            nn.ReLU6(inplace=True),
            nn.Dropout2d(),
            nn.Flatten(),
            nn.Linear(84, 3),
        ),
    ],
)
each(
    "pools",
    (2, 2, 7, 8),
    lambda: [
        nn.MaxPool2d(3, 2, 1, ceil_mode=True),
        nn.MaxPool2d((2, 3), 1, 1, 2, return_indices=True),
        nn.AvgPool2d(3, 2, 1, True, False),
        nn.AvgPool2d(3, 2, 1, True),
        nn.AvgPool2d(2, 2, 1, True),
        nn.AdaptiveAvgPool2d((7, 2)),
        nn.LPPool2d(2, 2),
        nn.InstanceNorm2d(2, affine=True),
        nn.LocalResponseNorm(2, 0.5),
        nn.InstanceNorm2d(2, track_running_stats=True),
    ],
)
each(
    "rare_pools",
    ("n", 2, 7, "t"),
    lambda: [
        nn.AdaptiveAvgPool2d((3, 4)),
        nn.AdaptiveMaxPool2d((4, 3), True),
        nn.AvgPool2d(2, divisor_override=3),
        nn.BatchNorm2d(2, track_running_stats=False),
    ],
    onnx=False,
)
each(
    "layers_3d",
    (1, 2, 4, 5, 4),
    lambda: [
        nn.Conv3d(2, 2, 2, padding=1, stride=2),
        nn.ConvTranspose3d(2, 1, 2, 2),
        nn.MaxPool3d(2),
        nn.AvgPool3d(2, 1),
        nn.AdaptiveAvgPool3d(1),
        nn.BatchNorm3d(2),
        nn.ReplicationPad3d(1),
        nn.Upsample((3, 6, 2), mode="trilinear"),
        nn.LayerNorm([5, 4]),
        nn.RMSNorm(4),
    ],
)
each(
    "resizes",
    (1, 2, 5, 6),
    lambda: [
        *[
            nn.Upsample(size, mode=mode, align_corners=aligned)
            for size in [(8, 4)]
            for mode in ["bilinear", "bicubic"]
            for aligned in [False, True]
        ],
        nn.Upsample(scale_factor=(2, 1.5), mode="bilinear"),
        nn.Upsample(scale_factor=3),
        nn.Upsample((7, 4)),
    ],
)
each(
    "recurrent",
    ("n", 5, 3),
    lambda: [
        nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True),
        nn.GRU(3, 4, 2, batch_first=True, bidirectional=True),
        nn.GRU(3, 2, bias=False, batch_first=True),
    ],
)
each(
    "rare_recurrent",
    (5, 2, 3),
    lambda: [
        nn.LSTM(3, 4, proj_size=2),
        nn.RNN(3, 4, 2),
        nn.MaxPool1d(3, 2, 1),
        nn.RNN(3, 4, nonlinearity="relu", bidirectional=True),
    ],
    onnx=False,
)
each(
    "cells",
    ("n", 3),
    lambda: [nn.LSTMCell(3, 4), nn.GRUCell(3, 4), nn.RNNCell(3, 4), nn.RNNCell(3, 2, False, "relu")],
)


@program((1, 2, 7, "t"), onnx=False)
def rare_resizes(x):
    smooth = [F.interpolate(x, (3, 15), mode=mode, antialias=True) for mode in ["bilinear", "bicubic"]]
    return (
        smooth,
        [F.interpolate(x, scale_factor=0.7, mode=mode) for mode in ["nearest", "nearest-exact", "bilinear"]],
        F.interpolate(x, scale_factor=1.5, recompute_scale_factor=True),
    )


@program((2, 2, 4, 6), (2, 2, 3))
def grids(x, maps):
    results = []
    for aligned in [False, True]:
        grid = F.affine_grid(maps, [2, 2, 3, 2], aligned)
        results += [
            F.grid_sample(x, grid, mode, outside, aligned)
            for mode in ["bilinear", "nearest", "bicubic"]
            for outside in ["zeros", "border", "reflection"]
        ]
    return results


@program(
    (3, 4),
    (1, 2, 4, 4),
    layers=lambda: [nn.EmbeddingBag(7, 3, mode=mode, padding_idx=2) for mode in ["sum", "mean", "max"]],
    onnx=False,
)
def bags(x, image, *tables):
    i = indices(x, 7)
    return [(table(i), table(i.flatten(), torch.tensor([0, 2, 2, 9]))) for table in tables], F.max_unpool2d(
        *F.max_pool2d(image, 2, return_indices=True), 2
    )


@program(("n", 4, "t", 2), ("n", 2, "t", 2))
def attention(q, k):
    attend = F.scaled_dot_product_attention
    mask = q[0, 0] @ k[0, 0].T
    return (
        attend(q, k, -k, enable_gqa=True),
        attend(k, k, k, is_causal=True, scale=0.3),
        attend(k, k, k, mask),
        attend(k, k, k, mask >= mask[:, :1]),
    )


def transformer_layers():
    table, head = nn.Embedding(9, 4, 0), nn.Linear(4, 9, bias=False)
    head.weight = table.weight
    return [
        table,
        nn.Transformer(4, 2, 1, 1, 8, batch_first=True, activation="gelu"),
        nn.MultiheadAttention(4, 2, batch_first=True),
        head,
    ]


@program(("n", "t"), layers=transformer_layers)
def transformer(x, table, network, heads, head):
    words = table(indices(x, 9))
    future = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).triu(1)
    y = network(words, words, tgt_mask=future, tgt_is_causal=True)
    return head(y), heads(y, words, words, key_padding_mask=x < x[:, :1])
