"""What only an NVIDIA GPU can show. It needs JAX, Flax and PyTorch, all built for CUDA."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from flax import nnx
from numpy.testing import assert_allclose, assert_array_equal

import ferrule

jax.config.update("jax_default_matmul_precision", "highest")
RANDOM = np.random.default_rng(0)
WEIGHTS = [RANDOM.normal(0, 0.15, shape).astype(np.float32) for shape in [(9, 70), *[(70, 70)] * 3, (70, 3)]]
ROWS = RANDOM.normal(size=(5001, 9)).astype(np.float32)


def network(x):
    for weights in WEIGHTS:
        x = jnp.tanh(x @ weights)
    return x


@pytest.fixture(scope="module")
def model():
    return ferrule.compile(network, ROWS, polymorphic_shapes="n, _", device="cuda")


@pytest.mark.parametrize("xp", [torch, jnp], ids=["torch", "jax"])
def test_a_frameworks_array_goes_in_and_out(model, xp):
    x = torch.tensor(ROWS, device="cuda") if xp is torch else jnp.asarray(ROWS)
    result = model(x)
    assert isinstance(result, ferrule.DeviceArray)
    y = xp.from_dlpack(result)
    assert y.device == x.device
    assert_allclose(y.cpu() if xp is torch else y, network(ROWS), atol=1e-5)


def test_a_call_follows_slow_work_on_another_stream_and_precedes_its_reader(model):
    rows, large = torch.tensor(ROWS, device="cuda"), torch.ones(8192, 8192, device="cuda")
    x = torch.zeros_like(rows)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        x += rows * ((large @ large)[0, 0] / 8192)
        y = torch.from_dlpack(model(x)).clone()
    torch.cuda.synchronize()
    assert_allclose(y.cpu(), network(ROWS), atol=1e-5)


def test_a_view_with_gaps_is_refused(model):
    with pytest.raises(ferrule.Error, match="dense"):
        model(torch.ones(8, 18, device="cuda")[:, ::2])


@pytest.mark.parametrize("device", ["cuda", "opencl"])
def test_training_on_the_device_agrees_with_jax(device):
    def train(layers, x):
        loss, slopes = nnx.value_and_grad(lambda layers: ((layers(x) - x[:, :3]) ** 2).mean())(layers)
        nnx.update(layers, jax.tree.map(lambda value, slope: value - 0.1 * slope, nnx.state(layers), slopes))
        return loss

    def make():
        rngs = nnx.Rngs(0)
        return nnx.Sequential(nnx.Linear(9, 70, rngs=rngs), jnp.tanh, nnx.Linear(70, 3, rngs=rngs))

    step, twin, jitted = ferrule.nnx.compile(train, make(), ROWS, device=device), make(), nnx.jit(train)
    x = step.model.to_device(ROWS)
    assert_allclose(
        [np.asarray(step(x)) for _ in range(9)], [jitted(twin, ROWS) for _ in range(9)], rtol=1e-4
    )


def test_tanh_has_the_processors_bits_for_every_float():
    """Its division is spelled out with the GPU's approximate reciprocal."""
    bits = np.arange(1 << 26, dtype=np.uint32)
    x = bits.view(np.float32)
    on_cpu, on_gpu = (ferrule.compile(jnp.tanh, x, device=device) for device in ("cpu", "cuda"))
    for _ in range(1 << 6):
        want, got = on_cpu(x), on_gpu(x)
        differs = np.flatnonzero(want.view(np.uint32) != got.view(np.uint32))
        assert_array_equal(np.isnan(got[differs]) & np.isnan(want[differs]), True)
        bits += 1 << 26
