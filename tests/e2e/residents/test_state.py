"""Values that stay resident between calls."""

import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export
from resident_support import read_safetensors, run_program, save_export

from support import ROOT, call, check_results, execute, ferrule, refusal

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(8, 20)).astype(np.float32)
PARAMS = {"kernel": RANDOM.normal(size=(20, 20)).astype(np.float32) / 5, "bias": np.zeros(20, np.float32)}
OPTIMIZER = {"steps": np.int32(0), "momentum": jax.tree.map(np.zeros_like, PARAMS)}

# Calls `main` on x.bin. The first state is disturbed, restored and trained on; the second only runs.
TRAINING = r"""
#include <cstdio>
#include <ferrule/model.hpp>

int main() {
  static float x[ROWS * COLUMNS];
  if (std::fread(x, sizeof x, 1, std::fopen("x.bin", "rb")) != 1) return 1;
  const auto model = ferrule::Model::load("net");
  const std::vector<ferrule::Input> inputs{{x, {ROWS, COLUMNS}}};
  std::vector<ferrule::Array> outputs = model.make_outputs(inputs);
  ferrule::Call step = model.prepare(inputs, {outputs.begin(), outputs.end()});
  step();
  model.state().reset();
  for (int i = 0; i < 5; ++i) step();
  model.state().save("half.safetensors");
  step();
  step.set_state(model.make_state());
  step.state().restore("half.safetensors");
  try {
    step.state().restore("x.bin");
    return 2;
  } catch (const ferrule::Error&) {
    for (int i = 0; i < 5; ++i) step();
  }
  step.state().save("end.safetensors");
  std::printf("%.9g", *outputs[0].data<float>());
}
"""


def after_ten_steps(package, x):
    x.tofile(package.parent / "x.bin")
    source = TRAINING.replace("ROWS", str(x.shape[0])).replace("COLUMNS", str(x.shape[1]))
    return float(run_program(source, package)), read_safetensors(package.parent / "end.safetensors")


def loss_of(params, x):
    return jnp.mean((jnp.tanh(x @ params["kernel"] + params["bias"]) @ params["kernel"].T - x) ** 2)


def train(params, optimizer, x):
    loss, gradient = jax.value_and_grad(loss_of)(params, x)
    momentum = jax.tree.map(lambda m, g: 0.9 * m + g, optimizer["momentum"], gradient)
    params = jax.tree.map(lambda p, m: p - 0.1 * m, params, momentum)
    return params, {"steps": optimizer["steps"] + 1, "momentum": momentum}, loss


@pytest.fixture
def step(tmp_path):
    np.savez(tmp_path / "params.npz", **{f"params.{name}": value for name, value in PARAMS.items()})
    specs = export.symbolic_args_specs((PARAMS, OPTIMIZER, X), (None, None, "rows, _"))
    return save_export(tmp_path / "train", train, *specs, donate_argnums=(0, 1))


@pytest.mark.parametrize(
    "flags", [["--state", "donated"], ["--state", "params=result.0", "--state", "optimizer=result.1"]]
)
def test_a_package_trains_from_cpp(flags, step, tmp_path):
    ferrule("compile", step, *flags, "--params", tmp_path / "params.npz", "-o", tmp_path / "net")
    got_loss, state = after_ten_steps(tmp_path / "net", X)
    params, optimizer = PARAMS, OPTIMIZER
    for _ in range(10):
        params, optimizer, loss = jax.jit(train)(params, optimizer, X)
    assert got_loss == pytest.approx(float(loss), 1e-4)
    assert state["optimizer.steps"] == 10
    np.testing.assert_allclose(state["params.kernel"], params["kernel"], 1e-4, 1e-5)
    np.testing.assert_allclose(state["optimizer.momentum.bias"], optimizer["momentum"]["bias"], 1e-3, 1e-6)


@pytest.mark.parametrize("form", ["text", "bytecode"])
def test_donation_is_read_from_stablehlo(form, tmp_path):
    exported = export.export(jax.jit(train, donate_argnums=0))(PARAMS, OPTIMIZER, X)
    (tmp_path / "m").write_bytes(
        exported.mlir_module().encode() if form == "text" else exported.mlir_module_serialized
    )
    manifest = json.loads(ferrule("inspect", tmp_path / "m", "--state", "donated", "--json").stdout)
    assert [array["name"] for array in manifest["state"]] == ["params.bias", "params.kernel"]


@pytest.mark.parametrize("how", [[], ["--interpret"]])
def test_another_signature_reads_the_state(how, step, tmp_path):
    judge = save_export(tmp_path / "judge", loss_of, PARAMS, X)
    flags = ["--state", "donated", "--params", tmp_path / "params.npz", "--signature", f"judge={judge}", *how]
    for function in ("main", "judge"):
        check_results(step, tmp_path, [X], [loss_of(PARAMS, X)], *flags, "--function", function)


def test_pytorch_buffers_are_state(tmp_path):
    ferrule("compile", ROOT / "tests/e2e/formats/torch_fixtures/training.pt2", "-o", tmp_path / "net")
    x = X[:3, :2].copy()
    first, state = after_ten_steps(tmp_path / "net", x)
    # BatchNorm1d's documented averages, with its momentum of 0.1.
    kept = 0.9**10
    assert first == pytest.approx(((x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5))[0, 0], 1e-4)
    assert state["num_batches_tracked"] == 10
    np.testing.assert_allclose(state["running_mean"], (1 - kept) * x.mean(0), 1e-5)
    np.testing.assert_allclose(state["running_var"], kept + (1 - kept) * x.var(0, ddof=1), 1e-5)


def test_a_size_of_the_state_is_fixed_by_dim(tmp_path):
    specs = export.symbolic_args_specs((X, X), ("rows, _", "rows, _"))
    model = save_export(tmp_path / "m", lambda total, x: (total + x, total - x), *specs)
    assert "--dim rows=1" in refusal("inspect", model, "--state", "total=result.0")
    check_results(model, tmp_path, [X], [-X], "--state", "total=result.0", "--dim", "rows=8")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--state", "parms=result.0"], "there is no input 'parms'; the inputs are: params.bias"),
        (["--state", "params=result.1"], "2 input(s) but 3 output(s)"),
        (["--state", "params.bias=result.2"], "is f32[20], but its next value 'result.2' is f32[]"),
        (["--state", "params=result.0", "--state", "donated"], "paired twice"),
        (["--state", "params"], "INPUT=OUTPUT"),
        (["--state", "params=result.0", "--batch", "x"], "its next value"),
    ],
)
def test_bad_pairs_are_refused(flags, message, step):
    assert message in refusal("inspect", step, *flags)


GUARDS = r"""
#include "smooth.hpp"

int main() {
  smooth::Model model(smooth::Weights::load("smooth/params.safetensors"));
  float x = 8, error = 0;
  model(&x, &error);
  smooth::Model copy = model;
  copy(&x, &error);
  if (model.state().level().data[0] != 4 || copy.state().level().data[0] != 6) return 1;
  ferrule_context context;
  ferrule_context_init(&context, nullptr, 0);
  context.weights = model.weights().get();
  if (smooth_main(&context, &x, &error) != FERRULE_BAD_CONTEXT) return 2;
  context.state = model.state().get();
  if (smooth_main(&context, &x, model.state().level().data) != FERRULE_OVERLAP) return 3;
  if (smooth_state_save(&context, context.state, "missing/state") != FERRULE_BAD_FILE) return 4;
  return smooth_state_array(context.state, 1) != nullptr || model.state().level().data[0] != 4;
}
"""


def test_the_documented_programs_run(tmp_path):
    page = (ROOT / "docs/weights.md").read_text()
    blocks = re.findall(r"```(\w*)\n(.*?)```", page, re.DOTALL)
    names = {}
    exec(blocks[0][1], names)
    half = np.float32(0.5)
    save_export(tmp_path / "smooth.jaxexport", names["smooth"], {"gain": half}, half, half)
    np.savez(tmp_path / "params.npz", gain=half)
    ferrule(*blocks[1][1].split()[1:], cwd=tmp_path)
    assert call(tmp_path / "smooth", tmp_path, x=np.float32(8)) == {"result.error": 4}
    printed = [
        run_program(source, tmp_path / "smooth", kind) for kind, source in blocks if kind in ("c", "cpp")
    ]
    assert printed == ["5\n"] * 3
    (tmp_path / "main.f90").write_text(dict(blocks)["fortran"])
    execute(
        "gfortran",
        "-std=f2018",
        "-Wall",
        "-Werror",
        "smooth/smooth.f90",
        "main.f90",
        "smooth/libsmooth.a",
        cwd=tmp_path,
    )
    assert execute(tmp_path / "a.out", cwd=tmp_path).stdout == "5\n"
    run_program(GUARDS, tmp_path / "smooth")
