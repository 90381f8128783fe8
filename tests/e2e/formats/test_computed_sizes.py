"""Sizes that a model computes from values under --max-extent, and those that leave branches and loops."""

import numpy as np
import pytest
from onnx import numpy_helper
from onnx_support import FLOAT, INT64, Package, branch, graph

from support import call, ferrule, node, ramp, refusal, save_model

NUMBERS = {"zero": 0, "one": 1, "first": [0], "unit": [1], "back": [-1], "half": np.float32(0.5), "go": True}
INPUTS = {"x": ["n"], "counts": (np.int64, [3])}
TOTAL = [node("ReduceSum", ["counts"], ["list"]), node("Squeeze", ["list", "first"], ["total"])]
BOUND = ["--max-extent", "12"]

# Nodes from `total`, or from `list`, which holds it, to `y`.
EXTENTS = {
    "range": [node("Range", ["zero", "total", "one"], ["y"])],
    "range_of_floats": [
        node("Cast", ["total"], ["end"], to=FLOAT),
        node("Mul", ["end", "half"], ["start"]),
        node("Range", ["start", "end", "half"], ["y"]),
    ],
    "filled": [node("ConstantOfShape", ["list"], ["y"])],
    "tiled": [node("Tile", ["x", "list"], ["y"])],
    "expanded": [
        node("Concat", ["list", "unit"], ["shape"], axis=0),
        node("Expand", ["x", "shape"], ["y"]),
    ],
    "padded": [node("Concat", ["list", "list"], ["pads"], axis=0), node("Pad", ["x", "pads"], ["y"])],
    "meeting": [
        node("Range", ["zero", "total", "one"], ["steps"]),
        node("Cast", ["steps"], ["real"], to=FLOAT),
        node("ConstantOfShape", ["list"], ["zeros"]),
        node("Add", ["real", "zeros"], ["y"]),
    ],
    "trips": [
        node(
            "Loop",
            ["total", "go", "x"],
            ["", "y"],
            body=graph([node("Add", ["z", "x"], ["next"])], ["i", "c", "z"], ["c", "next", "next"]),
        )
    ],
}


@pytest.mark.parametrize("use", EXTENTS)
def test_an_extent_from_values(use, tmp_path):
    package = Package(tmp_path, TOTAL + EXTENTS[use], INPUTS, ["y"], NUMBERS, flags=BOUND)
    for counts in [[1, 0, 0], [2, 0, 3], [4, 4, 4]]:
        expected = (
            [np.arange(2, sum(counts) + 2, dtype=np.float32)[:, None] * ramp(3)] if use == "trips" else None
        )
        package.check(expected, x=ramp(3), counts=counts)
    assert call(package.path, tmp_path, x=ramp(3), counts=[0, 0, 0])["y"].size == 3 * (use == "padded")
    assert "--max-extent" in package.refusal(x=ramp(3), counts=[4, 4, 5])
    message = refusal("inspect", package.model)
    assert "--max-extent" in message
    assert "--const counts" in message


def test_a_negative_extent_fails_the_call(tmp_path):
    package = Package(tmp_path, TOTAL + EXTENTS["filled"], INPUTS, ["y"], NUMBERS, flags=BOUND)
    assert "from 0 to 12" in package.refusal(x=ramp(3), counts=[-1, 0, 0])


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_a_slice_between_values(step, tmp_path):
    inputs = {"x": ["n"], "start": (np.int64, [1]), "end": (np.int64, [1])}
    nodes = [node("Slice", ["x", "start", "end", "first", "step"], ["y"])]
    package = Package(
        tmp_path, nodes, inputs, ["y"], {**NUMBERS, "step": [step]}, flags=["--max-extent", "1"]
    )
    for start, end in [(1, 5), (5, 1), (-2, 99), (99, -99), (-6, -1), (3, 3), (0, 2**63 - 1), (-1, -(2**63))]:
        package.check([ramp(7)[start:end:step]], x=ramp(7), start=[start], end=[end])


POSITIVE = [node("Greater", ["x", "half"], ["mask"]), node("Compress", ["x", "mask"], ["kept"])]
LARGE = [node("Sqrt", ["kept"], ["root"]), node("Greater", ["root", "two"], ["is_large"])]
CONDITIONS = {
    "data": [node("Identity", ["c"], ["chosen"])],
    "size": [node("Size", ["x"], ["size"]), node("Greater", ["size", "one"], ["chosen"])],
    "count": [node("Size", ["kept"], ["size"]), node("Greater", ["size", "one"], ["chosen"])],
}


@pytest.mark.parametrize("condition", CONDITIONS)
def test_a_size_from_data_leaves_a_branch(condition, tmp_path):
    inner = [*LARGE, node("Compress", ["kept", "is_large"], ["a"])]
    nodes = [*POSITIVE, *CONDITIONS[condition], branch("chosen", "z", inner, node("Neg", ["x"], ["b"]))]
    nodes.append(node("Concat", ["z", "kept"], ["y"], axis=0))
    weights = {**NUMBERS, "two": np.float32(2)}
    package = Package(tmp_path, nodes, {"x": ["n"], "c": (bool, [])}, ["y"], weights)
    for x, c in [([9, 0, 1, 16], True), ([9], False), ([0, 0, 25], False), ([1, 1], True)]:
        package.check(x=np.float32(x), c=c)


def appending(step, start=(), count="count", condition="", after=()):
    body = graph(step, ["i", "c", "z", "all"], ["more" if condition else "c", "next", "longer"])
    first = node("SequenceConstruct", start, ["begun"]) if start else node("SequenceEmpty", [], ["begun"])
    loop = node("Loop", [count, condition, "x", "begun"], ["", "made"], body=body)
    return [node("Size", ["x"], ["count"]), first, loop, *after]


DOUBLING = [node("Add", ["z", "z"], ["next"]), node("SequenceInsert", ["all", "next"], ["longer"])]
STACKED = [node("ConcatFromSequence", ["made"], ["y"], axis=0, new_axis=1)]


def doubled(x, first, end):
    return np.float32(2.0 ** np.arange(first, end)[:, None] * x)


# The nodes, and `y` in NumPy.
LISTS = {
    "stacked": (appending(DOUBLING, after=STACKED), lambda x: doubled(x, 1, len(x) + 1)),
    "joined": (
        appending(
            DOUBLING,
            ["x"],
            after=[
                node("SequenceInsert", ["made", "x"], ["ended"]),
                node("ConcatFromSequence", ["ended"], ["y"], axis=0),
            ],
        ),
        lambda x: np.append(doubled(x, 0, len(x) + 1), x),
    ),
    "twice_a_trip": (
        appending(
            [
                node("Add", ["z", "z"], ["middle"]),
                node("Add", ["middle", "middle"], ["next"]),
                node("SequenceInsert", ["all", "middle"], ["some"]),
                node("SequenceInsert", ["some", "next"], ["longer"]),
            ],
            after=STACKED,
        ),
        lambda x: doubled(x, 1, 2 * len(x) + 1),
    ),
    "read_inside": (
        appending(
            [
                node("SequenceAt", ["all", "i"], ["own"]),
                node("SequenceAt", ["all", "back"], ["last"]),
                node("Add", ["own", "last"], ["next"]),
                DOUBLING[1],
            ],
            ["x"],
            after=STACKED,
        ),
        lambda x: doubled(x, 0, len(x) + 1),
    ),
    "length": (
        appending(DOUBLING, ["x", "x"], after=[node("SequenceLength", ["made"], ["y"])]),
        lambda x: np.int64(len(x) + 2),
    ),
}


@pytest.mark.parametrize("use", LISTS)
def test_a_loop_that_appends_stays_a_loop(use, tmp_path):
    nodes, function = LISTS[use]
    package = Package(tmp_path, nodes, {"x": ["n"]}, ["y"], {**NUMBERS, "back": -1})
    for length in [1, 2, 9]:
        package.check([function(ramp(length) + 1)], x=ramp(length) + 1)


def test_a_long_loop_of_fixed_count_is_not_written_out(tmp_path):
    model = save_model(tmp_path / "m.onnx", appending(DOUBLING, after=STACKED), {"x": [900]}, ["y"])
    assert len(ferrule("inspect", model, "--after", "import").stdout.splitlines()) < 60


def test_a_loop_with_no_limit_appends_up_to_the_bound(tmp_path):
    test = [node("ReduceSum", ["next"], ["sum"], keepdims=0), node("Less", ["sum", "limit"], ["more"])]
    nodes = appending(DOUBLING + test, count="", condition="go", after=STACKED)
    package = Package(tmp_path, nodes, {"x": [1]}, ["y"], {**NUMBERS, "limit": np.float32(4096)}, flags=BOUND)
    package.check([doubled([512], 1, 4)], x=np.float32([512]))
    package.check([doubled([1], 1, 13)], x=np.float32([1]))
    assert "--max-extent" in package.refusal(x=np.float32([0.5]))
    assert "--max-extent" in refusal("inspect", package.model)


def test_only_the_trips_that_are_made_need_room(tmp_path):
    test = [node("ReduceSum", ["next"], ["sum"], keepdims=0), node("Less", ["sum", "limit"], ["more"])]
    nodes = appending(DOUBLING + test, count="most", condition="go", after=STACKED)
    inputs = {"x": [1], "most": (np.int64, [])}
    package = Package(tmp_path, nodes, inputs, ["y"], {**NUMBERS, "limit": np.float32(16)}, flags=BOUND)
    for most, trips in [(2**63 - 1, 4), (100, 4), (2, 2)]:
        package.check([doubled([1], 1, trips + 1)], x=np.float32([1]), most=most)


def repeating(axis, after):
    """`repeat_interleave`, in the way of PyTorch's older exporter."""
    step = [
        node("SequenceAt", ["rows", "i"], ["row"]),
        node("SequenceAt", ["repeats", "i"], ["repeat"]),
        node("Concat", ["repeat", "unit"][:: 1 - 2 * axis], ["shape"], axis=0),
        node("Expand", ["row", "shape"], ["copies"]),
        node("SequenceInsert", ["all", "copies"], ["longer"]),
    ]
    return [
        node("Shape", ["counts"], ["n"]),
        node("ConstantOfShape", ["n"], ["ones"], value=numpy_helper.from_array(np.int64([1]))),
        node("SplitToSequence", ["x", "ones"], ["rows"], axis=axis),
        node("SplitToSequence", ["counts"], ["repeats"]),
        node("SequenceEmpty", [], ["begun"]),
        node("Loop", ["n", "go", "begun"], ["made"], body=graph(step, ["i", "c", "all"], ["c", "longer"])),
        after,
    ]


@pytest.mark.parametrize("axis", [0, 1])
def test_a_loop_appends_pieces_of_different_lengths(axis, tmp_path):
    inputs = {"x": ["n", 2][:: 1 - 2 * axis], "counts": (np.int64, ["n"])}
    nodes = repeating(axis, node("ConcatFromSequence", ["made"], ["y"], axis=axis))
    package = Package(tmp_path, nodes, inputs, ["y"], NUMBERS, flags=BOUND)
    for counts in [[2], [3, 0, 1], [0, 0], [4, 4, 3, 1]]:
        x = np.moveaxis(ramp(len(counts), 2) + 1, 0, axis)
        package.check([x.repeat(counts, axis)], x=x, counts=counts)
    assert "--max-extent" in package.refusal(x=ramp(2, 2), counts=[6, 7])
    assert "--max-extent" in refusal("inspect", package.model)
    for use in [
        node("SequenceLength", ["made"], ["y"]),
        node("ConcatFromSequence", ["made"], ["y"], axis=1 - axis),
    ]:
        model = save_model(tmp_path / "other.onnx", repeating(axis, use), inputs, ["y"], NUMBERS)
        assert f"joined along axis {axis}" in refusal("inspect", model, *BOUND)


def test_a_loop_that_appends_on_some_trips_is_written_out(tmp_path):
    step = [
        node("Add", ["z", "z"], ["next"]),
        node("Greater", ["i", "one"], ["late"]),
        branch(
            "late", "longer", node("SequenceInsert", ["all", "next"], ["a"]), node("Identity", ["all"], ["b"])
        ),
    ]
    package = Package(tmp_path, appending(step, after=STACKED), {"x": [4]}, ["y"], NUMBERS)
    package.check([doubled(ramp(4), 3, 5)], x=ramp(4))


def test_gradients_pass_through_a_list(tmp_path):
    nodes = [*LISTS["read_inside"][0], node("ReduceSum", ["y"], ["total"], keepdims=0)]
    package = Package(tmp_path, nodes, {"x": ["n"]}, ["total"], {"back": -1}, flags=["--derive", "vjp"])
    results = call(package.path, tmp_path, "--function", "vjp", x=ramp(4), total_cotangent=np.float32(1))
    assert results["x_cotangent"].tolist() == [31] * 4


def test_a_mask_sends_nothing_back_to_what_it_drops(tmp_path):
    nodes = [*POSITIVE, node("Sqrt", ["kept"], ["roots"]), node("ReduceSum", ["roots"], ["y"], keepdims=0)]
    package = Package(tmp_path, nodes, {"x": ["n"]}, ["y"], NUMBERS, flags=["--derive", "vjp"])
    results = call(
        package.path, tmp_path, "--function", "vjp", x=np.float32([0, 4, -1, 16]), y_cotangent=np.float32(1)
    )
    assert results["x_cotangent"].tolist() == [0, 0.25, 0, 0.125]


def test_a_size_that_floats_hide_is_found_by_the_call(tmp_path):
    nodes = [
        node("Shape", ["x"], ["n"]),
        node("Cast", ["n"], ["real"], to=FLOAT),
        node("Sqrt", ["real"], ["root"]),
        node("Cast", ["root"], ["side"], to=INT64),
        node("Concat", ["side", "side"], ["square"], axis=0),
        node("Reshape", ["x", "square"], ["y"]),
    ]
    package = Package(tmp_path, nodes, {"x": ["n"]}, ["y"], flags=BOUND)
    package.check(x=ramp(9))
    assert "does not suit" in package.refusal(x=ramp(8))
    assert "--max-extent" in refusal("inspect", package.model)
