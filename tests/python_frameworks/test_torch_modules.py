"""The Python package on live PyTorch modules."""

import pickle
import subprocess

import jax
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

import ferrule


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.GELU(), nn.Linear(8, 2))

    def forward(self, batch, scale):
        y = self.layers(batch["x"] - batch["centre"]) * scale
        return {"y": y, "parts": (y.sum(), None)}


def batch_of(rows):
    return {"x": torch.randn(3, rows).T, "centre": torch.randn(3, requires_grad=True)}


SHAPES = {"x": {0: torch.export.Dim.AUTO}, "centre": None}, None


def test_a_module_keeps_its_pytrees():
    net, batch = Net().eval(), batch_of(7)
    model = pickle.loads(pickle.dumps(ferrule.compile(net, batch_of(4), 2.0, dynamic_shapes=SHAPES)))
    got = model(batch, 2.0)
    assert got["parts"][1] is None
    assert_allclose(got["y"], net(batch, 2.0)["y"].detach(), 1e-4, 1e-6)
    assert torch.from_dlpack(got["y"]).data_ptr() == got["y"].ctypes.data
    with pytest.raises(ferrule.Error, match=r"scale was 2\.0"):
        model(batch, 3.0)


def test_bfloat16():
    x = torch.randn(5).bfloat16()
    assert np.array_equal(ferrule.compile(nn.ReLU(), x)(x).astype(np.float32), x.relu().float())


def test_gradients_in_jax_are_those_of_pytorch():
    net, batch = Net().eval(), batch_of(7)
    fn, params = ferrule.to_jax(net, batch_of(4), 2.0, dynamic_shapes=SHAPES)
    slopes = jax.grad(lambda params: fn(params, batch, 2.0)["parts"][0])(params)
    net(batch, 2.0)["parts"][0].backward()
    for name, parameter in net.named_parameters():
        assert_allclose(slopes[name], parameter.grad, 1e-4, 1e-5)


def test_changed_buffers_are_state():
    norm, x = nn.BatchNorm1d(3), torch.randn(5, 3)
    model = ferrule.compile(norm, x)
    for _ in range(2):
        assert_allclose(model(x), norm(x).detach(), 1e-4, 1e-5)
    assert_allclose(model.state["running_mean"], norm.running_mean, 1e-5)


@pytest.mark.parametrize("size", ["batch", "x_dim0"])
def test_a_dim_keeps_its_name(size):
    def function(x, y):
        return x.sum(1)[:, None] + y.sum(0)

    batch, half = torch.export.Dim("batch"), torch.export.Dim("half")
    shapes = {0: batch, 1: 2 * half}, {0: batch, 1: torch.export.Dim.AUTO}
    model = ferrule.compile(
        function, torch.ones(3, 4), torch.ones(3, 5), dynamic_shapes=shapes, dims={size: [2]}
    )
    assert "x: f32[batch,2*half], y: f32[batch,y_dim1]" in repr(model)
    x, y = torch.randn(2, 6), torch.randn(2, 7)
    assert_allclose(model(x, y), function(x, y), 1e-5, 1e-6)


def test_a_program_from_a_file_has_no_names_of_dims(tmp_path):
    shapes = ({0: torch.export.Dim("batch")},)
    torch.export.save(
        torch.export.export(nn.ReLU(), (torch.ones(3),), dynamic_shapes=shapes), tmp_path / "f.pt2"
    )
    assert "[input_dim0]" in repr(ferrule.compile(torch.export.load(tmp_path / "f.pt2")))


@pytest.mark.parametrize("limit", ["max_rows", "max_input_dim0"])
def test_callers_give_a_limit_by_either_name(tmp_path, limit):
    shapes = ({0: torch.export.Dim("rows")},)
    ferrule.compile(nn.ReLU(), torch.ones(3), dynamic_shapes=shapes, name="net").save(tmp_path / "net")
    (tmp_path / "main.cpp").write_text(f"""#include "net/net.hpp"
int main() {{
  float x[5] = {{-1, 2, 3, 4, 5}}, y[5];
  net::Model model({{.{limit} = 5}});
  model(x, y);
  return y[0] != 0 || y[4] != 5 || model.limits().max_rows != model.limits().max_input_dim0;
}}""")
    (tmp_path / "main.f90").write_text(f"""use net
type(net_model) :: model
real :: y(5)
call model%init({limit}=5)
call model%main([-1.0, 2.0, 3.0, 4.0, 5.0], y)
if (y(1) /= 0 .or. y(5) /= 5) error stop
end""")
    for build in ("g++ -std=c++20 main.cpp", "gfortran net/net.f90 main.f90"):
        subprocess.run(f"{build} net/libnet.a -o main && ./main", shell=True, cwd=tmp_path, check=True)


def test_a_dim_does_not_take_the_name_of_the_mapped_batch():
    shapes = ({0: torch.export.Dim("batch")},)
    model = ferrule.compile(nn.ReLU(), torch.ones(3), dynamic_shapes=shapes, batch="input")
    assert "[batch,input_dim0]" in repr(model)
