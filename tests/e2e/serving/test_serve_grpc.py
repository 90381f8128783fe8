"""The messages of gRPC's services."""

import grpc
import jax.numpy as jnp
import numpy as np
import pytest
import tritonclient.grpc as triton
from grpc_support import (
    FORMS,
    INFER,
    MESSAGES,
    PREDICT,
    UNPACKED,
    Client,
    Code,
    array_of,
    predict_request,
    refused,
    spec_of,
    tensor,
)
from jax import ShapeDtypeStruct
from resident_support import save_export
from serve_support import Server, make_package, make_scaler
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from support import ferrule, node

ONES = np.ones((1, 2), np.float32)
CONTENTS = {"bool": "bool", "int64": "int64", "uint64": "uint64", "float32": "fp32", "float64": "fp64"}


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    return make_package(
        tmp_path_factory.mktemp("models") / "echo",
        [node("Identity", [name], [f"{name}_out"]) for name in FORMS],
        {name: (name, [f"n_{name}", f"m_{name}"]) for name in FORMS},
        [f"{name}_out" for name in FORMS],
    )


@pytest.fixture(scope="module")
def server(tmp_path_factory, echo):
    root = tmp_path_factory.mktemp("models")
    make_scaler(root / "net/7", 2, ["--derive", "jacobian"])
    ferrule(
        "compile",
        save_export(root / "f", lambda x: -x, ShapeDtypeStruct((), jnp.bfloat16)),
        "-o",
        root / "neg",
    )
    with Server(echo, root / "net", root / "neg", "--grpc-port", "0", "--max-body", "1M") as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    with Client(server.grpc_address) as connected:
        yield connected


@pytest.fixture(scope="module")
def tritons(server):
    with triton.InferenceServerClient(
        server.grpc_address, channel_args=[("grpc.enable_http_proxy", 0)]
    ) as own:
        yield own


def random_arrays(seed):
    """Any bits but NaN's, in shapes from empty to those that the server does not copy."""
    generator = np.random.default_rng(seed)
    arrays = {}
    for name in FORMS:
        shape = generator.choice([0, 1, 3, 70], 2, p=[0.1, 0.2, 0.3, 0.4])
        bits = generator.integers(
            0, 2 if name == "bool" else 256, shape.prod() * np.dtype(name).itemsize, np.uint8
        )
        array = bits.view(name).reshape(shape)
        arrays[name] = np.where(array != array, np.zeros((), name), array)
    return arrays


def assert_echoed(got, arrays):
    for name, want in arrays.items():
        mine = got(f"{name}_out")
        assert (mine.dtype, mine.shape, mine.tobytes()) == (want.dtype, want.shape, want.tobytes()), name


@pytest.mark.parametrize("seed", range(6))
def test_predict_keeps_the_bits_of_each_type(client, seed):
    arrays = random_arrays(seed)
    for raw, classes in ((True, MESSAGES), (False, MESSAGES), (False, UNPACKED)):
        inputs = {name: tensor(array, raw) for name, array in arrays.items()}
        outputs = client.prediction(predict_request(spec_of("echo"), inputs, classes)).outputs
        assert not any(entry.value.content for entry in outputs)
        assert_echoed({entry.key: array_of(entry.value) for entry in outputs}.get, arrays)


def test_predict_can_answer_with_raw_bytes(echo):
    arrays = random_arrays(0)
    flags = ["--grpc-port=0", "--enable_serialization_as_tensor_content=true"]
    with Server(echo, *flags) as server, Client(server.grpc_address) as client:
        outputs = client.prediction(predict_request(spec_of("echo"), arrays)).outputs
    assert [entry.value.content for entry in outputs] == [array.tobytes() for array in arrays.values()]


@pytest.mark.parametrize("seed", range(6))
def test_infer_keeps_the_bits_of_each_type(client, tritons, seed):
    arrays = random_arrays(seed)
    inputs = [
        triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
        for name, array in reversed(arrays.items())
    ]
    assert_echoed(tritons.infer("echo", inputs).as_numpy, arrays)

    arrays["float16"] = np.zeros((0, 2), np.float16)  # It has no typed field.
    request = service_pb2.ModelInferRequest(model_name="echo")
    for name, array in arrays.items():
        field = CONTENTS.get(name, "uint" if name[0] == "u" else "int")
        contents = {f"{field}_contents": array.ravel().tolist()}
        request.inputs.add(
            name=name, shape=array.shape, datatype=np_to_triton_dtype(array.dtype), contents=contents
        )
    reply = service_pb2.ModelInferResponse.FromString(client.send(INFER, request.SerializeToString()))
    assert_echoed(triton.InferResult(reply).as_numpy, arrays)


def test_too_few_values_are_filled_up_as_in_tensorflow(client):
    for values, want in (([], [0, 0, 0, 0]), ([3], [6, 6, 6, 6]), ([1, 2, 3], [2, 4, 6, 6])):
        x = tensor(np.zeros((2, 2), np.float32)) | {"float_val": values}
        assert client.predict("net", {"x": x})["y"].ravel().tolist() == want


def test_bfloat16_and_scalars(client):
    request = predict_request(spec_of("neg"), {"x": {"dtype": 14, "half_val": [0x3FC0]}})
    (output,) = client.prediction(request).outputs
    assert (output.value.dtype, output.value.half_val, len(output.value.shape.dim)) == (14, [0xBFC0], 0)


def test_signatures_filters_and_merged_messages(client):
    reply = client.prediction(predict_request(spec_of("net", 7), {"x": ONES}))
    assert reply.spec == MESSAGES["Spec"](**spec_of("net", 7, signature_name="serving_default"))
    reply = client.prediction(predict_request(spec_of("net", signature_name="jacobian"), {"x": ONES}))
    assert array_of(reply.outputs[-1].value).reshape(2, 2).tolist() == [[2, 0], [0, 2]]
    request = predict_request(spec_of("echo"), random_arrays(0), output_filter=["int8_out", "bool_out"])
    assert [entry.key for entry in client.prediction(request).outputs] == ["bool_out", "int8_out"]
    # Protobuf reads messages that follow each other as one.
    first = predict_request(spec_of("net"), {"x": ONES})
    assert client.prediction(first + predict_request({}, {"x": 5 * ONES})).outputs[0].value.float_val == [
        10,
        10,
    ]
    with refused(Code.NOT_FOUND, "Specific(net, 8)"):
        client.prediction(first + predict_request({"version": {"value": 8}}, {}))


@pytest.mark.parametrize(
    ("inputs", "code", "words"),
    [
        ({}, Code.INVALID_ARGUMENT, "'x' is missing"),
        ({"x": ONES, "z": ONES}, Code.INVALID_ARGUMENT, "no input 'z'"),
        ({"x": ONES.astype(np.float64)}, Code.INVALID_ARGUMENT, "must be DT_FLOAT, but is DT_DOUBLE"),
        ({"x": np.ones((1, 3), np.float32)}, Code.INVALID_ARGUMENT, "[1,3]"),
        ({"x": ONES[None]}, Code.INVALID_ARGUMENT, "like [-1,2]"),
        ({"x": tensor(ONES) | {"float_val": [1, 2, 3]}}, Code.INVALID_ARGUMENT, "takes 2 values"),
        ({"x": tensor(ONES) | {"content": bytes(7)}}, Code.INVALID_ARGUMENT, "takes 8 bytes"),
        ({"x": tensor(ONES.astype(np.float64)) | {"dtype": 1}}, Code.INVALID_ARGUMENT, "in float_val"),
        ({"x": {"dtype": 1, "shape": {"unknown_rank": True}}}, Code.INVALID_ARGUMENT, "unknown rank"),
        ({"x": {"dtype": 1, "shape": {"dim": [{"value": -1}]}}}, Code.INVALID_ARGUMENT, "negative"),
        ({"x": {"dtype": 1, "shape": {"dim": [{"value": 10**6}]}}}, Code.RESOURCE_EXHAUSTED, "--max-body"),
        ({"x": np.ones((200_000, 2), np.float32)}, Code.RESOURCE_EXHAUSTED, "--max-body"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_tensors(client, inputs, code, words):
    with refused(code, words):
        client.predict("net", inputs)
    assert client.gain() == 2


@pytest.mark.parametrize(
    ("name", "value"), [("int8", 128), ("int16", -40000), ("uint8", -1), ("uint16", 65536)]
)
def test_an_integer_must_fit_its_type(client, name, value):
    wide = tensor(np.zeros((1, 1), name)) | {"int_val": [value]}
    with refused(Code.INVALID_ARGUMENT, f"input '{name}': {value} does not fit"):
        client.predict("echo", random_arrays(0) | {name: wide})


def test_what_is_no_request(client):
    good = predict_request(spec_of("net"), {"x": ONES})
    for method in (PREDICT, INFER, "/tensorflow.serving.ModelService/HandleReloadConfigRequest"):
        for damaged in (good[:-1], b"\xff" * 20, b"\x08\x01", b"{}"):
            with refused(Code.INTERNAL, "protobuf"):
                client.send(method, damaged)
        with refused(Code.INVALID_ARGUMENT):
            client.send(method, b"")
    with refused(Code.INTERNAL, "no whole request"):
        client.channel.stream_unary(PREDICT)(iter([]), timeout=60)
    with refused(Code.UNIMPLEMENTED, "ModelStatistics"):
        client.send("/inference.GRPCInferenceService/ModelStatistics", b"")
    with refused(Code.INVALID_ARGUMENT, "use Predict"):
        client.send("/tensorflow.serving.PredictionService/Classify", good)
    with refused(Code.NOT_FOUND, "Latest(é"):
        client.gain("é" * 5000)
    with refused(Code.INVALID_ARGUMENT, "Unrecognized servable version label: stable"):
        client.gain("net", "stable")
    assert client.gain() == 2


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_compressed_requests(client, compression):
    x = np.ones((1000, 2), np.float32)
    assert (client.predict("net", {"x": x}, compression=compression)["y"] == 2).all()
    with refused(Code.RESOURCE_EXHAUSTED, "--max-body"):
        client.send(PREDICT, bytes(20 << 20), compression=compression)


def test_tensorflows_metadata_and_status(client):
    def ask(*fields):
        method = "/tensorflow.serving.PredictionService/GetModelMetadata"
        return client.ask(method, "Question", "Metadata", spec=spec_of("net"), metadata_field=fields)

    reply = ask("signature_def")
    (entry,) = reply.metadata
    assert (reply.spec.version.value, entry.key) == (7, "signature_def")
    assert entry.value.type_url == "type.googleapis.com/tensorflow.serving.SignatureDefMap"
    main, jacobian = entry.value.value.entries
    assert (main.key, jacobian.key, main.value.outputs[0].key) == ("serving_default", "jacobian", "y")
    assert main.value.inputs[0].value == MESSAGES["Info"](
        name="x:0", dtype=1, shape={"dim": [{"value": -1}, {"value": 2}]}
    )
    for fields in ([], ["other"]):
        with refused(Code.INVALID_ARGUMENT, "signature_def"):
            ask(*fields)
    assert [(each.version, each.state, each.status.error_code) for each in client.states("net")] == [
        (7, 30, 0)
    ]
    with refused(Code.NOT_FOUND, "version 8"):
        client.states("net", 8)


def test_tritons_client(tritons):
    assert tritons.is_server_live()
    assert tritons.is_server_ready()
    assert tritons.get_server_metadata().name == "ferrule"
    asked = [("net", ""), ("net", "7"), ("net", "8"), ("net", "stable"), ("other", "")]
    assert [tritons.is_model_ready(*each) for each in asked] == [True, True, False, False, False]
    metadata = tritons.get_model_metadata("net", as_json=True)
    assert metadata["versions"] == ["7"]
    assert metadata["outputs"] == [{"name": "y", "datatype": "FP32", "shape": ["-1", "2"]}]
    config = tritons.get_model_config("echo", as_json=True)["config"]
    for ports in (config["input"], config["output"]):
        assert [port["data_type"] for port in ports] == [
            f"TYPE_{np_to_triton_dtype(np.dtype(x))}" for x in FORMS
        ]
        assert ports[0]["dims"] == ["-1", "-1"]

    x = triton.InferInput("x", [1, 2], "FP32").set_data_from_numpy(ONES)
    reply = tritons.infer("net", [x], "7", [triton.InferRequestedOutput("y")], request_id="é")
    assert (reply.get_response().id, reply.get_response().model_version) == ("é", "7")
    assert reply.as_numpy("y").tolist() == [[2, 2]]
    reply = tritons.infer("net", [x], parameters={"signature_name": "jacobian"}).get_response()
    assert np.frombuffer(reply.raw_output_contents[-1], np.float32).tolist() == [2, 0, 0, 2]
    for options, words in (
        ({"sequence_id": 4}, "sequence_id"),
        ({"outputs": [triton.InferRequestedOutput("y", class_count=1)]}, "classification"),
        ({"model_version": "stable"}, "NOT_FOUND"),
    ):
        with pytest.raises(InferenceServerException, match=words):
            tritons.infer("net", [x], **options)


def test_bad_inputs_of_infer(client):
    x = {"name": "x", "datatype": "FP32", "shape": [1, 2]}
    typed = x | {"contents": {"fp32_contents": [1, 2]}}
    for inputs, raw, words in (
        ([x], [], "'fp32_contents' has 0"),
        ([x | {"contents": {"fp64_contents": [1, 2]}}], [], "'fp32_contents' has 0"),
        ([typed], [bytes(8)], "give one of them"),
        ([x], [bytes(8)] * 2, "an item for each"),
        ([x], [bytes(4)], "takes 8 bytes"),
        ([typed, typed], [], "given twice"),
        ([typed | {"datatype": "FP64"}], [], "must be FP32"),
    ):
        request = service_pb2.ModelInferRequest(model_name="net", inputs=inputs, raw_input_contents=raw)
        with refused(Code.INVALID_ARGUMENT, words):
            client.send(INFER, request.SerializeToString())
