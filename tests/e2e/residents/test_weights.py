"""Weights that lie apart from the code, and signatures that share them."""

import json
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export
from resident_support import read_safetensors, run_program, safetensors, save_export

from support import (
    ROOT,
    SHARED,
    call,
    check_results,
    contents,
    ferrule,
    needs_shared,
    node,
    refusal,
    save_model,
)

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(9, 24)).astype(np.float32)
ODD_NAME = 'b"\\\n\u00e9\u20ac\U0001f600'


def draw():
    shapes = {"first": (70, 24), "second": (70, 3), "scale": (70,), "unused": (2,)}
    return {name: RANDOM.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes.items()}


def named(params):
    return {f"params.{name}": value for name, value in params.items()}


def hidden(params, x):
    return jnp.tanh(x @ params["first"].T) * jnp.exp(params["scale"])


def predict(params, x):
    return hidden(params, x) @ params["second"]


@pytest.fixture
def net(tmp_path):
    params = draw()
    np.savez(tmp_path / "params.npz", **params)
    specs = export.symbolic_args_specs((params, X), (None, "rows, _"))
    main = save_export(tmp_path / "predict", predict, *specs)
    further = save_export(tmp_path / "hidden", hidden, params, X[:2])
    flags = ["--params", tmp_path / "params.npz", "--weights", "separate", "--signature", f"hidden={further}"]
    ferrule(
        "compile",
        main,
        *flags,
        "--dim",
        "rows=1",
        "--derive",
        "vjp",
        "--wrt",
        "params",
        "-o",
        tmp_path / "net",
    )
    return tmp_path / "net", params


def check_all_functions(package, params):
    check_results(package, package.parent, [X], [predict(params, X)])
    check_results(package, package.parent, [X[:1]], [predict(params, X[:1])])
    check_results(package, package.parent, [X[:2]], [hidden(params, X[:2])], "--function", "hidden")
    y, pull_back = jax.vjp(lambda p: predict(p, X), params)
    check_results(
        package, package.parent, [X, y], [y, *jax.tree.leaves(pull_back(y))], "--function", "vjp", atol=1e-4
    )


def test_weights_are_replaced_with_no_recompile(net):
    package, params = net
    np.testing.assert_equal(read_safetensors(package / "params.safetensors"), named(params))
    manifest = json.loads((package / "manifest.json").read_text())
    assert {each["name"] for each in manifest["separate_weights"]} == set(named(params))
    assert manifest["weight_bytes"] < 1000
    check_all_functions(package, params)
    other = draw()
    (package / "params.safetensors").write_bytes(safetensors({f"params/{k}": v for k, v in other.items()}))
    check_all_functions(package, other)


def test_the_cache_is_reused_and_disposable(net, tmp_path):
    package, _ = net
    want = call(package, tmp_path, x=X)
    (cache,) = package.glob("*.cache")
    whole, inode = cache.read_bytes(), cache.stat().st_ino
    np.testing.assert_equal(call(package, tmp_path, x=X), want)
    assert cache.stat().st_ino == inode
    for damaged in (b"", whole[:-64], whole[:99] + bytes([whole[99] ^ 64]) + whole[100:]):
        cache.write_bytes(damaged)
        np.testing.assert_equal(call(package, tmp_path, x=X), want)
        assert cache.read_bytes() == whole
    cache.unlink()
    cache.mkdir()  # Unlike a read-only folder, this stops root too.
    np.testing.assert_equal(call(package, tmp_path, x=X), want)
    assert not list(package.glob("*.tmp"))
    cache.rmdir()
    call(package, tmp_path, x=X)
    ferrule("compile", tmp_path / "predict", "-o", package)
    assert not list(package.glob("params*"))


def test_bad_files_are_refused_by_name(net, tmp_path):
    package, params = net
    np.savez(tmp_path / "in.npz", X)
    good = named(params)
    whole = safetensors(good)
    for data, message in [
        (safetensors({k: v for k, v in good.items() if k != "params.scale"}), "'params.scale' is missing"),
        (safetensors(good | {"extra": X}), "'extra' is not one of the model's"),
        (safetensors(good | {"params/scale": params["scale"]}), "there twice"),
        (
            safetensors(good | {"params.first": params["first"].T}),
            "is F32[24,70], but the model needs F32[70,24]",
        ),
        (safetensors(good | {"params.scale": np.zeros(70)}), "'params.scale' is F64[70]"),
        (whole[:-1], "truncated"),
        (whole[:30], "truncated"),
        (b"", "no safetensors file"),
    ]:
        (package / "params.safetensors").write_bytes(data)
        text = refusal("run", package, "--inputs", tmp_path / "in.npz")
        assert message in text
        assert "params.safetensors" in text
    chance = random.Random(0)
    for _ in range(40):
        data = bytearray(whole)
        data[chance.randrange(whole.index(b"]}}") + 3)] = chance.choice(b'\0"\\{}[],:u9-')
        (package / "params.safetensors").write_bytes(data)
        assert ferrule("run", package, "--inputs", tmp_path / "in.npz", status=None).returncode in (0, 1)
    (package / "params.safetensors").unlink()
    assert "cannot be read" in refusal("run", package, "--inputs", tmp_path / "in.npz")


def test_names_stay_text(tmp_path):
    bias = np.float32([1, 2])
    model = save_model(
        tmp_path / "m.onnx", [node("Add", ["x", ODD_NAME], ["y"])], {"x": [2]}, ["y"], {ODD_NAME: bias}
    )
    for folder in ("first", "second"):
        ferrule("compile", model, "--weights", "separate", "--name", "net", "-o", tmp_path / folder)
    assert contents(tmp_path / "first") == contents(tmp_path / "second")
    assert list(read_safetensors(tmp_path / "first/params.safetensors")) == [ODD_NAME]
    (tmp_path / "first/params.safetensors").write_bytes(safetensors({ODD_NAME: -bias}))
    check_results(tmp_path / "first", tmp_path, [bias * 3], [bias * 2])


C_PROGRAM = r"""
#include <stdio.h>
#include <string.h>
#include "net.h"

static char workspace[1 << 20], maps[1 << 16];
static float x[24], y[3];

int main(void) {
  ferrule_context context;
  ferrule_context_init(&context, workspace, sizeof workspace);
  if (net_main(&context, 1, x, y) != FERRULE_BAD_CONTEXT) return 1;
  if (net_weights_load(&context, "net/params.safetensors", &context.weights) != FERRULE_OK) return 2;
  if (net_weights_load(&context, "net/manifest.json", &context.weights) != FERRULE_BAD_FILE) return 3;
  if (net_weights_create(&context, NULL, &context.weights) != FERRULE_BAD_ARRAY) return 4;
  x[0] = 1;
  if (net_main(&context, 1, x, y) != FERRULE_OK) return 5;
  printf("%.9g %.9g %.9g\n", y[0], y[1], y[2]);
  maps[fread(maps, 1, sizeof maps - 1, fopen("/proc/self/maps", "r"))] = 0;
  return puts(maps) < 0;
}
"""


def test_a_failed_load_leaves_the_old_weights_which_are_mapped_read_only(net):
    package, params = net
    numbers, *maps = run_program(C_PROGRAM, package, "c").splitlines()
    np.testing.assert_allclose(
        np.float32(numbers.split()), predict(params, np.eye(24, dtype=np.float32)[0]), 1e-4, 1e-5
    )
    assert [line.split()[1] for line in maps if line.endswith(".cache")] == ["r--s"]


def test_signatures_must_suit_each_other(tmp_path):
    def adding(name, bias):
        return save_model(
            tmp_path / name, [node("Add", ["x", "b"], ["y"])], {"x": [2]}, ["y"], {"b": np.float32(bias)}
        )

    first, second = adding("first", [1, 2]), adding("second", [3, 4])
    check_results(
        first,
        tmp_path,
        [np.float32([1, 1])],
        [np.float32([4, 5])],
        "--signature",
        f"f={second}",
        "--function",
        "f",
    )
    assert "the weight 'b'" in refusal(
        "inspect", first, "--signature", f"f={second}", "--weights", "separate"
    )
    assert "two functions" in refusal("inspect", first, "--signature", f"vjp={second}", "--derive", "vjp")
    for name in ("my-name", "library", "state_reset"):
        assert "cannot name a signature" in refusal("inspect", first, "--signature", f"{name}={second}")


@pytest.mark.parametrize(
    "name", sorted(path.stem for path in (ROOT / "tests/e2e/formats/torch_fixtures").glob("*.npz"))
)
def test_pytorch_programs(name, tmp_path):
    stem = ROOT / "tests/e2e/formats/torch_fixtures" / name
    arrays = np.load(stem.with_suffix(".npz"))
    run = next(iter(arrays)).split()[0]
    inputs, outputs = (
        [arrays[key] for key in arrays if key.startswith(f"{run} {role}")] for role in ["input", "output"]
    )
    check_results(stem.with_suffix(".pt2"), tmp_path, inputs, outputs, "--weights", "separate")


@needs_shared
@pytest.mark.parametrize("name", ["qlknn", "go1_policy"])
def test_real_models(name, tmp_path):
    case = SHARED / "cases" / name
    ferrule("compile", case / "model.onnx", "--weights", "separate", "--threads", "2", "-o", tmp_path / "net")
    settings = json.loads((case / "case.json").read_text())
    inputs, outputs = (list(np.load(case / f"{kind}.npz").values()) for kind in ("inputs", "expected"))
    check_results(tmp_path / "net", tmp_path, inputs, outputs, rtol=settings["rtol"], atol=settings["atol"])
