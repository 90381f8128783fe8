"""PyTorch programs whose shapes or numbers only a call settles, from tests/frameworks/eager_programs.py."""

import numpy as np
import pytest
from scipy import stats

from support import ROOT, call, check_results, ferrule, ramp, refusal

FIXTURES = ROOT / "tests/e2e/formats/torch_fixtures/eager"


def calls_of(name):
    arrays = np.load(FIXTURES / f"{name}.npz")
    return [
        [[arrays[key] for key in arrays if key.startswith(f"{run} {role}")] for role in ["input", "output"]]
        for run in sorted({key.split()[0] for key in arrays})
    ]


def test_sizes_from_values(tmp_path):
    assert "--max-extent" in refusal("inspect", FIXTURES / "counted.pt2")
    ferrule("compile", FIXTURES / "counted.pt2", "-o", tmp_path / "package", "--max-extent", "6")
    for inputs, outputs in calls_of("counted"):
        check_results(tmp_path / "package", tmp_path, inputs, outputs)
    for counts in [[3, 4], [2, -1]]:
        np.savez(tmp_path / "in.npz", ramp(2, 3), counts)
        assert "from 0 to 6" in refusal("run", tmp_path / "package", "--inputs", tmp_path / "in.npz")


def test_a_squeeze_drops_what_is_one_in_the_call(tmp_path):
    ferrule("compile", FIXTURES / "squeezed.pt2", "-o", tmp_path / "package")
    for inputs, outputs in calls_of("squeezed"):
        check_results(FIXTURES / "squeezed.pt2", tmp_path, inputs, outputs)
        outputs[1] = outputs[1].reshape(-1, 3)  # A package's outputs have one rank.
        check_results(tmp_path / "package", tmp_path, inputs, outputs)


@pytest.mark.parametrize("name", ["viewed_at_one", "few_boxes"])
def test_what_the_example_did_not_show(name, tmp_path):
    ferrule("compile", FIXTURES / f"{name}.pt2", "-o", tmp_path / "package")
    for inputs, outputs in calls_of(name):
        check_results(tmp_path / "package", tmp_path, inputs, outputs)


def test_slopes_at_zeros_and_ties(tmp_path):
    stored = np.load(FIXTURES / "kinked.npz")
    results = call(FIXTURES / "kinked.pt2", tmp_path, "--function", "jacobian", x_0=stored["x"])
    np.testing.assert_allclose(list(results.values())[-1], stored["slope"], 1e-5, 1e-5)


def test_draws_are_distributed_as_pytorch_s(tmp_path):
    samples = np.load(FIXTURES / "draws.npz")
    results = call(
        FIXTURES / "draws.pt2", tmp_path, x=np.ones((len(samples["rand"]) // 4, 4), np.float32), seed=1
    )
    assert len(results) == len(samples) > 20
    for name, want in samples.items():
        got = results[f"result.{name}"]
        assert (got.dtype, got.shape) == (want.dtype, want.shape), name
        assert (
            stats.ks_2samp(*(np.round(y.astype(float), 4) for y in (got, want)), method="asymp").pvalue > 1e-4
        ), name


def test_a_gamma_draw_has_no_silent_slope():
    assert "concentration" in refusal(
        "inspect", FIXTURES / "draws.pt2", "--derive", "jvp", "--outputs", "*.gamma"
    )
    ferrule(
        "inspect", FIXTURES / "draws.pt2", "--derive", "vjp", "--outputs", "*poisson,*binomial,*attention"
    )


def test_outputs_keep_the_writes_that_they_see(tmp_path):
    path = FIXTURES / "partly_supported.pt2"
    assert "own.mystery" in refusal("inspect", path)
    results = call(path, tmp_path, "--outputs", "result.written", x=ramp(3))
    assert {name: y.tolist() for name, y in results.items()} == {"result.written": [7, 2, 4]}
