"""Sizes that depend on data: inside a model, and as a caller sees them."""

import json

import numpy as np
import pytest

from support import call, check_results, execute, ferrule, node, refusal, save_model

POSITIVE = [node("Greater", ["x", "zero"], ["mask"]), node("Compress", ["x", "mask"], ["kept"])]
NUMBERS = {
    "zero": np.float32(0),
    "first": [0],
    "second": [1],
    "last": [-1],
    "far": [99],
    "pads": [1, 2],
    "column": [-1, 1],
}

# Nodes from `kept` to `y`, and the same in NumPy.
USES = {
    "sum": ([node("ReduceSum", ["kept"], ["y"])], lambda k: k.sum(keepdims=True)),
    "reversed_sums": (
        [node("CumSum", ["kept", "first"], ["y"], reverse=1)],
        lambda k: k[::-1].cumsum()[::-1],
    ),
    "tail": ([node("Slice", ["kept", "second", "far"], ["y"])], lambda k: k[1:]),
    "end": ([node("Slice", ["kept", "last", "far"], ["y"])], lambda k: k[-1:]),
    "padded": ([node("Pad", ["kept", "pads"], ["y"])], lambda k: np.pad(k, (1, 2))),
    "outer": (
        [node("Reshape", ["kept", "column"], ["z"]), node("Mul", ["z", "kept"], ["y"])],
        lambda k: np.outer(k, k),
    ),
    "sorted": (
        [node("Shape", ["kept"], ["k"]), node("TopK", ["kept", "k"], ["y", "at"])],
        lambda k: np.sort(k)[::-1],
    ),
    "distinct": (
        [node("Ceil", ["kept"], ["z"]), node("Unique", ["z"], ["y"])],
        lambda k: np.unique(np.ceil(k)),
    ),
}


def model_of(folder, nodes, outputs=("y",), length="n"):
    return save_model(folder / "m.onnx", POSITIVE + nodes, {"x": [length]}, outputs, NUMBERS)


@pytest.mark.parametrize("use", USES)
def test_padding_never_shows(use, tmp_path):
    nodes, function = USES[use]
    model = model_of(tmp_path, nodes)
    ferrule("compile", model, "-o", tmp_path / "package")
    x = np.random.default_rng(0).normal(size=21).astype(np.float32) * 2
    for given in [x, abs(x[:5]), -abs(x[:3]), x[:0]]:
        check_results(tmp_path / "package", tmp_path, [given], [function(given[given > 0])])
    check_results(model, tmp_path, [x], [function(x[x > 0])], "--interpret")


@pytest.mark.parametrize("flags", [[], ["--interpret"]])
def test_a_size_that_breaks_a_constraint_fails_the_call(flags, tmp_path):
    model = model_of(tmp_path, [node("Add", ["kept", "x"], ["y"], "sum")])
    assert call(model, tmp_path, *flags, x=np.float32([1, 2]))["y"].tolist() == [2, 4]
    np.savez(tmp_path / "in.npz", x=np.float32([1, -2, 3]))
    assert "does not suit node 'sum'" in refusal("run", model, "--inputs", tmp_path / "in.npz", *flags)


def test_what_padding_would_spoil_is_refused(tmp_path):
    nodes = [
        node("Reshape", ["kept", "column"], ["z"]),
        node("Mul", ["z", "kept"], ["a"]),
        node("Det", ["a"], ["y"], "volume"),
    ]
    message = refusal("inspect", model_of(tmp_path, nodes))
    assert "volume" in message
    assert "depends on data" in message


CALLER = r"""
#include "found.hpp"

int main() {
  const float x[4] = {-1, 5, 0, 7};
  float kept[4];
  int64_t places[4], sizes[2];
  std::vector<char> workspace(found_main_workspace_bytes());
  ferrule_context context;
  ferrule_context_init(&context, workspace.data(), workspace.size());
  if (found_main(&context, x, kept, places) != FERRULE_BAD_CONTEXT) return 1;
  context.output_sizes = sizes;
  context.output_sizes_count = 2;
  if (found_main(&context, x, kept, places) != FERRULE_OK) return 2;
  if (sizes[0] != 2 || sizes[1] != 3 || kept[1] != 7 || places[2] != 3) return 3;
  found::Model model;
  model(x, kept, places);
  if (model.output_sizes()[0] != 2 || model.output_sizes()[1] != 3) return 4;
  const ferrule_function_info* info = found_library()->functions[0];
  return info->output_count == 2 && info->outputs[1]->dims[1] == FERRULE_EXTENT_FROM_DATA ? 0 : 5;
}
"""


def test_callers_get_the_sizes(tmp_path):
    package = tmp_path / "found"
    ferrule("compile", model_of(tmp_path, [node("NonZero", ["x"], ["y"])], ["kept", "y"], 4), "-o", package)
    output = json.loads((package / "manifest.json").read_text())["functions"][0]["outputs"][1]
    assert (output["shape"], output["axes_from_data"]) == ([1, 4], [1])
    assert "y: i64[1,<=4]" in ferrule("inspect", package).stdout
    (tmp_path / "main.cpp").write_text(CALLER)
    execute(
        "c++",
        "-std=c++17",
        "-Wall",
        "-Werror",
        "-I",
        package,
        tmp_path / "main.cpp",
        package / "libfound.a",
        "-o",
        tmp_path / "main",
    )
    execute(tmp_path / "main")
