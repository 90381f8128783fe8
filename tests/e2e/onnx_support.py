"""Small ONNX models, with ONNX's reference evaluator as their oracle."""

import numpy as np
import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator

from support import check_results, ferrule, node, refusal, save_model

FLOAT, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64


def graph(nodes, inputs, outputs):
    return helper.make_graph(
        nodes, "part", *([onnx.ValueInfoProto(name=name) for name in names] for names in (inputs, outputs))
    )


def branch(condition, result, if_true, if_false):
    """Each side is a node or a list of them, of which the last gives the result."""
    sides = {}
    for side, nodes in [("then", if_true), ("else", if_false)]:
        all_nodes = nodes if isinstance(nodes, list) else [nodes]
        sides[f"{side}_branch"] = graph(all_nodes, [], all_nodes[-1].output)
    return node("If", [condition], [result], **sides)


class Package:
    def __init__(self, folder, *model, flags=(), **options):
        self.folder, self.path = folder, folder / "package"
        self.model = save_model(folder / "m.onnx", *model, **options)
        ferrule("compile", self.model, "-o", self.path, *flags)

    def reference(self, **arrays):
        arrays = {name: np.asarray(x) for name, x in arrays.items()}
        return [np.asarray(y) for y in ReferenceEvaluator(str(self.model)).run(None, arrays)]

    def check(self, expected=None, **arrays):
        expected = self.reference(**arrays) if expected is None else expected
        check_results(self.path, self.folder, arrays.values(), expected)

    def refusal(self, **arrays):
        np.savez(self.folder / "in.npz", **arrays)
        return refusal("run", self.path, "--inputs", self.folder / "in.npz")


def save_countdown(path):
    """`left` is `x`, less 1 while that is positive: it never ends for infinity. `sum` is `total + x`."""
    step = [node("Sub", ["z", "one"], ["next"]), node("Greater", ["next", "zero"], ["more"])]
    nodes = [
        node("Loop", ["", "go", "x"], ["left"], body=graph(step, ["i", "c", "z"], ["more", "next"])),
        node("Add", ["total", "x"], ["sum"]),
    ]
    weights = {"one": np.float64(1), "zero": np.float64(0), "go": True}
    return save_model(
        path, nodes, {"x": (np.float64, []), "total": (np.float64, [])}, ["left", "sum"], weights
    )
