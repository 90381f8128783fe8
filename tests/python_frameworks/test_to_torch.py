"""`ferrule.to_torch`, and tensors as the arguments of a model."""

import copy
import pickle
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from flax import nnx
from numpy.testing import assert_allclose
from torch import nn
from torch.testing import assert_close

import ferrule
from support import EXAMPLE


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def pendulum(p, angle):
    def step(state, _):
        speed = state[1] - 0.05 * (p["stiffness"] * jnp.sin(state[0]) + p["damping"] * state[1])
        return (state[0] + 0.05 * speed, speed), state[0]

    path = jax.lax.scan(step, (angle, jnp.zeros_like(angle)), length=40)[1]
    return {"path": path, "swings": (path > 0).sum()}


def test_a_jax_simulator_trains_inside_pytorch():
    true, angle = {"stiffness": 2.0, "damping": 0.3}, np.linspace(0.1, 1, 5, dtype=np.float32)
    target = np.array(pendulum(true, angle)["path"])
    simulate = ferrule.to_torch(pendulum, true, angle)
    p = nn.ParameterDict({"stiffness": torch.tensor(1.5), "damping": torch.tensor(0.1)})

    def loss():
        return (simulate(dict(p), angle)["path"] - torch.from_numpy(target)).square().mean()

    loss().backward()
    want = jax.grad(lambda p: ((pendulum(p, angle)["path"] - target) ** 2).mean())
    for name, slope in want({"stiffness": 1.5, "damping": 0.1}).items():
        assert_allclose(p[name].grad, slope, 1e-4)
    optimizer = torch.optim.Adam(p.parameters(), 0.03)
    for _ in range(300):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
    assert_allclose([p[name].item() for name in true], list(true.values()), 1e-3)


def test_weights_are_parameters_under_their_own_names():
    net = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 2)).eval()
    module = ferrule.to_torch(net, torch.randn(4, 3), dynamic_shapes=({0: torch.export.Dim.AUTO},))
    assert dict(module.named_parameters()).keys() == dict(net.named_parameters()).keys()
    module, x = pickle.loads(pickle.dumps(copy.deepcopy(module))), torch.randn(3, 7).T
    for each in (module, net):
        optimizer = torch.optim.SGD(each.parameters(), 0.1)
        for _ in range(5):
            optimizer.zero_grad()
            each(x).square().mean().backward()
            optimizer.step()
    assert_close(module(x), net(x))
    for name, value in module.state_dict().items():
        assert_close(value, net.state_dict()[name])


def test_only_what_the_source_would_train_is_trained():
    net = nn.Sequential(nn.Linear(3, 3).requires_grad_(False), nn.Linear(3, 1))
    net.register_buffer("mean", torch.randn(3))
    net.unused = nn.Parameter(torch.randn(2))
    net.register_forward_pre_hook(lambda net, args: args[0] - net.mean)
    module = ferrule.to_torch(net, torch.randn(2, 3))
    assert_close(dict(module.state_dict()), dict(net.state_dict()))
    flags = [{name: p.requires_grad for name, p in each.named_parameters()} for each in (module, net)]
    assert flags[0] == flags[1]
    norm = ferrule.to_torch(nnx.BatchNorm(2, use_running_average=True, rngs=nnx.Rngs(0)), torch.ones(2, 2))
    assert dict(norm.named_buffers()).keys() == {"params.mean", "params.var"}


def test_a_jax_function_takes_tensors_as_examples_and_returns_keys():
    def noisy(result, result_cotangent, key):
        return jnp.sin(result) * result_cotangent.at[0].set(1), jax.random.split(key)[0]

    a, b, key = torch.randn(3, requires_grad=True), torch.randn(3, requires_grad=True), jax.random.key(0)
    y, new_key = ferrule.to_torch(noisy, a, b, key)(a, b, key)
    assert new_key == jax.random.split(key)[0]
    want = jax.grad(lambda a, b: noisy(a, b, key)[0].sum(), (0, 1))(*(jnp.array(x.tolist()) for x in (a, b)))
    assert_allclose(torch.stack(torch.autograd.grad(y.sum(), (a, b))), want, 1e-5)


def test_a_file_passes_gradcheck_by_its_inputs_and_weights():
    module = ferrule.to_torch(EXAMPLE / "model.onnx", precision="f64")
    name, weight = min(module.named_parameters(), key=lambda item: item[1].numel())
    x = torch.tensor([[-4.0, 5.0], [-3.0, 4.5]], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda x, weight: torch.func.functional_call(module, {name: weight}, (x,)), (x, weight)
    )


def test_wrt_chooses_the_parameters_and_sizes_may_follow_the_data():
    class Masked(nn.Linear):
        def forward(self, batch):
            y = super().forward(batch["x"])
            return y[y > 0].sqrt().sum()

    net, batch = Masked(3, 4), {"x": torch.randn(5, 3)}
    module = ferrule.to_torch(net, batch, wrt="bias")
    assert list(module.state_dict()) == ["bias"]
    assert_close(*(torch.autograd.grad(each(batch), each.bias) for each in (module, net)))


def test_complex_gradients_follow_pytorch():
    z = torch.randn(3, dtype=torch.complex64, requires_grad=True)
    module = ferrule.to_torch(lambda z: jnp.sin(z) * z.conj(), z.detach().numpy())
    slope = torch.randn_like(z)
    assert_close(torch.autograd.grad(module(z), z, slope), torch.autograd.grad(z.sin() * z.conj(), z, slope))


def test_a_loop_with_no_bound_and_64_bits_that_narrow():
    def root(a):
        return jax.lax.while_loop(lambda x: abs(x * x - a) > 1e-4, lambda x: (x + a / x) / 2, a)

    a = torch.tensor(9.0, dtype=torch.float64, requires_grad=True)
    ferrule.to_torch(root, 1.0, max_iterations=20)(a).backward()
    assert_allclose(a.grad, 1 / 6, 1e-4)


def test_a_compiled_model_and_wrt():
    x, y = torch.randn(3, requires_grad=True), torch.randn(3, requires_grad=True)
    module = ferrule.to_torch(ferrule.compile(lambda x, y: x.sin() * y, x, y, derive="vjp", wrt="x"))
    assert_close(torch.autograd.grad(module(x, y=y.detach()).sum(), x)[0], x.cos() * y)
    with pytest.raises(ferrule.Error, match="'y' needs a gradient; name it in `wrt`"):
        module(x, y)
    with pytest.raises(ferrule.Error, match='derive="vjp"'):
        ferrule.to_torch(ferrule.compile(torch.sin, x))
    with pytest.raises(ferrule.Error, match=r"running_mean.*eval\(\)"):
        ferrule.to_torch(nn.BatchNorm1d(3), torch.randn(4, 3))


def test_what_autograd_cannot_follow_is_refused():
    x = torch.randn(3, requires_grad=True)
    module = ferrule.to_torch(jnp.exp, np.ones(3, np.float32))
    (slope,) = torch.autograd.grad(module(x).sum(), x, create_graph=True)
    assert_close(slope, x.exp())
    with pytest.raises(ferrule.Error, match="no second derivatives"):
        (slope.square().sum() + x.sum()).backward()
    changing = x * 1
    y = module(changing)
    changing.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_inside_torch_compile():
    module, x = ferrule.to_torch(jnp.exp, np.ones(3, np.float32)), torch.randn(3, requires_grad=True)
    torch.compile(lambda x: module(x.sin()).sum(), backend="ferrule")(x).backward()
    assert_close(x.grad, x.sin().exp() * x.cos())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_plain_call_warns_that_it_loses_the_gradient(dtype):
    x = torch.randn(3, dtype=dtype, requires_grad=True)
    model = ferrule.compile(lambda x: -x, x)
    with pytest.warns(UserWarning, match=r"input 'x' needs a gradient.*to_torch") as caught:
        assert_close(torch.from_dlpack(model(x)), -x)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        model(x.detach())
        with torch.no_grad():
            model(x)


def test_a_tensor_is_read_by_its_values_whatever_its_memory_holds():
    z = torch.randn(4, 1, dtype=torch.complex64)
    double = ferrule.compile(lambda x: 2 * x, z[:2].clone())
    for x in (z[:2], z[2:], z[::2], z[:2].conj(), z[:1].expand(2, 1), nn.Parameter(z[1:3], False)):
        assert_close(torch.from_dlpack(double(x)), 2 * x)
    double = ferrule.compile(lambda x: 2 * x, torch.ones(1))
    for x in (z[0].conj().imag, torch._efficientzerotensor(1) + 0):
        assert_close(torch.from_dlpack(double(x)), 2 * x)
    with pytest.raises(ferrule.Error, match="must be f32, but is i32"):
        double(torch.ones(1, dtype=torch.int32))


def test_a_function_of_tensors_keeps_its_names():
    def energy(state, scale=2):
        return (state["x"] ** 2).sum(1) * scale

    model = ferrule.compile(
        energy, {"x": torch.ones(4, 3)}, dynamic_shapes=[{"x": {0: torch.export.Dim.AUTO}}]
    )
    x = torch.randn(6, 3)
    assert_close(torch.from_dlpack(model(state={"x": x})), energy({"x": x}))
    with pytest.raises(ferrule.Error, match="an example of each argument of the function"):
        ferrule.compile(lambda x, y: x + y, x)
