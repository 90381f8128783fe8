"""Clients for gRPC that need no TensorFlow: the fields of its messages that the tests use, for protobuf's own
library. tests/serving_clients has the real ones."""

import contextlib

import grpc
import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# `name:type:number`. A star marks a list, and a map is a list of entries.
SCHEMA = {
    "Number": "value:int64:1",
    "Spec": "name:string:1 version:Number:2 signature_name:string:3 version_label:string:4",
    "Shape": "dim:*Number:2 unknown_rank:bool:3",
    "Tensor": "dtype:int32:1 shape:Shape:2 content:bytes:4 float_val:*float:5 double_val:*double:6 "
    "int_val:*int32:7 int64_val:*int64:10 bool_val:*bool:11 half_val:*int32:13 uint32_val:*uint32:16 "
    "uint64_val:*uint64:17",
    "Named": "key:string:1 value:Tensor:2",
    "Predict": "spec:Spec:1 inputs:*Named:2 output_filter:*string:3",
    "Prediction": "outputs:*Named:1 spec:Spec:2",
    "Question": "spec:Spec:1 metadata_field:*string:2",
    "Outcome": "error_code:int32:1 error_message:string:2",
    "State": "version:int64:1 state:int32:2 status:Outcome:3",
    "States": "states:*State:1",
    "Info": "name:string:1 dtype:int32:2 shape:Shape:3",
    "Port": "key:string:1 value:Info:2",
    "Signature": "inputs:*Port:1 outputs:*Port:2 method_name:string:3",
    "SignatureEntry": "key:string:1 value:Signature:2",
    "Signatures": "entries:*SignatureEntry:1",
    "Any": "type_url:string:1 value:Signatures:2",
    "AnyEntry": "key:string:1 value:Any:2",
    "Metadata": "spec:Spec:1 metadata:*AnyEntry:2",
    "Latest": "num_versions:uint32:1",
    "All": "",
    "Specific": "versions:*int64:1",
    "Policy": "latest:Latest:100 all:All:101 specific:Specific:102",
    "Label": "key:string:1 value:int64:2",
    "Model": "name:string:1 base_path:string:2 model_platform:string:4 model_version_policy:Policy:7 "
    "version_labels:*Label:8",
    "Models": "config:*Model:1",
    "Config": "model_config_list:Models:1",
    "Reload": "config:Config:1",
    "Reloaded": "status:Outcome:1",
    "Probe": "service:string:1",
    "Health": "status:int32:1",
}
# For each type, its number in DataType and the field that has its values.
FORMS = {
    "bool": (10, "bool_val"),
    "int8": (6, "int_val"),
    "int16": (5, "int_val"),
    "int32": (3, "int_val"),
    "int64": (9, "int64_val"),
    "uint8": (4, "int_val"),
    "uint16": (17, "int_val"),
    "uint32": (22, "uint32_val"),
    "uint64": (23, "uint64_val"),
    "float16": (19, "half_val"),
    "float32": (1, "float_val"),
    "float64": (2, "double_val"),
}
PREDICT = "/tensorflow.serving.PredictionService/Predict"
INFER = "/inference.GRPCInferenceService/ModelInfer"
Code = grpc.StatusCode


def _message_classes(syntax):
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="tests.proto", syntax=syntax)
    for owner, fields in SCHEMA.items():
        message = file.message_type.add(name=owner)
        for name, kind, number in (each.split(":") for each in fields.split()):
            label = field.LABEL_REPEATED if kind[0] == "*" else field.LABEL_OPTIONAL
            kind = kind.lstrip("*")
            form = {"type_name": f".{kind}"} if kind in SCHEMA else {"type": f"TYPE_{kind.upper()}"}
            message.field.add(name=name, number=int(number), label=label, **form)
    types = descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString()).message_types_by_name
    return {name: message_factory.GetMessageClass(types[name]) for name in SCHEMA}


MESSAGES = _message_classes("proto3")
UNPACKED = _message_classes("proto2")  # These write each item of a list as a field of its own.


def tensor(array, raw=False):
    array = np.asarray(array)
    dtype, field = FORMS[array.dtype.name]
    values = array.view(np.uint16) if array.dtype == np.float16 else array
    filling = {"content": array.tobytes()} if raw else {field: values.ravel().tolist()}
    return {"dtype": dtype, "shape": {"dim": [{"value": extent} for extent in array.shape]}, **filling}


def array_of(message):
    name, field = next((name, field) for name, (dtype, field) in FORMS.items() if dtype == message.dtype)
    values = np.array(getattr(message, field), np.uint16 if name == "float16" else name).view(name)
    flat = np.frombuffer(message.content, name) if message.content else values
    return flat.reshape([dim.value for dim in message.shape.dim])


def spec_of(name, version=None, **fields):
    """A version that is a text is a label."""
    if version is not None:
        fields |= {"version_label": version} if isinstance(version, str) else {"version": {"value": version}}
    return {"name": name, **fields}


def predict_request(spec, inputs, classes=MESSAGES, **fields):
    """An input is an array, or the fields of a tensor."""
    entries = [{"key": name, "value": x if isinstance(x, dict) else tensor(x)} for name, x in inputs.items()]
    return classes["Predict"](spec=spec, inputs=entries, **fields).SerializeToString()


class Client(contextlib.AbstractContextManager):
    def __init__(self, address, credentials=None):
        options = [
            ("grpc.enable_http_proxy", 0),
            ("grpc.max_receive_message_length", -1),
            ("grpc.use_local_subchannel_pool", 1),
        ]
        self.channel = (
            grpc.secure_channel(address, credentials, options)
            if credentials
            else grpc.insecure_channel(address, options)
        )

    def __exit__(self, *_):
        self.channel.close()

    def send(self, method, request, **options):
        return self.channel.unary_unary(method)(request, **{"timeout": 120, **options})

    def ask(self, method, question, answer, timeout=120, **fields):
        request = MESSAGES[question](**fields).SerializeToString()
        return MESSAGES[answer].FromString(self.send(method, request, timeout=timeout))

    def prediction(self, request, **options):
        return MESSAGES["Prediction"].FromString(self.send(PREDICT, request, **options))

    def predict(self, model, inputs, version=None, **options):
        reply = self.prediction(predict_request(spec_of(model, version), inputs), **options)
        return {entry.key: array_of(entry.value) for entry in reply.outputs}

    def gain(self, model="net", version=None, **options):
        """Of a package from `make_scaler`."""
        return self.predict(model, {"x": np.ones((1, 2), np.float32)}, version, **options)["y"][0, 0]

    def states(self, model, version=None):
        method = "/tensorflow.serving.ModelService/GetModelStatus"
        return self.ask(method, "Question", "States", spec=spec_of(model, version)).states

    def reload(self, *models, **options):
        method = "/tensorflow.serving.ModelService/HandleReloadConfigRequest"
        reply = self.ask(
            method, "Reload", "Reloaded", config={"model_config_list": {"config": models}}, **options
        )
        assert reply.status.error_code == 0

    def health(self, service=""):
        return self.ask("/grpc.health.v1.Health/Check", "Probe", "Health", service=service).status


@contextlib.contextmanager
def refused(code, *words):
    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert caught.value.code() == code, caught.value.details()
    assert all(word in caught.value.details() for word in words), caught.value.details()
