"""TensorFlow Serving's REST API, in the forms that its documentation gives."""

import gzip
import json
import zlib

import jax.numpy as jnp
import numpy as np
import pytest
from jax import ShapeDtypeStruct, export
from resident_support import save_export
from serve_support import Server, make_package, make_scaler

from support import ROOT, SHARED, ferrule, needs_shared, node

SAVED = ROOT / "tests/e2e/formats/saved_model_fixtures"
TYPES = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
TYPES += ["float16", "float32", "float64"]
ODD_NAME = 'a "b"\\\n/é'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    make_package(
        root / "half_plus_three/00000123",
        [node("Mul", ["x", "half"], ["h"]), node("Add", ["h", "three"], ["y"])],
        {"x": ["n"]},
        ["y"],
        {"half": np.float32(0.5), "three": np.float32(3)},
    )
    make_package(
        root / "sensors",
        [node("Mul", ["signal", "signal"], ["power"]), node("Neg", ["sensor"], [ODD_NAME])],
        {"signal": ["n", 3], "sensor": (np.int32, ["n", 2, 2])},
        ["power", ODD_NAME],
        flags=["--derive", "vjp,batch_jacobian"],
    )
    make_package(
        root / "echo",
        [node("Identity", [name], [f"{name}_out"]) for name in TYPES],
        {name: (name, [f"n_{name}"]) for name in TYPES},
        [f"{name}_out" for name in TYPES],
    )
    make_package(
        root / "found",
        [node("NonZero", ["x"], ["places"]), node("ReduceSum", ["x"], ["sum"], keepdims=0)],
        {"x": ["n"]},
        ["places", "sum"],
    )
    make_package(
        root / "counter",
        [node("Add", ["x", "total"], ["next"]), node("Identity", ["next"], ["y"])],
        {"x": [], "total": []},
        ["y", "next"],
        flags=["--state", "total=next"],
    )
    make_scaler(root / "two words:é", 2, ["--weights", "separate"])
    (size,) = export.symbolic_shape("n")
    spectrum = save_export(root / "f", lambda z: z * z, ShapeDtypeStruct((size,), jnp.complex64))
    ferrule("compile", spectrum, "-o", root / "square")
    ferrule("compile", SAVED / "polymorphic", "-o", root / "saved")
    with Server(*(path for path in root.iterdir() if path.is_dir())) as running:
        yield running


def error_of(server, model, status=400, **body):
    reply = server.post(f"/v1/models/{model}:predict", json=body, status=status)
    assert list(reply) == ["error"]
    return reply["error"]


@pytest.mark.parametrize("model", ["half_plus_three", "half_plus_three/versions/123"])
def test_one_input_in_every_form(server, model):
    x, y = [1.0, 2.0, 5.0], [3.5, 4.0, 5.5]
    assert server.predict(model, instances=x) == {"predictions": y}
    assert server.predict(model, instances=[{"x": each} for each in x]) == {"predictions": y}
    assert server.predict(model, inputs=x) == {"outputs": y}
    for name in ("", "serving_default", "main"):
        assert server.predict(model, signature_name=name, inputs={"x": x}) == {"outputs": y}


def test_named_inputs_and_outputs(server):
    signal, sensor = [[1, 2, 3], [4, 5, 6]], [[[1, 2], [3, 4]], [[4, 5], [6, 8]]]
    power, negated = np.square(signal).tolist(), np.negative(sensor).tolist()
    rows = [{"sensor": sensor[i], "signal": signal[i]} for i in range(2)]
    assert server.predict("sensors", instances=rows) == {
        "predictions": [{"power": power[i], ODD_NAME: negated[i]} for i in range(2)]
    }
    assert server.predict("sensors", inputs={"signal": signal, "sensor": sensor}) == {
        "outputs": {"power": power, ODD_NAME: negated}
    }


def test_an_empty_batch(server):
    assert server.predict("sensors", instances=[]) == {"predictions": []}
    outputs = server.predict("sensors", inputs={"signal": [], "sensor": []})["outputs"]
    assert outputs == {"power": [], ODD_NAME: []}


def test_derivatives_are_signatures(server):
    row = {"signal": [1, 2, 3], "sensor": [[0, 0], [0, 0]]}
    (got,) = server.predict("sensors", signature_name="batch_jacobian", instances=[row])["predictions"]
    assert got["dpower_dsignal"] == np.diag([2, 4, 6]).tolist()
    row["power_cotangent"] = [1, 10, 100]
    (got,) = server.predict("sensors", signature_name="vjp", instances=[row])["predictions"]
    assert got["signal_cotangent"] == [2, 40, 600]
    assert "batch_jacobian" in error_of(server, "sensors", signature_name="jvp", instances=[row])


def test_every_type_comes_back_bit_for_bit(server):
    chance = np.random.default_rng(0)
    arrays = {"bool": np.array([True, False])}
    for name in TYPES[1:]:
        limits = np.finfo(name) if name.startswith("float") else np.iinfo(name)
        edges = [limits.min, limits.max, 0]
        if name.startswith("float"):
            edges += [-0.0, np.inf, -np.inf, limits.smallest_subnormal, 1e4]
        random = np.frombuffer(chance.bytes(4000), name)
        arrays[name] = np.concatenate([np.array(edges, name), random[random == random]])
    text = json.dumps({"inputs": {name: array.tolist() for name, array in arrays.items()}})
    outputs = server.post("/v1/models/echo:predict", data=text)["outputs"]
    for name, array in arrays.items():
        assert np.array(outputs[f"{name}_out"], name).tobytes() == array.tobytes(), name
        assert {type(each) for each in outputs[f"{name}_out"]} == {type(array.tolist()[0])}


def echo(server, name, text, **options):
    columns = ",".join(f'"{each}":{text if each == name else "[]"}' for each in TYPES)
    reply = server.send("POST", "/v1/models/echo:predict", data=f'{{"inputs":{{{columns}}}}}', **options)
    return reply.text


def test_special_and_awkward_numbers(server):
    assert '"float32_out":[NaN,Infinity,-Infinity]' in echo(server, "float32", "[NaN, Infinity, -Infinity]")
    assert '"float32_out":[Infinity,-0.0,100.0]' in echo(server, "float32", "[1e39, -1e-60, 1E+2]")
    whole = "[3.0, 1e3, 1e+16, -1200E-2, 0.09e2, -0.0, 0e-9, 9.007199254740993e15]"
    assert '"int64_out":[3,1000,10000000000000000,-12,9,0,0,9007199254740993]' in echo(server, "int64", whole)
    assert '"float64_out":[0.0]' in echo(server, "float64", "[1e-400]")
    # Just above the middle of two floats. By way of a double, it would round down.
    assert '"float32_out":[16777218.0]' in echo(server, "float32", "[16777217.000000001]")
    assert '"int32_out":[30,-2,0]' in echo(server, "int32", "[30.0, -2.000, -0]")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("int8", "128"),
        ("uint8", "-1"),
        ("int32", "1.5"),
        ("int32", "15e-1"),
        ("int32", "1e10"),
        ("int64", "1.00000000000000000001e3"),
        ("int64", "1e300"),
        ("int64", "NaN"),
        ("int32", "NaN"),
        ("int64", "9223372036854775808"),
        ("uint64", "18446744073709551616"),
        ("bool", "2"),
        ("float32", '"1"'),
        ("float32", "null"),
        ("float32", "true"),
        ("float32", '{"b64": "AA=="}'),
    ],
)
def test_a_value_that_the_type_cannot_hold(server, name, text):
    assert f"input '{name}' at [0]" in echo(server, name, f"[{text}]", status=400)


def test_complex_numbers_have_a_last_axis_of_two(server):
    assert server.predict("square", instances=[[1, 2], [0, 1]]) == {"predictions": [[-3, 4], [-1, 0]]}
    assert "complex" in error_of(server, "square", inputs=[1, 2, 3])


def test_sizes_from_data_and_scalars_need_columns(server):
    assert server.predict("found", inputs=[0, 5, 0, 7]) == {"outputs": {"places": [[1, 3]], "sum": 12}}
    assert '"inputs"' in error_of(server, "found", instances=[0, 5])
    assert '"inputs"' in error_of(server, "counter", instances=[1])


def test_requests_share_no_state(server):
    assert [server.predict("counter", inputs=5) for _ in range(8)] == [{"outputs": 5}] * 8


def test_a_saved_models_clients_keep_their_names(server):
    want = np.load(SAVED / "polymorphic.npz")
    columns = {"left": want["left"].tolist(), "right": want["right"].tolist(), "unused": 0}
    got = server.predict("saved", inputs=columns)["outputs"]
    assert set(got) == {"count", "sum"}
    np.testing.assert_allclose(got["sum"], want["sum"], 1e-5)
    got = server.predict("saved", signature_name="score", instances=columns["left"])
    np.testing.assert_allclose(got["predictions"], want["scores"], 1e-5)


def test_a_name_with_escapes_and_separate_weights(server):
    assert server.predict("two%20words%3A%C3%A9", instances=[[1, 2]]) == {"predictions": [[2, 4]]}


@pytest.mark.parametrize(("encoding", "pack"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_compressed_requests(server, encoding, pack):
    path, body = "/v1/models/half_plus_three:predict", pack(b'{"instances": [2]}')
    assert server.post(path, data=body, headers={"Content-Encoding": encoding}) == {"predictions": [4]}
    server.post(path, data=body[:-3], headers={"Content-Encoding": encoding}, status=400)
    server.post(path, data=body, headers={"Content-Encoding": "br"}, status=415)


def test_status(server):
    entry = {"version": "123", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    assert server.get("/v1/models/half_plus_three") == {"model_version_status": [entry]}
    assert server.get("/v1/models/half_plus_three/versions/123") == {"model_version_status": [entry]}
    assert "version 7" in server.get("/v1/models/half_plus_three/versions/7", status=404)["error"]


def test_metadata(server):
    got = server.get("/v1/models/sensors/versions/1/metadata")
    assert got == server.get("/v1/models/sensors/metadata")
    assert got["model_spec"] == {"name": "sensors", "signature_name": "", "version": "1"}
    signatures = got["metadata"]["signature_def"]["signature_def"]
    assert set(signatures) == {"serving_default", "vjp", "batch_jacobian"}
    default = signatures["serving_default"]
    assert default["method_name"] == "tensorflow/serving/predict"
    assert default["inputs"]["signal"] == {
        "dtype": "DT_FLOAT",
        "tensor_shape": {
            "dim": [{"size": "-1", "name": ""}, {"size": "3", "name": ""}],
            "unknown_rank": False,
        },
        "name": "signal:0",
    }
    assert default["outputs"][ODD_NAME]["dtype"] == "DT_INT32"


def test_unknown_models_and_routes(server):
    assert error_of(server, "half", 404, instances=[1]) == "Servable not found for request: Latest(half)"
    assert "Specific(sensors, 2)" in error_of(server, "sensors/versions/2", 404, instances=[1])
    for path in ("/", "/v1/models", "/v1/models/sensors/versions/x", "/v1%2Fmodels%2F*", "/v1/models/%ff%"):
        assert server.get(path, status=404)["error"]
    assert server.send("GET", "/v1/models/sensors:predict", 405).headers["Allow"] == "POST"
    assert ":predict" in server.post("/v1/models/sensors:regress", json={"examples": []}, status=400)["error"]


SENSOR = [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({}, "Missing 'inputs' or 'instances' key"),
        ({"instances": [], "inputs": {}}, "both"),
        ({"instances": 3}, "must be a list"),
        ({"signature_name": 3, "instances": []}, "must be a string"),
        ({"instances": [[1, 2, 3]]}, "signal, sensor"),
        ({"instances": [{"signal": [1, 2, 3]}]}, "instance 0: the input 'sensor' is missing"),
        ({"inputs": {"signal": [], "sensor": [], "other": []}}, "no input 'other'"),
        ({"inputs": {"signal": [[1, 2, 3], [1, 2]], "sensor": []}}, "'signal' at [1]: the array is ragged"),
        ({"inputs": {"signal": [[1, [2], 3]], "sensor": []}}, "'signal' at [0,1]: the array is ragged"),
        ({"inputs": {"signal": [[1, 2, 3], 4], "sensor": []}}, "ragged"),
        (
            {"instances": [{"signal": [1, 2, 3], "sensor": SENSOR}, {"signal": [1], "sensor": SENSOR}]},
            "instance 1: input 'signal': the array is ragged",
        ),
        ({"inputs": {"signal": [[1, 2]], "sensor": [SENSOR]}}, "must be f32[n,3], but is f32[1,2]"),
        ({"inputs": {"signal": [1, 2, 3], "sensor": [SENSOR]}}, "must be f32[n,3], but is f32[3]"),
        ({"inputs": {"signal": [[1, 2, 3]], "sensor": [SENSOR] * 2}}, "i32[2,2,2]"),
    ],
)
def test_a_wrong_request_is_told_why(server, body, message):
    assert message in error_of(server, "sensors", **body)
    assert server.predict("half_plus_three", instances=[2]) == {"predictions": [4]}


@pytest.mark.parametrize(
    "text",
    [
        b"",
        b"[1]",
        b'{"instances": [1,]}',
        b'{"instances": [1]} x',
        b'{"instances": [1]}\0',
        b'{"instances": [NInf]}',
        b'{"instances": [1], "instances": [2]}',
        b'{"inputs": {"x": [1], "x": [2]}}',
        b'{"inputs": {"\xff": [1]}}',
        b'{"instances": ' + b"[" * 100_000,
        b'{"instances": [[' + b"0," * 100_000 + b"0]" + b",[]" * 100_000 + b"]}",
    ],
    ids=lambda text: repr(text[:24]),
)
def test_malformed_json(server, text):
    assert server.post("/v1/models/half_plus_three:predict", data=text, status=400)["error"]
    assert server.predict("half_plus_three", instances=[2]) == {"predictions": [4]}


@needs_shared
def test_qlknn_with_the_flags_of_tensorflow_serving(tmp_path):
    case = SHARED / "cases/qlknn"
    ferrule("compile", case / "model.onnx", "-o", tmp_path / "1", "--name", "qlknn")
    flags = ["--model_name=qlknn", f"--model_base_path={tmp_path}"]
    with Server(*flags, port=["--port=0", "--rest_api_port=0"]) as server:
        assert server.host == "127.0.0.1"
        got = server.predict("qlknn", inputs=np.load(case / "inputs.npz")["arr_0"].tolist())["outputs"]
    for mine, theirs in zip(got.values(), np.load(case / "expected.npz").values(), strict=True):
        np.testing.assert_allclose(mine, theirs, 1e-4, 5e-4)
