"""Branches, loops, functions and sequences, with sizes that vary."""

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_support import branch, graph

from support import call, ferrule, node, ramp, refusal, save_model


def compiled(folder, *model, **options):
    ferrule("compile", save_model(folder / "m.onnx", *model, **options), "-o", folder / "package")
    return lambda **arrays: list(call(folder / "package", folder, **arrays).values())


IS_ONE_ROW = [node("Shape", ["x"], ["rows"], end=1), node("Equal", ["rows", "one"], ["is_one"])]
NUMBERS = {"zero": [0], "one": [1], "rest": [-1]}


def test_branches_of_different_rank_join_later(tmp_path):
    squeezed = branch("is_one", "z", node("Squeeze", ["x", "zero"], ["a"]), node("Neg", ["x"], ["b"]))
    run = compiled(
        tmp_path,
        [*IS_ONE_ROW, squeezed, node("Reshape", ["z", "rest"], ["y"])],
        {"x": ["n", 2]},
        ["y"],
        NUMBERS,
    )
    np.testing.assert_array_equal(run(x=ramp(1, 2)), [ramp(2)])
    np.testing.assert_array_equal(run(x=ramp(3, 2)), [-ramp(6)])


def test_a_branch_that_cannot_hold_fails_only_when_taken(tmp_path):
    choice = branch("c", "y", node("Add", ["x", "triple"], ["a"]), node("Neg", ["x"], ["b"]))
    run = compiled(tmp_path, [choice], {"x": [2], "c": (bool, [])}, ["y"], {"triple": ramp(3)})
    np.testing.assert_array_equal(run(x=ramp(2), c=False), [-ramp(2)])
    np.savez(tmp_path / "in.npz", x=ramp(2), c=True)
    assert "cannot run" in refusal("run", tmp_path / "package", "--inputs", tmp_path / "in.npz")


@pytest.mark.parametrize("condition", ["c", "is_one"])
def test_branches_may_differ_in_extent(condition, tmp_path):
    choice = branch(condition, "y", node("Concat", ["x", "x"], ["a"], axis=1), node("Neg", ["x"], ["b"]))
    run = compiled(tmp_path, [*IS_ONE_ROW, choice], {"x": ["n", 2], "c": (bool, [])}, ["y"], NUMBERS)
    np.testing.assert_array_equal(run(x=ramp(1, 2), c=True), [[[0, 1, 0, 1]]])
    np.testing.assert_array_equal(run(x=ramp(3, 2), c=False), [-ramp(3, 2)])


def test_a_loop_that_stops_early_reports_its_trips(tmp_path):
    step = [
        node("Gather", ["x", "i"], ["item"]),
        node("Add", ["total", "item"], ["next"]),
        node("Less", ["next", "limit"], ["more"]),
    ]
    loop = node(
        "Loop",
        ["count", "go", "start"],
        ["last", "totals"],
        body=graph(step, ["i", "_", "total"], ["more", "next", "next"]),
    )
    weights = {"go": True, "start": np.float32(0), "limit": np.float32(5)}
    run = compiled(
        tmp_path, [node("Size", ["x"], ["count"]), loop], {"x": ["n"]}, ["last", "totals"], weights
    )
    for n, totals in [(0, []), (2, [0, 1]), (9, [0, 1, 3, 6])]:
        assert [y.tolist() for y in run(x=ramp(n))] == [sum(totals[-1:]), totals]


def test_a_counter_gives_the_trip_count(tmp_path):
    def is_below(counter, limit, result):
        casts = [
            node("Cast", [name], [f"{result}.{name}"], to=onnx.TensorProto.FLOAT) for name in (counter, limit)
        ]
        return [*casts, node("Less", [cast.output[0] for cast in casts], [result])]

    step = [
        node("Gather", ["x", "t"], ["item"]),
        node("Add", ["t", "unit"], ["next"]),
        *is_below("next", "end", "more"),
    ]
    body = graph(step, ["i", "_", "t", "end"], ["more", "next", "end", "item"])
    nodes = [
        node("Size", ["x"], ["n"]),
        *is_below("start", "n", "go"),
        node("Loop", ["", "go", "start", "n"], ["", "", "y"], body=body),
    ]
    run = compiled(tmp_path, nodes, {"x": ["n"]}, ["y"], {"start": 2, "unit": 1})
    for n in [1, 2, 3, 7]:
        np.testing.assert_array_equal(run(x=ramp(n)), [ramp(n)[2:]])


def test_a_loop_may_slice_by_its_index(tmp_path):
    step = [
        node("Add", ["i", "one"], ["end"]),
        node("Slice", ["x", "zero", "end"], ["head"]),
        node("ReduceSum", ["head"], ["total"], keepdims=0),
    ]
    loop = node("Loop", ["count", ""], ["y"], body=graph(step, ["i", "go"], ["go", "total"]))
    run = compiled(tmp_path, [node("Size", ["x"], ["count"]), loop], {"x": ["n"]}, ["y"], NUMBERS)
    np.testing.assert_array_equal(run(x=ramp(6)), [ramp(6).cumsum()])


def test_a_loop_of_fixed_count_may_fill_a_sequence(tmp_path):
    step = [node("Mul", ["z", "x"], ["next"]), node("SequenceInsert", ["all", "next"], ["more"])]
    nodes = [
        node("SequenceEmpty", [], ["none"]),
        node(
            "Loop",
            ["count", "", "x", "none"],
            ["", "powers"],
            body=graph(step, ["i", "go", "z", "all"], ["go", "next", "more"]),
        ),
        node("SequenceErase", ["powers", "first"], ["kept"]),
        node("ConcatFromSequence", ["kept"], ["y"], axis=0, new_axis=1),
    ]
    run = compiled(tmp_path, nodes, {"x": ["n"]}, ["y"], {"count": 3, "first": 0})
    np.testing.assert_array_equal(run(x=ramp(4)), [[ramp(4) ** 3, ramp(4) ** 4]])


def with_function(folder, nodes, body):
    path = save_model(folder / "m.onnx", nodes, {"x": [2]}, ["y"])
    model = onnx.load(path)
    default = helper.make_attribute("slope", 0.5)
    model.functions.append(
        helper.make_function(
            "lab", "Leak", ["a"], ["b"], [body], model.opset_import, attribute_protos=[default]
        )
    )
    onnx.save(model, path)
    return path


def test_functions_take_attributes_and_defaults(tmp_path):
    body = node("LeakyRelu", ["a"], ["b"])
    body.attribute.add(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
    nodes = [node("Leak", ["x"], ["z"], domain="lab", slope=0.25), node("Leak", ["z"], ["y"], domain="lab")]
    assert call(with_function(tmp_path, nodes, body), tmp_path, x=np.float32([-8, 3]))["y"].tolist() == [
        -1,
        3,
    ]


def test_a_function_that_calls_itself_is_refused(tmp_path):
    model = with_function(
        tmp_path, [node("Leak", ["x"], ["y"], domain="lab")], node("Leak", ["a"], ["b"], domain="lab")
    )
    assert "nested more than" in refusal("inspect", model)


def test_sizes_may_pass_through_floats(tmp_path):
    nodes = [
        node("Shape", ["x"], ["n"]),
        node("Cast", ["n"], ["real"], to=onnx.TensorProto.FLOAT),
        node("Div", ["real", "three"], ["third"]),
        node("Ceil", ["third"], ["whole"]),
        node("Cast", ["whole"], ["end"], to=onnx.TensorProto.INT64),
        node("Slice", ["x", "zero", "end"], ["y"]),
    ]
    run = compiled(tmp_path, nodes, {"x": ["n"]}, ["y"], {"three": np.float32(3), "zero": [0]})
    assert [len(run(x=ramp(n))[0]) for n in [0, 1, 3, 7]] == [0, 1, 1, 3]


def test_a_first_column_broadcasts(tmp_path):
    nodes = [node("Slice", ["x", "zero", "one", "one"], ["first"]), node("Sub", ["x", "first"], ["y"])]
    run = compiled(tmp_path, nodes, {"x": [2, "t"]}, ["y"], NUMBERS)
    np.testing.assert_array_equal(run(x=ramp(2, 5)), [[ramp(5), ramp(5)]])
