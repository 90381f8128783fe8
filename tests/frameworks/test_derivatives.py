"""Each program's gradient against PyTorch's own."""

import layers  # noqa: F401
import meanings  # noqa: F401
import numerics  # noqa: F401
import numpy as np
import pytest
import quantized  # noqa: F401
import torch
from harness import PROGRAMS, Wrapper

from support import ferrule, refusal


def gradients(module, inputs):
    """Seeded cotangents of the outputs, and PyTorch's of the inputs."""
    inputs = [x.clone().requires_grad_() for x in inputs]
    results = [torch.as_tensor(y) for y in module(*(x.clone() for x in inputs))]
    results = [y for y in results if y.is_floating_point() or y.is_complex()]
    cotangents = [torch.randn(y.shape, dtype=y.dtype) for y in results]
    total = sum((y * c).real.sum() for y, c in zip(results, cotangents, strict=True))
    return cotangents, torch.autograd.grad(total, inputs, materialize_grads=True)


def check_gradients(exported, module, points, folder):
    torch.export.save(exported, folder / "model.pt2")
    ferrule("compile", folder / "model.pt2", "-o", folder / "package", "--derive", "vjp")
    for inputs in points:
        cotangents, want = gradients(module, inputs)
        np.savez(
            folder / "in.npz",
            *(x.float() if x.dtype == torch.bfloat16 else x for x in (*inputs, *cotangents)),
        )
        ferrule(
            "run",
            folder / "package",
            "--function",
            "vjp",
            "--inputs",
            folder / "in.npz",
            "-o",
            folder / "out.npz",
        )
        for got, expected in zip(list(np.load(folder / "out.npz").values())[-len(want) :], want, strict=True):
            defined = expected.isfinite().numpy()
            np.testing.assert_allclose(got[defined], expected.numpy()[defined], 1e-3, 1e-4)


REFUSED = {
    "control_flow": "no bound",
    "sizes_from_data": "depends on the data",
    "distinct_values": "depends on the data",
    "written_views": "editing another's bits",
    "quantized_activations": "a quantised value",
}
# With these scales, PyTorch's gradient is not that of its own result.
INCONSISTENT = ["fractional_scales"]


@pytest.mark.parametrize("name", REFUSED)
def test_refusal(name, tmp_path):
    torch.export.save(PROGRAMS[name].export(), tmp_path / "model.pt2")
    assert REFUSED[name] in refusal(
        "compile", tmp_path / "model.pt2", "-o", tmp_path / "package", "--derive", "vjp"
    )


@pytest.mark.parametrize("name", [name for name in PROGRAMS if name not in [*REFUSED, *INCONSISTENT]])
def test_program(name, tmp_path, monkeypatch):
    program = PROGRAMS[name]
    exported = program.export()
    # PyTorch's own rule has the wrong sign for a negative radius.
    monkeypatch.setattr(torch, "polar", lambda radius, angle: radius * torch.exp(1j * angle))
    points = [program.inputs(0), program.inputs(1)]
    try:
        gradients(program.module(), points[0])
    except (RuntimeError, AttributeError) as error:
        pytest.skip(f"PyTorch has no gradient: {error}")
    check_gradients(exported, program.module(), points, tmp_path)


F = torch.nn.functional
KINKED = {
    "activations": lambda x, y: [
        f(x)
        for f in (
            F.relu,
            F.relu6,
            F.leaky_relu,
            F.elu,
            F.celu,
            F.selu,
            F.hardtanh,
            F.hardsigmoid,
            F.hardswish,
            F.softsign,
            F.logsigmoid,
            F.softplus,
            F.mish,
        )
    ],
    "shrinks": lambda x, y: [
        F.softshrink(x, 1.0),
        F.hardshrink(x, 1.0),
        F.threshold(x, 1, 5),
        F.prelu(x, y[0, :1]),
    ],
    "clamp": lambda x, y: [x.clamp(-1, 2), x.clamp(min=0), x.clamp_max(1), x.clamp(y, y + 1), x.clamp(min=y)],
    "abs": lambda x, y: [x.abs(), F.l1_loss(x, y), F.smooth_l1_loss(x, y), F.huber_loss(x, y)],
    "pairs": lambda x, y: [torch.maximum(x, y), torch.minimum(x, y), torch.logaddexp(x, y)],
    "extremes": lambda x, y: [x.amax(1), x.min(), *x.aminmax(dim=0)],
    "extremes_with_indices": lambda x, y: [x.max(1)[0], x.min(0)[0]],
    "running_extremes": lambda x, y: [x.cummax(1)[0], x.cummin(0)[0]],
    "pooling": lambda x, y: [
        F.max_pool2d(x[None], 2),
        F.max_pool2d(x[None], 3, 1, 1, return_indices=True)[0],
    ],
    "adaptive_pooling": lambda x, y: [F.adaptive_max_pool2d(x[None], size) for size in (1, 2, (3, 4))],
    "norms": lambda x, y: [x.norm(dim=1), x.norm(1, 1), x.norm(3, 1), F.normalize(x + y), x.std(1)],
    "products": lambda x, y: [x.prod(0), x.cumprod(0), x**2, x**0, x.abs() ** y.abs().add(1)],
    "detached": lambda x, y: [
        x.detach() * x,
        x + (x.round() - x).detach(),
        torch.no_grad()(torch.sin)(x) * y,
    ],
    "masked_attention": lambda x, y: [F.scaled_dot_product_attention(x, y, x, (x > 0)[:, :6])],
}


@pytest.mark.parametrize("name", [name for name, program in PROGRAMS.items() if program.layers is not list])
def test_weights(name, tmp_path):
    program = PROGRAMS[name]
    module, inputs = program.module(), program.inputs(0)
    torch.export.save(program.export(), tmp_path / "model.pt2")
    results = [y for y in module(*inputs) if y.is_floating_point()]
    if not any(y.requires_grad for y in results):
        pytest.skip("its layers have no weights")
    cotangents = [torch.randn_like(y) for y in results]
    sum((y * c).sum() for y, c in zip(results, cotangents, strict=True)).backward()
    np.savez(tmp_path / "in.npz", *inputs, *cotangents)
    flags = ["--function", "vjp", "--wrt", "*", "--inputs", tmp_path / "in.npz", "-o", tmp_path / "out.npz"]
    ferrule("run", tmp_path / "model.pt2", *flags)
    got = np.load(tmp_path / "out.npz")
    for path, weight in module.named_parameters():
        if weight.grad is not None:
            np.testing.assert_allclose(got[f"{path}_cotangent"], weight.grad, 1e-3, 1e-4, err_msg=path)


@pytest.mark.parametrize("name", KINKED)
def test_kinks(name, tmp_path):
    torch.manual_seed(0)
    x, y = torch.randint(-3, 4, (2, 6, 9)).float()
    x[0], x[1, :3], y[2] = 0, 6, x[2]
    module = Wrapper(KINKED[name], [])
    check_gradients(torch.export.export(module, (x, y)), module, [(x, y)], tmp_path)
