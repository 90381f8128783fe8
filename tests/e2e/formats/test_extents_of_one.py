"""An extent that varies, and is 1 in a call: it broadcasts, and a squeeze drops it."""

import numpy as np
import pytest
from onnx_support import Package

from support import call, check_results, node, ramp

NUMBERS = {"first": [0], "axis": 0, "rest": [-1], "row": ramp(3), "matrix": ramp(3, 2), "zero": np.float32(0)}

# The nodes, and the shapes of `x` and `z` after their first axes.
MEETINGS = {
    "sum": ([node("Add", ["x", "z"], ["y"])], [3], [3]),
    "inner_axis": ([node("Sub", ["x", "z"], ["y"])], [], []),
    "chain": ([node("Mul", ["x", "z"], ["a"]), node("Max", ["z", "a", "x"], ["y"])], [3], [1]),
    "choice": ([node("Greater", ["z", "zero"], ["c"]), node("Where", ["c", "x", "zero"], ["y"])], [3], [3]),
    "product": ([node("MatMul", ["x", "z"], ["y"])], [2, 3], [3, 2]),
    "expanded": ([node("Shape", ["z"], ["shape"]), node("Expand", ["x", "shape"], ["y"])], [3], [3]),
}


@pytest.mark.parametrize("name", MEETINGS)
def test_either_side_broadcasts(name, tmp_path):
    nodes, x, z = MEETINGS[name]
    package = Package(tmp_path, nodes, {"x": ["a", *x], "z": ["b", *z]}, ["y"], NUMBERS)
    for a, b in [(1, 1), (4, 4), (1, 5), (19, 1), (0, 0)]:
        package.check(x=ramp(a, *x) + 1, z=ramp(b, *z) - 1)
    assert "must be equal" in package.refusal(x=ramp(2, *x), z=ramp(3, *z))


@pytest.mark.parametrize(("start", "end"), [(0, 1), (1, 2), (-1, 2**63 - 1), (-2, -1), ("last", "n")])
def test_a_single_slice_broadcasts_along_its_own_axis(start, end, tmp_path):
    bounds = [x if isinstance(x, str) else name for x, name in [(start, "start"), (end, "end")]]
    nodes = [
        node("Shape", ["x"], ["n"]),
        node("Add", ["n", "rest"], ["last"]),
        node("Slice", ["x", *bounds], ["one"]),
    ]
    nodes += [node("Sub", ["x", "one"], ["y"]), node("Mul", ["one", "y"], ["z"])]
    numbers = {name: [x] for name, x in [("start", start), ("end", end)] if not isinstance(x, str)}
    package = Package(tmp_path, nodes, {"x": ["t"]}, ["y", "z"], NUMBERS | numbers)
    for length in [2, 5]:
        package.check(x=ramp(length) + 1)


def test_expand_follows_a_shape_from_data_and_checks_it(tmp_path):
    nodes = [node("Expand", ["x", "shape"], ["y"])]
    inputs = {"x": ["n"], "shape": (np.int64, [1])}
    package = Package(tmp_path, nodes, inputs, ["y"], flags=["--max-extent", "8"])
    for n, wanted in [(1, 5), (3, 1), (3, 3), (9, 1), (1, 1)]:
        package.check(x=ramp(n) + 2, shape=[wanted])
    for n, wanted in [(3, 5), (3, 2), (1, 0)]:
        assert "Expand" in package.refusal(x=ramp(n), shape=[wanted])


def test_it_broadcasts_to_a_fixed_extent_and_sums_its_cotangent(tmp_path):
    nodes = [node("Mul", ["x", "row"], ["y"])]
    package = Package(tmp_path, nodes, {"x": ["n"]}, ["y"], NUMBERS, flags=["--derive", "vjp"])
    for x, slope in [([2], [3]), ([2, 2, 2], [0, 1, 2])]:
        results = call(
            package.path, tmp_path, "--function", "vjp", x=np.float32(x), y_cotangent=np.ones(3, "f")
        )
        assert [y.tolist() for y in results.values()] == [[0, 2, 4], slope]


def test_rows_of_two_names_still_have_a_batch_jacobian(tmp_path):
    nodes = [node("Mul", ["x", "z"], ["y"])]
    flags = ["--derive", "batch_jacobian", "--wrt", "x"]
    package = Package(tmp_path, nodes, {"x": ["a"], "z": ["b"]}, ["y"], flags=flags)
    results = call(package.path, tmp_path, "--function", "batch_jacobian", x=ramp(3), z=ramp(3) + 1)
    assert results["dy_dx"].tolist() == [1, 2, 3]


SQUEEZE = node("Squeeze", ["x"], ["s"])
AFTER_SQUEEZE = {
    "nothing": [node("Neg", ["s"], ["y"])],
    "first_axis": [node("Softmax", ["s"], ["y"], axis=0)],
    "product": [node("MatMul", ["s", "matrix"], ["y"])],
    "flattened": [node("CumSum", ["s", "axis"], ["c"]), node("Reshape", ["c", "rest"], ["y"])],
}


@pytest.mark.parametrize("name", AFTER_SQUEEZE)
def test_a_squeeze_drops_a_batch_of_one(name, tmp_path):
    package = Package(tmp_path, [SQUEEZE, *AFTER_SQUEEZE[name]], {"x": ["n", 1, 3]}, ["y"], NUMBERS)
    package.check(x=ramp(4, 1, 3))
    (want,) = package.reference(x=ramp(1, 1, 3))
    check_results(package.model, tmp_path, [ramp(1, 1, 3)], [want])
    # A package's outputs have one rank.
    package.check([want if name == "flattened" else want[None]], x=ramp(1, 1, 3))


def test_several_extents_may_be_one(tmp_path):
    nodes = [SQUEEZE, node("CumSum", ["s", "axis"], ["c"]), node("Reshape", ["c", "rest"], ["y"])]
    package = Package(tmp_path, nodes, {"x": ["a", "b", 2]}, ["y"], NUMBERS)
    for a, b in [(2, 3), (1, 3), (3, 1), (1, 1)]:
        package.check(x=ramp(a, b, 2) + 1)


def test_an_output_that_would_change_its_shape_fails_the_call(tmp_path):
    nodes = [SQUEEZE, node("ReduceSum", ["s", "first"], ["y"], keepdims=0)]
    package = Package(tmp_path, nodes, {"x": ["n", 3]}, ["y"], NUMBERS)
    package.check(x=ramp(2, 3))
    assert "squeeze" in package.refusal(x=ramp(1, 3))
    check_results(package.model, tmp_path, [ramp(1, 3)], [np.float32(3)])


def test_a_squeeze_of_one_position_from_data(tmp_path):
    nodes = [
        node("NonZero", ["x"], ["found"]),
        node("Squeeze", ["found"], ["places"]),
        node("Gather", ["matrix", "places"], ["rows"]),
        node("CumSum", ["rows", "axis"], ["y"]),
    ]
    package = Package(tmp_path, nodes, {"x": [3]}, ["y"], NUMBERS)
    package.check(x=np.float32([1, 0, 1]))
    package.check([np.float32([[2, 5]])], x=np.float32([0, 1, 0]))


def test_a_squeezed_head_keeps_its_rows_apart(tmp_path):
    nodes = [node("MatMul", ["z", "column"], ["x"]), SQUEEZE, node("Neg", ["s"], ["y"])]
    flags = ["--derive", "batch_jacobian"]
    package = Package(tmp_path, nodes, {"z": ["n", 3]}, ["y"], {"column": ramp(3, 1)}, flags=flags)
    for n in [1, 2]:
        results = call(package.path, tmp_path, "--function", "batch_jacobian", z=ramp(n, 3))
        assert results["dy_dz"].tolist() == [[0, -1, -2]] * n
