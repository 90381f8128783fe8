"""Convolutions of an input that is spread out, which are computed phase by phase."""

import jax
import numpy as np
import pytest
from jax import lax
from jax_support import check_against_jax


def random_convolution(rng):
    """The function, and the shapes of its input and its kernel."""
    count = int(rng.integers(1, 3))
    spatial = "HW"[:count]
    layouts = [str(rng.choice([f"N{spatial}C", f"NC{spatial}"])) for _ in range(2)]
    kernel_layout = str(rng.choice([f"{spatial}IO", f"OI{spatial}"]))
    groups, inputs, outputs = [(1, 3, 5), (1, 4, 1), (2, 2, 3), (9, 1, 1)][rng.integers(4)]
    sizes = {"N": 2, "C": groups * inputs} | {axis: int(rng.integers(3, 8)) for axis in spatial}
    taps = {"I": inputs, "O": groups * outputs} | {axis: int(rng.integers(1, 6)) for axis in spatial}
    form = {
        "window_strides": rng.choice([1, 1, 1, 2], count).tolist(),
        "padding": [(int(rng.integers(-1, 6)), int(rng.integers(3, 6))) for _ in spatial],
        "lhs_dilation": rng.integers(2, 5, count).tolist(),
        "rhs_dilation": rng.choice([1, 1, 1, 2], count).tolist(),
        "dimension_numbers": (layouts[0], kernel_layout, layouts[1]),
        "feature_group_count": groups,
    }
    shapes = [sizes[axis] for axis in layouts[0]], [taps[axis] for axis in kernel_layout]
    return lambda x, w: lax.conv_general_dilated(x, w, **form), shapes


@pytest.mark.parametrize("seed", range(4))
def test_results_and_gradients_are_those_of_jax(tmp_path, seed):
    rng = np.random.default_rng(seed)
    cases = [random_convolution(rng) for _ in range(5)]
    arrays = [rng.normal(size=shape) for _, shapes in cases for shape in shapes]

    def function(*arrays):
        results = []
        for (convolve, _), x, w in zip(cases, arrays[::2], arrays[1::2], strict=True):
            y, backward = jax.vjp(convolve, x, w)
            results += [y, backward(y)]
        return results

    check_against_jax(tmp_path, function, arrays, 1e-10)


@pytest.mark.parametrize("length", [1, 2, 9])
def test_the_length_may_be_symbolic(tmp_path, length):
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=(1, length, 3)), rng.normal(size=(5, 3, 4))]
    check_against_jax(
        tmp_path, lambda x, w: lax.conv_transpose(x, w, (3,), "SAME"), arrays, 1e-12, ["1, n, 3", None]
    )


def test_an_infinity_reaches_only_the_results_whose_taps_meet_it(tmp_path):
    x = np.ones((1, 6, 1))
    x[0, 2, 0] = np.inf
    check_against_jax(
        tmp_path, lambda x, w: lax.conv_transpose(x, w, (2,), "VALID"), [x, np.ones((3, 1, 2))], 0
    )
