"""TensorFlow Serving's, Triton's and gRPC's own clients, on SavedModels that are written here. The expected
values are TensorFlow's."""

import os

os.environ["KERAS_BACKEND"] = "jax"

import grpc
import jax
import jax.numpy as jnp
import keras
import numpy as np
import pytest
import tensorflow as tf
import tritonclient.grpc as triton
from google.protobuf import json_format, text_format
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_support import FORMS, Code, refused
from jax.experimental import jax2tf
from serve_support import Server, wait_until
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    get_model_status_pb2,
    model_management_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
)

DIRECT = [("grpc.enable_http_proxy", 0)]
X = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)
TYPES = [tf.as_dtype(name) for name in [*FORMS, "bfloat16"]]
CONFIG = """model_config_list {{
  config {{
    name: 'model'
    base_path: '{0}/model'
    model_platform: 'tensorflow'
    model_version_policy {{ specific {{ versions: 1 versions: 2 }} }}
    version_labels {{ key: 'stable' value: {1} }}
    version_labels {{ key: 'canary' value: 2 }}
  }}
  config {{ name: 'keras' base_path: '{0}/keras' }}
  config {{ name: 'flip' base_path: '{0}/flip' }}
}}"""


def save_layer(folder, seed):
    module = tf.Module()
    module.weights = tf.Variable(np.random.default_rng(seed).normal(size=(4, 3)).astype(np.float32))
    layer = jax2tf.convert(lambda w, x: {"y": jnp.tanh(x @ w)}, polymorphic_shapes=[None, "b, 4"])
    module.f = tf.function(lambda x: layer(module.weights, x), autograph=False)
    signature = module.f.get_concrete_function(tf.TensorSpec([None, 4], name="x"))
    tf.saved_model.save(module, folder, signatures=signature)


def save_flip(folder):
    module = tf.Module()
    flip = jax2tf.convert(lambda arrays: {name: x[::-1] for name, x in arrays.items()})
    module.f = tf.function(lambda **arrays: flip(arrays), autograph=False)
    specs = {kind.name: tf.TensorSpec([2, 3], kind, kind.name) for kind in TYPES}
    with jax.enable_x64():
        tf.saved_model.save(module, folder, signatures=module.f.get_concrete_function(**specs))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    for number in (1, 2):
        save_layer(root / f"model/{number}", number)
    save_flip(root / "flip/1")
    keras.utils.set_random_seed(0)
    layers = [
        keras.layers.Dense(8, "relu"),
        keras.layers.BatchNormalization(),
        keras.layers.Dense(3, "softmax"),
    ]
    keras.Sequential([keras.Input([4], name="x"), *layers]).export(root / "keras/1700000000", verbose=False)
    (root / "models.config").write_text(CONFIG.format(root, 1))
    return root


def launch(models, *flags):
    """As the container's entry point does, with its user's flags at the end."""
    own = ["--port=8500", "--rest_api_port=8501", "--model_name=model", f"--model_base_path={models}/model"]
    environment = os.environ | {"FERRULE_CACHE_DIR": str(models / "cache")}
    return Server(*own, *flags, port=["--port=0", "--rest_api_port=0"], env=environment)


@pytest.fixture(scope="module")
def server(models):
    with launch(models, f"--model_config_file={models}/models.config") as running:
        yield running


@pytest.fixture
def channel(server):
    with grpc.insecure_channel(server.grpc_address, DIRECT) as connected:
        yield connected


def expected(folder, **inputs):
    loaded = tf.saved_model.load(folder)
    outputs = loaded.signatures["serving_default"](**{name: tf.constant(x) for name, x in inputs.items()})
    return {name: y.numpy() for name, y in outputs.items()}


def predict(channel, spec, **inputs):
    tensors = {
        name: tf.make_tensor_proto(x) if isinstance(x, np.ndarray) else x for name, x in inputs.items()
    }
    request = predict_pb2.PredictRequest(model_spec=spec, inputs=tensors)
    reply = prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(request, 60)
    return {name: tf.make_ndarray(y) for name, y in reply.outputs.items()}


def infer(server, name, version):
    with triton.InferenceServerClient(server.grpc_address, channel_args=DIRECT) as client:
        x = triton.InferInput("x", X.shape, "FP32").set_data_from_numpy(X)
        result = client.infer(name, [x], version, client_timeout=60)
        return {output.name: result.as_numpy(output.name) for output in result.get_response().outputs}


def assert_close(got, want):
    assert got.keys() == want.keys()
    for name in want:
        np.testing.assert_allclose(got[name], want[name], 1e-5, 1e-6, strict=True)


def test_the_plain_launch_line(models):
    with launch(models) as server, grpc.insecure_channel(server.grpc_address, DIRECT) as channel:
        want = expected(models / "model/2", x=X)
        assert_close(predict(channel, {"name": "model"}, x=X), want)
        assert_close(infer(server, "model", ""), want)


@pytest.mark.parametrize(("version", "number"), [("", 2), ("1", 1), ("2", 2), ("stable", 1), ("canary", 2)])
def test_by_version_and_by_label(server, channel, models, version, number):
    choice = {"version": {"value": number}} if version.isdigit() else {"version_label": version}
    want = expected(models / f"model/{number}", x=X)
    assert_close(predict(channel, {"name": "model"} | (choice if version else {}), x=X), want)
    assert_close(infer(server, "model", version), want)


def test_keras(server, channel, models):
    want = expected(models / "keras/1700000000", x=X)
    assert_close(predict(channel, {"name": "keras", "signature_name": "serving_default"}, x=X), want)
    assert_close(infer(server, "keras", "1700000000"), want)


def test_each_type_raw_typed_and_filled_up(channel, models):
    arrays = {kind.name: np.array([[0, 1, -2], [100, -7, 3]]).astype(kind.as_numpy_dtype) for kind in TYPES}
    typed = {
        name: tf.make_tensor_proto(x.ravel()[:5].tolist(), x.dtype, x.shape) for name, x in arrays.items()
    }
    assert not any(tensor.tensor_content for tensor in typed.values())
    filled = {name: tf.make_ndarray(tensor) for name, tensor in typed.items()}
    for sent, meant in ((arrays, arrays), (typed, filled)):
        got = predict(channel, {"name": "flip"}, **sent)
        for name, x in meant.items():
            assert (got[name].dtype, got[name].tolist()) == (x.dtype, x[::-1].tolist())


def test_metadata_and_status_are_those_of_rest(server, channel, models):
    request = get_model_metadata_pb2.GetModelMetadataRequest(
        model_spec={"name": "keras"}, metadata_field=["signature_def"]
    )
    reply = prediction_service_pb2_grpc.PredictionServiceStub(channel).GetModelMetadata(request, 60)
    signatures = get_model_metadata_pb2.SignatureDefMap()
    assert reply.metadata["signature_def"].Unpack(signatures)
    rest = server.get("/v1/models/keras/metadata")["metadata"]["signature_def"]
    assert signatures == json_format.ParseDict(rest, get_model_metadata_pb2.SignatureDefMap())
    saved = tf.saved_model.load(models / "keras/1700000000").signatures
    assert set(saved) <= set(signatures.signature_def)
    assert set(signatures.signature_def["serving_default"].outputs) == set(
        saved["serving_default"].structured_outputs
    )

    request = get_model_status_pb2.GetModelStatusRequest(model_spec={"name": "model"})
    reply = model_service_pb2_grpc.ModelServiceStub(channel).GetModelStatus(request, 60)
    assert [each.State.Name(each.state) for each in reply.model_version_status] == ["AVAILABLE"] * 2
    assert reply == json_format.ParseDict(server.get("/v1/models/model"), type(reply)())


def test_health(channel):
    stub = health_pb2_grpc.HealthStub(channel)
    assert stub.Check(health_pb2.HealthCheckRequest(), 60).status == health_pb2.HealthCheckResponse.SERVING
    unknown = next(stub.Watch(health_pb2.HealthCheckRequest(service="other"), 60))
    assert unknown.status == health_pb2.HealthCheckResponse.SERVICE_UNKNOWN


def test_a_label_moves_by_a_reload_and_by_the_file(server, channel, models):
    def reload(root, stable):
        request = model_management_pb2.ReloadConfigRequest()
        text_format.Parse(CONFIG.format(root, stable), request.config)
        return model_service_pb2_grpc.ModelServiceStub(channel).HandleReloadConfigRequest(request, 60)

    stable = {"name": "model", "version_label": "stable"}
    assert reload(models, 2).status.error_code == 0
    assert_close(predict(channel, stable, x=X), expected(models / "model/2", x=X))
    with refused(Code.PERMISSION_DENIED):
        reload(models.parent, 1)
    (models / "models.config").write_text(CONFIG.format(models, 1) + "# Back again.")
    wait_until(lambda: "models.config is in effect" in server.log())
    assert_close(predict(channel, stable, x=X), expected(models / "model/1", x=X))
