"""The .pt2 reader, on exports with PyTorch's results that tests/frameworks/write_fixtures.py wrote."""

import json
import zipfile

import numpy as np
import pytest

from support import ROOT, call, check_results, ferrule, refusal

FIXTURES = ROOT / "tests/e2e/formats/torch_fixtures"


@pytest.mark.parametrize("name", sorted(path.stem for path in FIXTURES.glob("*.npz")))
def test_program(name, tmp_path):
    ferrule("compile", FIXTURES / f"{name}.pt2", "-o", tmp_path / "package")
    arrays = np.load(FIXTURES / f"{name}.npz")
    for run in {key.split()[0] for key in arrays}:
        inputs, outputs = (
            [arrays[key] for key in arrays if key.startswith(f"{run} {role}")] for role in ["input", "output"]
        )
        check_results(tmp_path / "package", tmp_path, inputs, outputs)


def interface_inputs(rows=4, length=6):
    return {
        "pairs_left": np.ones((rows, 3), np.float32),
        "pairs_right": np.arange(length, dtype=np.float32),
        "cache": np.float32([5, 6]),
    }


def test_names_follow_the_python_signature(tmp_path):
    np.savez(tmp_path / "params.npz", scale=np.float32([1, 0, -1]))
    results = call(
        FIXTURES / "interface.pt2", tmp_path, "--params", tmp_path / "params.npz", **interface_inputs(7)
    )
    assert {name: y.tolist() for name, y in results.items()} == {
        "result.total": [14, 0, -14],
        "result.parts.0": [0, 2, 4],
        "cache.updated": [6, 7],
    }


@pytest.mark.parametrize(
    ("sizes", "cause"),
    [
        ((5, 6), "% 3"),
        ((4, 4), "exported for 3 to 9"),
        ((4, 20), "exported for 3 to 9"),
        ((4, 7), "pairs_right"),
    ],
)
def test_sizes_that_the_export_excludes_are_refused(sizes, cause, tmp_path):
    ferrule("compile", FIXTURES / "interface.pt2", "-o", tmp_path / "package")
    np.savez(tmp_path / "in.npz", **interface_inputs(*sizes))
    assert cause in refusal("run", tmp_path / "package", "--inputs", tmp_path / "in.npz")


def test_views_and_attributes_that_change_are_state(tmp_path):
    x = np.float32([10, 20])
    first = call(FIXTURES / "remembering.pt2", tmp_path, x=x)
    assert [y.tolist() for y in first.values()] == [[0, 2, 24, 46], [15, 39]]
    ferrule(
        "compile", FIXTURES / "remembering.pt2", "-o", tmp_path / "package", "--derive", "jvp", "--wrt", "x"
    )
    # In a derivative, the state is among the inputs and outputs.
    state = {"history": [0, 1, 12, 23], "window": [12, 23], "evens": [0, 12], "calls": [2]}
    inputs = {"x": x, "x_tangent": x} | {name: np.float32(y) for name, y in state.items()}
    second = call(tmp_path / "package", tmp_path, "--function", "jvp", **inputs)
    assert {name: second[f"{name}.next"].tolist() for name in state} == {
        "history": [0, 1, 22, 43],
        "window": [22, 43],
        "evens": [0, 22],
        "calls": [3],
    }


@pytest.mark.parametrize("name", ["guarded", "guarded_strict"])
def test_guards_on_sizes_and_integers_are_checked(name, tmp_path):
    ferrule("compile", FIXTURES / f"{name}.pt2", "-o", tmp_path / "package")
    valid = {"batch_x": np.ones(7, np.float32), "count": 8, "rows": 7}
    assert call(tmp_path / "package", tmp_path, **valid)["result"].tolist() == [17] * 7
    for change, cause in [
        ({"count": 7}, "% 2"),
        ({"count": -3}, "guard"),
        ({"count": 22}, "20"),
        ({"rows": 4}, "=="),
        ({"batch_x": np.ones(5, np.float32), "rows": 5}, "% 3"),
    ]:
        np.savez(tmp_path / "in.npz", **valid | change)
        assert cause in refusal("run", tmp_path / "package", "--inputs", tmp_path / "in.npz")


def test_a_size_times_a_float_is_rounded_as_in_python(tmp_path):
    ferrule("compile", FIXTURES / "scaled.pt2", "-o", tmp_path / "package")
    for n in [10, 20, 33, 55, 90, 100, 170, 180, 190, 330, 1300, 5750, 46810, 46820]:
        sizes = call(tmp_path / "package", tmp_path, x=np.ones(n, np.float32)).values()
        assert list(sizes) == [int(n * 0.7), int(n * 1.15), int(n / 1.1), int(n * 2**0.5), int(n * 0.35)]


def test_a_second_rounded_scale_is_right_or_refused(tmp_path):
    ferrule("compile", FIXTURES / "scaled_twice.pt2", "-o", tmp_path / "package")
    for n in [20, 50, 90, 180]:
        result = call(tmp_path / "package", tmp_path, x=np.ones((1, 1, n), np.float32))["result"]
        assert result.size == int(int(n * 0.7) * 1.4)
    np.savez(tmp_path / "in.npz", x=np.ones((1, 1, 65), np.float32))  # 45 * 1.4 is just below 63.
    assert "rounding" in refusal("run", tmp_path / "package", "--inputs", tmp_path / "in.npz")


@pytest.mark.parametrize(
    ("target", "dialect"),
    [("aten.rare.", "ATEN"), ("aten._rare_backward.", "TRAINING"), ("mine.rare.", "TRAINING")],
)
def test_decomposing_is_not_advised_where_it_cannot_help(target, dialect, tmp_path):
    def edit(data):
        return data.replace(b"aten.sum.", target.encode()).replace(b"TRAINING", dialect.encode())

    message = refusal("inspect", edited(tmp_path / "rare.pt2", "models/model.json", edit))
    assert target in message
    assert "run_decompositions" not in message


def edited(path, entry_ending, edit):
    with zipfile.ZipFile(FIXTURES / "interface.pt2") as source, zipfile.ZipFile(path, "w") as archive:
        for name in source.namelist():
            data = edit(source.read(name)) if name.endswith(entry_ending) else source.read(name)
            if data is not None:
                archive.writestr(name, data)
    return path


@pytest.mark.parametrize(
    ("entry", "edit", "cause"),
    [
        ("weight_0", lambda data: data[:-1], "parameter 'scale': its shape [3] reaches element 2"),
        ("weight_0", lambda data: None, "lacks the entry"),
        ("weights_config.json", lambda data: None, "PyTorch 2.9"),
        (
            "weights_config.json",
            lambda data: data.replace(b'"use_pickle": false', b'"use_pickle": true'),
            "never loaded",
        ),
        ("models/model.json", lambda data: data[:900], "damaged"),
        ("models/model.json", lambda data: None, "torch.export.save"),
        ("models/model.json", lambda data: data.replace(b"aten.sum.", b"aten.rare."), "run_decompositions()"),
        (
            "models/model.json",
            lambda data: data.replace(b"aten.sum.", b"aten.rare_backward."),
            "--derive vjp",
        ),
        ("models/model.json", lambda data: data.replace(b'"name": "step"', b'"name": "pace"'), "'pace'"),
        ("models/model.json", lambda data: data.replace(b'"major": 8', b'"major": 9'), "upgrade Ferrule"),
    ],
)
def test_bad_archives_are_refused(entry, edit, cause, tmp_path):
    message = refusal("compile", edited(tmp_path / "bad.pt2", entry, edit), "-o", tmp_path / "package")
    assert "bad.pt2" in message
    assert cause in message
    assert not (tmp_path / "package").exists()


def test_damaged_bytes_are_noticed(tmp_path):
    whole = (FIXTURES / "interface.pt2").read_bytes()
    for data in [
        whole[:-30],
        whole.replace(np.float32([1, 2, 3]).tobytes(), np.float32([1, 2, 4]).tobytes()),
    ]:
        (tmp_path / "bad.pt2").write_bytes(data)
        assert "damaged" in refusal("inspect", tmp_path / "bad.pt2")


@pytest.mark.parametrize(
    "name", ["views", "indexing", "pools", "recurrent", "products", "gradients", "solves", "statistics"]
)
def test_odd_arguments_never_crash_the_reader(name, tmp_path):
    random = np.random.default_rng(0)
    with zipfile.ZipFile(FIXTURES / f"{name}.pt2") as source:
        entries = {entry: source.read(entry) for entry in source.namelist()}
    key = next(entry for entry in entries if entry.endswith("models/model.json"))
    odd = [
        {"as_int": 0},
        {"as_int": -7},
        {"as_int": 99},
        {"as_ints": []},
        {"as_ints": [0, -9, 5]},
        {"as_none": True},
    ]
    for _ in range(15):
        model = json.loads(entries[key])
        arguments = [
            argument for node in model["graph_module"]["graph"]["nodes"] for argument in node["inputs"]
        ]
        random.choice(arguments)["arg"] = random.choice(odd)
        with zipfile.ZipFile(tmp_path / "odd.pt2", "w") as archive:
            for entry, data in {**entries, key: json.dumps(model)}.items():
                archive.writestr(entry, data)
        done = ferrule("inspect", tmp_path / "odd.pt2", "--after", "import", status=None)
        assert done.returncode in (0, 1), done.stderr
