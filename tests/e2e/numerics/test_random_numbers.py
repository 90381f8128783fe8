"""Random operators: their distributions, against SciPy's, and the seed that decides them."""

import json
import time

import numpy as np
import pytest
from onnx import TensorProto
from onnx_support import Package, graph
from scipy import stats

from support import call, ferrule, node, save_model

COUNT = 20000
ZEROS = np.zeros(COUNT, np.float32)
# The seeds are fixed, so a sound generator passes every time.
UNLIKELY = 1e-4


def draw(package, seed, **arrays):
    return call(package.path, package.folder, **arrays, seed=seed)


@pytest.mark.parametrize("dtype", [TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16])
def test_real_distributions(dtype, tmp_path):
    nodes = [
        node("RandomNormalLike", ["x"], ["normal"], mean=1.0, scale=2.0, dtype=dtype),
        node("RandomNormal", [], ["other"], shape=[COUNT // 4, 4], dtype=dtype),
        node("RandomUniformLike", ["x"], ["uniform"], low=-1.0, high=3.0, dtype=dtype),
        node("RandomUniform", [], ["unit"], shape=[COUNT], dtype=dtype),
    ]
    package = Package(tmp_path, nodes, {"x": ["n"]}, [each.output[0] for each in nodes])
    laws = [stats.norm(1, 2), stats.norm(), stats.uniform(-1, 4), stats.uniform()]
    first, second = (
        [y.ravel().astype(float) for y in draw(package, seed, x=ZEROS).values()] for seed in (0, 1)
    )
    for sample, law in zip(first + second, laws * 2, strict=True):
        assert stats.kstest(sample, law.cdf).pvalue > UNLIKELY
    assert first[3].max() < 1
    neighbours = [np.roll(sample, 1) for sample in first]
    assert np.abs(np.corrcoef(first + second + neighbours) - np.eye(12)).max() < 4.5 / COUNT**0.5


def test_discrete_distributions(tmp_path):
    nodes = [
        node("Bernoulli", ["p"], ["coins"]),
        node("Multinomial", ["logits"], ["classes"], sample_size=COUNT),
        node("Dropout", ["p", "ratio", "training"], ["dropped", "kept"]),
    ]
    shares = np.float32([[0.1, 0, 0.6, 0.3], [0, 0, 0, 1]])
    with np.errstate(divide="ignore"):
        weights = {"logits": np.log(shares) + 3, "ratio": np.float32(0.75), "training": True}
    package = Package(tmp_path, nodes, {"p": ["n"]}, ["coins", "classes", "dropped", "kept"], weights)
    y = draw(package, 5, p=ZEROS + np.float32(0.2))
    assert stats.binomtest(int(y["coins"].sum()), COUNT, 0.2).pvalue > UNLIKELY
    assert stats.binomtest(int(y["kept"].sum()), COUNT, 0.25).pvalue > UNLIKELY
    np.testing.assert_allclose(y["dropped"], y["kept"] * 0.8, 1e-6)
    for row, expected in zip(y["classes"], shares, strict=True):
        for count, share in zip(np.bincount(row, minlength=4), expected, strict=True):
            assert stats.binomtest(count, COUNT, share).pvalue > UNLIKELY


def test_the_seed_is_the_last_input_and_decides_all(tmp_path):
    package = Package(tmp_path, [node("RandomNormalLike", ["x"], ["y"])], {"x": ["n"], "z": [1]}, ["y"])
    inputs = json.loads((package.path / "manifest.json").read_text())["functions"][0]["inputs"]
    assert inputs[-1] == {"name": "seed", "type": "i64", "shape": []}
    x, z = ZEROS[:9], ZEROS[:1]
    at_zero, at_seven = (draw(package, seed, x=x, z=z)["y"] for seed in (0, 7))
    assert not (at_zero == at_seven).any()
    for target, flags in [(package.path, []), (package.model, []), (package.model, ["--interpret"])]:
        np.testing.assert_allclose(call(target, tmp_path, *flags, x=x, z=z)["y"], at_zero, atol=1e-5)
        np.testing.assert_allclose(call(target, tmp_path, *flags, arr_0=x, arr_1=z)["y"], at_zero, atol=1e-5)
        np.testing.assert_allclose(
            call(target, tmp_path, *flags, arr_0=x, arr_1=z, arr_2=7)["y"], at_seven, atol=1e-5
        )


def test_a_model_may_have_a_seed_of_its_own(tmp_path):
    nodes = [node("RandomUniformLike", ["seed"], ["noise"]), node("Add", ["seed", "noise"], ["y"])]
    model = save_model(tmp_path / "m.onnx", nodes, {"seed": [1]}, ["y"])
    assert "last input 'seed_2'" in ferrule("inspect", model).stderr
    assert 5 <= call(model, tmp_path, seed=np.float32([5]))["y"][0] < 6


@pytest.mark.parametrize("ends_by_data", [False, True])
def test_each_trip_of_a_loop_draws_anew(ends_by_data, tmp_path):
    inner = graph([node("RandomUniform", [], ["one"], shape=[2])], ["j", "d"], ["d", "one"])
    step = [node("Loop", ["count", ""], ["some"], body=inner), node("Less", ["zero", "x"], ["more"])]
    body = graph(step, ["i", "c"], ["more" if ends_by_data else "c", "some"])
    loop = node("Loop", ["count", "go"], ["y"], body=body)
    start = time.monotonic()
    package = Package(tmp_path, [loop], {"x": []}, ["y"], {"count": 5, "go": True, "zero": np.float32(0)})
    assert time.monotonic() - start < 15  # Left to itself, LLVM takes a minute over a hash of a counter.
    assert len(np.unique(draw(package, 3, x=np.float32(1))["y"])) == 50


def test_a_derivative_sees_the_same_draws(tmp_path):
    nodes = [node("RandomNormalLike", ["x"], ["noise"]), node("Mul", ["x", "noise"], ["y"])]
    package = Package(tmp_path, nodes, {"x": [5]}, ["y"], flags=["--derive", "vjp"])
    ones = ZEROS[:5] + 1
    results = call(package.path, tmp_path, "--function", "vjp", x=ones, seed=4, y_cotangent=ones)
    np.testing.assert_array_equal(results["x_cotangent"], draw(package, 4, x=ones)["y"])
