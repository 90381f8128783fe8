"""Programs in which PyTorch's meaning is easy to miss: views, promotion, rounding, state and guards."""

import torch
import torch.nn.functional as F
from harness import program
from torch import nn
from torch.export import Dim, export


def written(x, view):
    """`x` after a write to one element of a view of it, and the view after a write to `x`."""
    x = x.clone()
    y = view(x)
    y[(-1,) * y.dim()] += 5
    x[0, 0] -= 2
    return x, y


@program((3, 3), onnx=False, decomposes=False)
def written_views(x):
    views = [
        lambda x: torch.einsum("ii->i", x),
        lambda x: torch.einsum("ij->ji", x),
        lambda x: torch.einsum("ij->i", x),
        lambda x: torch.meshgrid(x[0], x[1], indexing="xy")[0][:2, 1],
        lambda x: torch.broadcast_tensors(x[:1], x)[0][0],
        lambda x: x.unfold(1, 2, 1)[:, 0],
        lambda x: torch.atleast_3d(x, x[0])[1],
        lambda x: x.hsplit(3)[0],
        lambda x: torch.cartesian_prod(x[0]),
        lambda x: x.sum_to_size(3, 3),
        lambda x: x.sum_to_size(1, 3),
        lambda x: x.view(torch.int32),
        torch.linalg.diagonal,
        torch.positive,
        torch.conj_physical,
    ]
    return [written(x, view) for view in views]


@program((3, 3), onnx=False)
def written_complex_views(x):
    views = [torch.real, torch.imag, torch.conj, torch.adjoint, torch.view_as_real, torch.conj_physical]
    views += [lambda z: z.conj().resolve_conj(), lambda z: z.conj().imag.resolve_neg()]
    pairs = x[:, :2].clone()
    torch.view_as_complex(pairs).mul_(1j)
    return [written(torch.complex(x, x.T), view) for view in views], pairs


@program((2, 4), onnx=False, decomposes=False)
def promotions(x):
    whole, z, imaginary = (x * 100).long(), torch.complex(x, x.flip(0)), x.relu() * 1j
    close = [whole.isclose(whole + 3, rtol=0.05), whole.isclose(whole + 1, atol=1.5), z == 0.5j]
    losses = [F.l1_loss(z, z.flip(1)), F.l1_loss(x, z), F.pairwise_distance(z, x), torch.dist(z, x, 3)]
    truths = [imaginary.bool(), imaginary.any(1), imaginary.count_nonzero(), imaginary.logical_not()]
    in_place = [
        x.clone().mul_(1e30).mul_(x.double() * 1e-50) * 1e20,
        whole.to(torch.int8).remainder_(whole.abs() + 300),
    ]
    others = [
        torch.linspace(1j, 2, 4, dtype=torch.complex64),
        torch.linspace(-1.7, 9.9, 5, dtype=torch.int64),
        torch.addmm(z[:, :2], z, z.T, beta=2j, alpha=1 - 1j),
        torch.stft(x.flatten(), 4, 2, window=z[0], center=False, return_complex=True),
        (x * 50).to(torch.uint8),
        (z / x.relu()).nan_to_num(1, 2, 3),
    ]
    octets, times = whole.to(torch.uint8), whole.abs().cumsum(1) + 2**60
    late = [
        F.pairwise_distance(octets, octets.flip(0)),
        torch.trapezoid(x, times),
        torch.gradient(times, dim=1),
    ]
    late.append(F.interpolate(((x > 0) * 255).to(torch.uint8)[None, None], scale_factor=2, mode="bicubic"))
    scale = x[0, 0].abs() + 7e4
    late += [((x * 0.01).half() * scale).float(), ((x * 1e4).half() / scale).float()]
    return close, losses, truths, in_place, others, late


@program((1, 1, 4, 4), (1, 1, "t"), onnx=False, decomposes=False)
def fractional_scales(x, line):
    tall, deep = (
        x.repeat(1, 1, 32, 1),
        x.expand(1, 4, 4, 4)[:, None].permute(0, 2, 1, 3, 4).expand(1, 4, 2, 4, 4),
    )
    images = [x, x[0], deep, deep.contiguous(memory_format=torch.channels_last_3d)]
    results = []
    for scale in [1.2, 2.2]:
        for mode in ["nearest", "nearest-exact"]:
            results += [
                F.interpolate(y, scale_factor=scale, mode=mode).flatten()[-16:] for y in [*images, tall]
            ]
    results.append(F.interpolate(x.double().view(1, 1, 16).repeat(1, 1, 2), scale_factor=2.7))
    # The lengths are 90 and 117, and int(90 * 0.7) is 62.
    long = line.repeat(1, 1, 9)
    results += [F.interpolate(long, scale_factor=0.7, mode=mode) for mode in ["linear", "nearest"]]
    return results, [F.interpolate(line, scale_factor=1.08, mode=mode) for mode in ["linear", "nearest"]]


@program((3, 4), onnx=False)
def corners(x):
    bags = F.embedding_bag(torch.tensor([[0, 2], [2, 1]]), x, mode="sum", padding_idx=-1)
    padded = [F.pad(x, (-3, 2), mode) for mode in ["reflect", "replicate"]]
    empty = [x[:0].take(torch.zeros(0, dtype=torch.long)), torch.linalg.inv(x[:0, :0]), F.pdist(x[:1])]
    return (
        bags,
        padded,
        empty,
        x[0, 0].clone().cumsum_(0),
        x.diff(0, prepend=x),
        torch.tensordot(x[:, :1], x.T, 1),
    )


class Remembering(nn.Module):
    """`window` and `evens` are views of `history`, `spare` only lies beside it, and `calls` is no buffer."""

    def __init__(self):
        super().__init__()
        storage = torch.arange(6.0)
        for name, part in [("history", storage[:4]), ("window", storage[2:4]), ("evens", storage[:4:2])]:
            self.register_buffer(name, part)
        self.register_buffer("spare", storage[4:])
        self.calls = torch.ones(1)

    def forward(self, x):
        self.window.add_(x)
        self.calls += x[0] / 10
        fresh = torch.tensor([1.0, 2.0]).add_(x)
        return self.history * self.calls, self.evens + self.spare + fresh


class Guarded(nn.Module):
    def forward(self, factor, batch, count, rows):
        x = batch["x"] * factor
        return (x * count if count % 2 == 0 and x.shape[0] % 3 == 1 else -x) + torch.ones(rows)


class Scaled(nn.Module):
    def forward(self, x):
        n = x.shape[0]
        return [torch.ones(int(size)).sum() for size in [n * 0.7, n * 1.15, n / 1.1, n * 2**0.5, n * 0.35]]


class ScaledTwice(nn.Module):
    def forward(self, x):
        return F.interpolate(F.interpolate(x, scale_factor=0.7), scale_factor=1.4)


def interfaces():
    """Exports that tests/e2e/formats/test_torch.py calls in ways of its own."""
    example = 2.0, {"x": torch.ones(4)}, 6, 4
    varying = None, {"x": {0: Dim.DYNAMIC}}, Dim.DYNAMIC(max=20), Dim.DYNAMIC
    return {
        "remembering": export(Remembering(), (torch.ones(2),)),
        "guarded": export(Guarded(), example, dynamic_shapes=varying),
        "guarded_strict": export(Guarded(), example, dynamic_shapes=varying, strict=True),
        "scaled_twice": export(ScaledTwice(), (torch.ones(1, 1, 20),), dynamic_shapes=({2: Dim.DYNAMIC},)),
        "scaled": export(Scaled(), (torch.ones(20),), dynamic_shapes=({0: Dim.DYNAMIC},), strict=True),
    }
