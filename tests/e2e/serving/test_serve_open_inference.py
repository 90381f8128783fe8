"""The Open Inference Protocol, through Triton's client and as plain JSON."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tritonclient.http as triton
from jax import ShapeDtypeStruct, export
from resident_support import save_export
from serve_support import Server, make_package
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from support import ferrule, node

TYPES = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
TYPES += ["float16", "float32", "float64"]
WEIGHTS = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)
X = np.random.default_rng(1).normal(size=(5, 3)).astype(np.float32)


def layer(x):
    return {"y": jnp.tanh(x @ WEIGHTS), "best": jnp.argmax(x, 1).astype(jnp.int32)}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    (size,) = export.symbolic_shape("n")
    model = save_export(root / "f", layer, ShapeDtypeStruct((size, 3), jnp.float32))
    ferrule("compile", model, "-o", root / "layer/7", "--name", "net", "--derive", "batch_jacobian")
    model = save_export(root / "f", lambda x: -x, ShapeDtypeStruct((), jnp.bfloat16))
    ferrule("compile", model, "-o", root / "brain")
    make_package(
        root / "echo",
        [node("Identity", [name], [f"{name}_out"]) for name in TYPES],
        {name: (name, ["n", 3]) for name in TYPES},
        [f"{name}_out" for name in TYPES],
    )
    with Server(root / "layer", root / "echo", root / "brain") as running:
        yield running


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(server.address) as made:
        yield made


def tensor(name, array, binary=True):
    made = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    made.set_data_from_numpy(array, binary_data=binary)
    return made


def test_health_and_metadata(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("layer")
    assert client.is_model_ready("layer", "7")
    assert not client.is_model_ready("layer", "8")
    assert not client.is_model_ready("other")
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data", "model_configuration"]
    config = client.get_model_config("layer")
    assert config["max_batch_size"] == 0
    assert config["input"] == [{"name": "x", "data_type": "TYPE_FP32", "dims": [-1, 3]}]
    assert client.get_model_metadata("layer", "7") == {
        "name": "layer",
        "versions": ["7"],
        "platform": "ferrule_package",
        "inputs": [{"name": "x", "datatype": "FP32", "shape": [-1, 3]}],
        "outputs": [
            {"name": "result.best", "datatype": "INT32", "shape": [-1]},
            {"name": "result.y", "datatype": "FP32", "shape": [-1, 4]},
        ],
    }


@pytest.mark.parametrize("binary_in", [True, False])
@pytest.mark.parametrize("binary_out", [True, False])
def test_infer(client, binary_in, binary_out):
    outputs = [
        triton.InferRequestedOutput("result.y", binary_data=binary_out),
        triton.InferRequestedOutput("result.best", binary_data=not binary_out),
    ]
    got = client.infer("layer", [tensor("x", X, binary_in)], "7", outputs, request_id='a"1')
    np.testing.assert_allclose(got.as_numpy("result.y"), layer(X)["y"], 1e-5, 1e-6, strict=True)
    np.testing.assert_array_equal(got.as_numpy("result.best"), layer(X)["best"], strict=True)
    head = got.get_response()
    assert (head["id"], head["model_name"], head["model_version"]) == ('a"1', "layer", "7")
    assert [each["name"] for each in head["outputs"]] == ["result.y", "result.best"]
    assert ("data" in head["outputs"][0]) != binary_out


@pytest.mark.parametrize("rows", [0, 1, 20_001])
@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_binary_tensors_of_every_type_at_any_alignment(client, rows, compression):
    chance = np.random.default_rng(rows)
    arrays = {
        name: np.frombuffer(chance.bytes(rows * 3 * np.dtype(name).itemsize), name).reshape(rows, 3)
        for name in reversed(TYPES[1:])
    }
    arrays = {"bool": chance.random((rows, 3)) < 0.5, **arrays}
    inputs = [tensor(name, array) for name, array in arrays.items()]
    got = client.infer(
        "echo", inputs, request_compression_algorithm=compression, response_compression_algorithm=compression
    )
    for name, array in arrays.items():
        back = got.as_numpy(f"{name}_out")
        assert (back.shape, back.tobytes()) == (array.shape, array.tobytes()), name


def test_a_derivative_is_a_signature(client):
    choice = {"signature_name": "batch_jacobian"}
    block = client.get_model_metadata("layer", query_params=choice)["outputs"][-1]
    assert block["shape"] == [-1, 4, 3]
    got = client.infer("layer", [tensor("x", X)], parameters=choice).as_numpy(block["name"])
    want = jax.vmap(jax.jacfwd(lambda row: layer(row[None])["y"][0]))(X)
    np.testing.assert_allclose(got, want, 1e-4, 1e-6)


def test_what_would_change_the_answer_is_refused(client):
    with pytest.raises(InferenceServerException, match="classification"):
        client.infer(
            "layer", [tensor("x", X)], outputs=[triton.InferRequestedOutput("result.y", class_count=2)]
        )
    with pytest.raises(InferenceServerException, match="sequence_id"):
        client.infer("layer", [tensor("x", X)], sequence_id=4, sequence_start=True)
    with pytest.raises(InferenceServerException, match="must be FP32, but is FP64"):
        client.infer("layer", [tensor("x", X.astype(np.float64))])


def test_data_is_flat_or_nested(server):
    def outputs(model, **input):
        return server.post(f"/v2/models/{model}/infer", json={"inputs": [{"name": "x", **input}]})["outputs"]

    flat = outputs("layer", datatype="FP32", shape=[5, 3], data=X.ravel().tolist())
    assert flat == outputs("layer", datatype="FP32", shape=[5, 3], data=X.tolist())
    np.testing.assert_allclose(np.reshape(flat[1]["data"], flat[1]["shape"]), layer(X)["y"], 1e-5, 1e-6)
    assert outputs("layer", datatype="FP32", shape=[0, 3], data=[])[1]["shape"] == [0, 4]
    for data in (1.5, [1.5]):
        assert outputs("brain", datatype="BF16", shape=[], data=data) == [
            {"name": "result", "datatype": "BF16", "shape": [], "data": [-1.5]}
        ]


@pytest.mark.parametrize(
    ("change", "binary", "message"),
    [
        ({"name": "z"}, b"", "no input 'z'"),
        ({"shape": [3]}, b"", "like [-1,3]"),
        ({"shape": [3, 1]}, b"", "must be f32[n,3]"),
        ({"shape": [-1, 3]}, b"", "whole number"),
        ({"shape": [2, 3]}, b"", "its data has the shape [3]"),
        ({"shape": [2**31, 3]}, b"", "its data has the shape [3]"),
        ({"shape": [2**62, 2**62]}, b"", "elements"),
        ({"shape": [2, 3], "data": [[1, 2, 3], [4]]}, b"", "ragged"),
        ({"data": None}, b"", "neither"),
        ({"parameters": {"binary_data_size": 12}}, bytes(12), "both"),
        ({"data": None, "parameters": {"binary_data_size": 8}}, bytes(8), "takes 12 bytes"),
        ({"data": None, "parameters": {"binary_data_size": 12}}, bytes(11), "ends before"),
        ({"data": None, "parameters": {"binary_data_size": 12}}, bytes(13), "1 more byte"),
    ],
)
def test_a_wrong_input_is_told_why(server, change, binary, message):
    good = {"name": "x", "datatype": "FP32", "shape": [1, 3], "data": [1, 2, 3]}
    text = json.dumps({"inputs": [good | change]}).encode()
    path, headers = "/v2/models/layer/infer", {"Inference-Header-Content-Length": str(len(text))}
    assert message in server.post(path, data=text + binary, headers=headers, status=400)["error"]
    assert server.post(path, json={"inputs": [good]})["outputs"][0]["data"] == [2]


@pytest.mark.parametrize("length", ["0", "-1", "3", "x", "99999999999999999999"])
def test_a_wrong_length_of_the_json(server, length):
    headers = {"Inference-Header-Content-Length": length}
    reply = server.post("/v2/models/layer/infer", data=b"{}", headers=headers, status=400)
    assert "Inference-Header-Content-Length" in reply["error"]
