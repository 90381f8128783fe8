"""Programs whose shapes or numbers only a call settles, for tests/e2e/formats/test_torch_eager.py."""

import numpy as np
import torch
from harness import Wrapper
from torch import nn
from torch.nn import functional
from torchvision.ops import nms

ROWS = 500


class Draws(nn.Module):
    def __init__(self):
        super().__init__()
        self.recurrent = nn.GRU(4, 4, 2, dropout=0.4).requires_grad_(False)

    def forward(self, x):
        flat = x.flatten()
        images = x.reshape(-1, 2, 2, 1)
        weights = x * torch.tensor([1.0, 0.0, 5.0, 2.0])
        keys = torch.arange(8.0).reshape(1, 4, 2).cos()
        draws = {
            "rand": torch.rand(x.shape),
            "rand_like": torch.rand_like(x, dtype=torch.float64),
            "uniform": torch.empty_like(x).uniform_(-2, 5),
            "randn": torch.randn(x.shape),
            "randn_like": torch.randn_like(x),
            "complex": torch.randn(x.shape, dtype=torch.complex64).imag,
            "normal": torch.normal(x * 3, x * 2),
            "normal_mean": torch.normal(x, 0.5),
            "normal_size": torch.normal(1.0, 3.0, x.shape),
            "normal_in_place": torch.empty_like(x).normal_(2, 4),
            "log_normal": torch.empty_like(x).log_normal_(0.5, 0.25),
            "exponential": torch.empty_like(x).exponential_(3),
            "geometric": torch.empty_like(x).geometric_(0.3),
            "cauchy": torch.empty_like(x).cauchy_(1, 2),
            "gamma": torch._standard_gamma(x * torch.tensor([0.3, 1, 2.5, 400])),
            "beta": torch.distributions.Beta(x * 0.5, x * 3, validate_args=False).sample(),
            "binomial": torch.binomial(x * 7, x * 0.3),
            "large_binomial": torch.binomial(x * 5000, x * 0.9),
            "poisson": torch.poisson(x * torch.tensor([0, 0.4, 1.5, 6])),
            "large_poisson": torch.poisson(x * 3000),
            "randint": torch.randint(-3, 4, x.shape),
            "randint_like": torch.randint_like(x, 5),
            "random": torch.empty_like(x).random_(9),
            "bernoulli": torch.bernoulli(x * 0.2),
            "bernoulli_in_place": torch.empty_like(x).bernoulli_(0.7),
            "randperm": (torch.randperm(len(flat)) - torch.arange(len(flat))).abs(),
            "with_replacement": torch.multinomial(weights, 4, True),
            "second_without_replacement": torch.multinomial(weights, 2)[:, 1],
            "dropout": functional.dropout(x, 0.3),
            "channel_dropout": functional.dropout2d(images, 0.4).sum(2),
            "alpha_dropout": functional.alpha_dropout(x, 0.2, True),
            "attention": functional.scaled_dot_product_attention(x[None, :, :2], keys, keys, dropout_p=0.3)[
                ..., 0
            ],
            "recurrent": self.recurrent(x[None])[0][..., 0],
            "rrelu": functional.rrelu(-x, 0.1, 0.6, True),
            "gumbel": functional.gumbel_softmax(weights)[:, 0],
        }
        return {name: y.flatten() for name, y in draws.items()}


@torch.library.custom_op("own::mystery", mutates_args=())
def mystery(x: torch.Tensor) -> torch.Tensor:
    return x + 1


mystery.register_fake(torch.empty_like)


class PartlySupported(nn.Module):
    def forward(self, x):
        written = x + x
        written[0].fill_(7)
        return {"written": written, "unknown": mystery(written).relu_()}


def counted(x, counts):
    longest = counts.max().item()
    total = counts.sum().item()
    torch._check(longest >= 0)
    torch._check(total >= 0)
    return (
        x.repeat_interleave(counts, 0),
        torch.repeat_interleave(counts),
        torch.bincount(counts, minlength=2),
        torch.bincount(counts, x[:, 0]),
        torch.arange(longest) < counts[:, None],
        torch.zeros(total, 2) + torch.arange(total)[:, None],
        x.flatten()[:longest],
    )


def squeezed(x, counts):
    rows = x.squeeze()
    return (
        rows.softmax(0).reshape(-1),
        rows.cumsum(0),
        x.squeeze(0).flip(0).flatten(),
        torch.stack([x[:, 0].squeeze().cumsum(0), x[:, 1].squeeze()], -1).cumsum(0).flatten(),
        x[counts.nonzero().squeeze()].cumsum(0).sum(),
    )


def viewed_at_one(x, counts):
    """Each of these copies is a view if there is one row."""
    a, b, c, d = (x * k for k in range(1, 5))
    a.t().reshape(-1).mul_(3)
    b[:, 1:].contiguous().add_(counts[:, None])
    every_other = c[:, ::2].flatten()
    further = c.t().contiguous()
    every_other.neg_()
    columns = d.t().reshape(3, -1).contiguous()
    d.add_(1)
    x.t().reshape(-1).mul_(2)
    return a, b, c, further, columns, x + 1


def few_boxes(x, counts):
    boxes = torch.cat([x[:, :2] * 0.1, x[:, :2] * 0.1 + counts[:, None] + 1], 1)
    is_chosen = counts > 0
    return nms(boxes, x[:, 2], 0.5), boxes[is_chosen][nms(boxes[is_chosen], x[is_chosen, 2], 0.3)]


def kinked(x):
    """Slopes at zeros and ties, where a formula alone gives none or another."""
    y = x.flip(0)
    terms = [
        torch.xlogy(x, y + 2),
        torch.special.xlog1py(x, y + 1),
        torch.atan2(x, x * y),
        (x * (1 + 2j)).angle(),
    ]
    terms += [torch.sinc(x), x.median(), x.nanmedian()]
    return sum(term.sum() * (k + 1) for k, term in enumerate(terms))


CALLS = [[2, 0, 3, 1], [3], [0, 2, 0], [0, 0]]


def write(folder, save):
    """`save` takes an exported program and its path under the fixtures, less the ending."""
    (folder / "eager").mkdir(exist_ok=True)
    torch.manual_seed(0)
    rows = {0: torch.export.Dim("rows")}
    ones = torch.ones(ROWS, 4)
    draws = Draws()
    save(torch.export.export(draws, (ones,)), "eager/draws")
    np.savez_compressed(folder / "eager/draws.npz", **{name: y.numpy() for name, y in draws(ones).items()})
    save(torch.export.export(PartlySupported(), (torch.ones(3),)), "eager/partly_supported")
    calls = [(torch.randn(len(counts), 3), torch.tensor(counts)) for counts in CALLS]
    for function in [counted, squeezed, viewed_at_one, few_boxes]:
        module, name = Wrapper(function, []), f"eager/{function.__name__}"
        save(
            torch.export.export(module, tuple(x.clone() for x in calls[0]), dynamic_shapes=((rows, rows),)),
            name,
        )
        arrays = {}
        for run, inputs in enumerate(calls):
            arrays |= {f"{run} input {i}": x.numpy() for i, x in enumerate(inputs)}
            arrays |= {
                f"{run} output {i}": y.numpy() for i, y in enumerate(module(*(x.clone() for x in inputs)))
            }
        np.savez_compressed(folder / f"{name}.npz", **arrays)
    x = torch.tensor([0, 0, 1, 1, 1, 2.5, 0], requires_grad=True)
    save(torch.export.export(Wrapper(kinked, []), (x.detach(),)), "eager/kinked")
    np.savez(folder / "eager/kinked.npz", x=x.detach(), slope=torch.autograd.grad(kinked(x), x)[0])
