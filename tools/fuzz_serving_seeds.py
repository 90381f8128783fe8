"""The first inputs of the server's fuzzers. tests/fuzz/requests.hpp gives their forms."""

import gzip
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

Seeds = Iterator[bytes]


def http_requests() -> Seeds:
    """For the models of tests/fuzz/served."""
    row: dict[str, Any] = {
        "input.0": True,
        "input.1": [-1, 2],
        "input.2": 2**63,
        "input.3": float("nan"),
        "input.4": [1e-3, float("-inf")],
    }
    columns = {name: [value] for name, value in row.items()}
    types = {"input.0": "BOOL", "input.1": "INT8", "input.2": "UINT64", "input.3": "FP16", "input.4": "FP64"}
    tensors = [
        {"name": name, "datatype": types[name], "shape": np.shape(data), "data": data}
        for name, data in columns.items()
    ]
    binary = {"name": "input", "datatype": "FP32", "shape": [1, 2], "parameters": {"binary_data_size": 8}}
    wanted = {"name": "result", "parameters": {"binary_data": True}}
    posts: list[tuple[str, dict[str, Any], bytes]] = [
        ("/v1/models/one:predict", {"signature_name": "serving_default", "instances": [[1, 2.5]]}, b""),
        ("/v1/models/one/versions/1:predict", {"inputs": [[1, 2], [3e9, 4]]}, b""),
        ("/v1/models/many:predict", {"instances": [row]}, b""),
        ("/v1/models/many:predict", {"inputs": columns}, b""),
        ("/v2/models/many/infer", {"id": "\xe9", "inputs": tensors}, b""),
        ("/v2/models/many/infer", {"inputs": tensors, "parameters": {"binary_data_output": True}}, b""),
        ("/v2/models/one/infer", {"inputs": [binary], "outputs": [wanted]}, bytes(9)),
    ]
    yield from (f"{url}\n{json.dumps(body)}".encode() + rest for url, body, rest in posts)

    def head(start: str, *fields: str) -> bytes:
        return "\r\n".join([f"{start} HTTP/1.1", "Authorization: Bearer token", *fields, "", ""]).encode()

    urls = ("v1/models/many/metadata", "v1/models/on%65/versions/1", "v2/models/one?signature_name=main")
    yield from (head(f"GET /{url}") * 2 for url in (*urls, "v2", "v2/health/ready", "metrics"))
    start, body = "POST /v1/models/one:predict", b'{"inputs":[[1,2]]}'
    yield head(start, "Transfer-Encoding: chunked") + b"%x;a=b\r\n%s\r\n0\r\nA: b\r\n\r\n" % (len(body), body)
    packed = gzip.compress(body, mtime=0)
    fields = ("Content-Encoding: gzip", "Expect: 100-continue", f"Content-Length: {len(packed)}")
    yield head(start, *fields) + packed


def message(*fields: tuple[int, int | str | bytes]) -> bytes:
    """In protobuf's wire format."""

    def varint(value: int) -> bytes:
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)

    def field(number: int, value: int | str | bytes) -> bytes:
        if isinstance(value, int):
            return varint(number << 3) + varint(value % 2**64)
        data = value.encode() if isinstance(value, str) else value
        return varint(number << 3 | 2) + varint(len(data)) + data

    return b"".join(field(*each) for each in fields)


def grpc_calls() -> Seeds:
    """For the models of tests/fuzz/served."""

    def tensor(
        name: str, dtype: int, shape: list[int], *values: tuple[int, int | bytes]
    ) -> tuple[int, bytes]:
        dims = message(*((2, message((1, extent))) for extent in shape))
        return 2, message((1, name), (2, message((1, dtype), (2, dims), *values)))

    def typed(name: str, kind: str, shape: bytes, *values: tuple[int, int | bytes]) -> tuple[int, bytes]:
        return 5, message((1, name), (2, kind), (3, shape), (5, message(*values)))

    one = (1, message((1, "one"), (2, message((1, 1))), (3, "serving_default")))
    many = (1, message((1, "many"), (4, "stable")))
    tensors = [
        tensor("input.0", 10, [2], (11, b"\1\0")),
        tensor("input.1", 6, [2, 2], (7, -1), (7, 2)),
        tensor("input.2", 23, [1], (17, 2**63)),
        tensor("input.3", 19, [1], (13, 0x3C00)),
        tensor("input.4", 2, [1, 2], (6, bytes(16))),
    ]
    inputs = [
        typed("input.0", "BOOL", b"\1", (1, 1)),
        typed("input.1", "INT8", b"\1\2", (2, b"\1\2")),
        typed("input.2", "UINT64", b"\1", (5, 2**63)),
        typed("input.3", "FP16", b"\0"),
        typed("input.4", "FP64", b"\1\2", (7, bytes(16))),
    ]
    parameter = (4, message((1, "signature_name"), (2, message((3, "main")))))
    wanted = (6, message((1, "result"), (2, message((1, "classification"), (2, message((2, 0)))))))
    raw = [typed("input", "FP32", b"\1\2"), (7, bytes(8))]
    policies = [(100, message((1, 2))), (101, b""), (102, message((1, b"\1\2")))]
    label = (8, message((1, "a"), (2, 1)))
    models = [message((1, str(policy[0])), (2, "/m"), (7, message(policy)), label) for policy in policies]
    config = message((1, message(*((1, model) for model in models))))
    predicting, managing = "tensorflow.serving.PredictionService", "tensorflow.serving.ModelService"
    inferring = "inference.GRPCInferenceService"
    for method, request in (
        (f"{predicting}/Predict", message(one, tensor("input", 1, [1, 2], (4, bytes(8))), (3, "result"))),
        (f"{predicting}/Predict", message(one, tensor("input", 1, [3, 2], (5, bytes(8))))),
        (f"{predicting}/Predict", message(many, *tensors)),
        (f"{predicting}/GetModelMetadata", message(many, (2, "signature_def"))),
        (f"{managing}/GetModelStatus", message(one)),
        (f"{managing}/HandleReloadConfigRequest", message((1, config))),
        (f"{inferring}/ModelInfer", message((1, "one"), (2, "1"), (3, "id"), parameter, wanted, *raw)),
        (f"{inferring}/ModelInfer", message((1, "many"), *inputs)),
        *((f"{inferring}/Model{part}", message((1, "many"))) for part in ("Ready", "Metadata", "Config")),
        *((f"grpc.health.v1.Health/{part}", message((1, predicting))) for part in ("Check", "Watch")),
    ):
        yield message((1, f"/{method}"), (2, request))


def serving_configs() -> Seeds:
    start = rb"""# A comment.
    model_config_list { config { name: 'a' "\x62\143\u00e9\n"; base_path: '/m', logging_config {}
    version_labels [{ key: 'b' value: 1 }] model_version_policy {"""
    for policy in (
        b"latest { num_versions: 2 }",
        b"all: <>",
        b"specific { versions: [1, 0x2] versions: 03 }",
    ):
        yield start + policy + b"} } }"
    yield b'server_key: "a\\n" server_cert: "b" custom_ca: "c" client_verify: true'
    yield b'prometheus_config { enable: true, path: "/a" }'
