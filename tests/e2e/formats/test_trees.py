"""Random ensembles of trees, against ONNX's reference evaluator."""

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

from support import check_results, ferrule, node, refusal

MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
NUMBERS = np.float32([-np.inf, -1, -0.0, 0, 0.5, 1, 2, np.inf, np.nan])


def save_forest(path, rng, depth, modes, missing, features, width="n"):
    """Each tree has one path of the full depth; the others end anywhere."""
    nodes, votes = [], []

    def grow(tree, left, is_longest):
        own = len(nodes)
        nodes.append((tree, own, "LEAF", 0, 0.0, 0, 0, 0))
        if left == 0 or (not is_longest and rng.random() < 0.4):
            votes.extend((tree, own, target, float(rng.integers(1, 99))) for target in range(2))
            return own
        longest = rng.integers(2)
        children = [grow(tree, left - 1, is_longest and side == longest) for side in range(2)]
        test = f"BRANCH_{rng.choice(modes)}", int(rng.choice(features)), float(rng.choice(NUMBERS))
        # In ONNX Runtime, NaN differs from every threshold whatever the flag; the evaluator needs telling.
        if_missing = 1 if test[0] == "BRANCH_NEQ" else int(rng.choice(missing))
        nodes[own] = (tree, own, *test, if_missing, *children)
        return own

    for tree in range(19):
        grow(tree, depth, tree > 0)
    fields = "treeids nodeids modes featureids values missing_value_tracks_true truenodeids falsenodeids"
    names = [f"nodes_{name}" for name in fields.split()]
    names += [f"target_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    lists = dict(zip(names, [*zip(*nodes, strict=True), *zip(*votes, strict=True)], strict=True))
    forest = node("TreeEnsembleRegressor", ["x"], ["y"], domain="ai.onnx.ml", n_targets=2, **lists)
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["rows", width])
    graph = helper.make_graph([forest], "forest", [x], [onnx.ValueInfoProto(name="y")])
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 3)]
    onnx.save(helper.make_model(graph, opset_imports=opsets), path)
    return path


@pytest.mark.parametrize(
    ("depth", "modes", "missing", "features"),
    [
        (0, ["LEQ"], [0], [0]),
        (1, ["GT"], [0], [0]),
        (3, ["LT"], [1], [0, 1, 2]),
        (4, ["EQ"], [0, 1], [0, 1, 2]),
        (6, ["LEQ"], [0, 1], [0, 1, 2, 8]),
        (8, MODES, [0, 1], [0, 1, 2]),
        (13, MODES, [0, 1], [0, 1, 2**18]),  # A node no longer fits 32 bits.
    ],
)
def test_random_forest(tmp_path, depth, modes, missing, features):
    rng = np.random.default_rng(depth)
    model = save_forest(tmp_path / "m.onnx", rng, depth, modes, missing, features)
    ferrule("compile", model, "-o", tmp_path / "package")
    x = np.zeros((23, max(features) + 1), np.float32)
    x[:, features] = rng.choice(NUMBERS, (len(x), len(features)))
    check_results(tmp_path / "package", tmp_path, [x], ReferenceEvaluator(str(model)).run(None, {"x": x}))


def test_a_feature_that_the_rows_lack_is_refused(tmp_path):
    forest = np.random.default_rng(0), 2, ["LEQ"], [0], [3]
    model = save_forest(tmp_path / "m.onnx", *forest, width=3)
    assert "tests feature 3, but a row has 3" in refusal("compile", model, "-o", tmp_path / "package")
    np.savez(tmp_path / "in.npz", x=np.zeros((1, 3), np.float32))
    model = save_forest(tmp_path / "m.onnx", *forest)
    assert "tests feature 3, but a row has 3" in refusal("run", model, "--inputs", tmp_path / "in.npz")
