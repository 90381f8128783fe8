"""The clients that load a server: wrk for REST, and h2load for gRPC."""

import contextlib
import http.client
import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
import numpy as np
from tritonclient.grpc import InferResult, service_pb2
from workloads import Workload

WORKLOAD = Workload("qlknn", "batch 1", "_1")
INFER = "/inference.GRPCInferenceService/ModelInfer"


def fetch(port: int, path: str, body: str | None = None) -> str:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET" if body is None else "POST", path, body)
        return connection.getresponse().read().decode()


@dataclass(frozen=True)
class Result:
    rate: float
    tail: str
    """The 99th percentile of the requests' times."""
    failed: int


@dataclass(frozen=True)
class Setup:
    case: Path
    scratch: Path
    seconds: int

    def check(self, outputs: list[Any]) -> None:
        np.savez(self.scratch / "out.npz", *outputs)
        if fault := WORKLOAD.fault(self.case, self.scratch / "out.npz"):
            sys.exit(fault)


class RestLoad:
    """It starts at once. The numbers are checked before and after."""

    def __init__(self, setup: Setup, port: int, label: str = "") -> None:
        self.setup, self.port = setup, port
        self.path = f"/v1/models/net{label and '/labels/' + label}:predict"
        self.body = json.dumps({"inputs": WORKLOAD.arrays(setup.case, "inputs")[0].tolist()})
        self.check()
        script = setup.scratch / "post.lua"
        script.write_text(f'wrk.method = "POST"\nwrk.body = [==[{self.body}]==]\n')
        options = ["-t1", "-c64", f"-d{setup.seconds}s", "--latency", "-s", str(script)]
        words = ["wrk", *options, f"http://127.0.0.1:{port}{self.path}"]
        self.client = subprocess.Popen(words, stdout=subprocess.PIPE, text=True)

    def check(self) -> None:
        self.setup.check(list(json.loads(fetch(self.port, self.path, self.body))["outputs"].values()))

    def result(self) -> Result:
        report = self.client.communicate()[0]
        self.check()
        rate, tail = (re.findall(pattern, report)[0] for pattern in (r"Requests/sec: *(\S+)", r"99% +(\S+)"))
        failures = re.findall(r"(?:connect|read|write|timeout|responses:) (\d+)", report)
        return Result(float(rate), tail, sum(map(int, failures)))


class GrpcLoad:
    """The same with ModelInfer. h2load reads no status of gRPC, but a call that fails has no message, and all
    messages are equally long as long as the versions' numbers are."""

    def __init__(self, setup: Setup, port: int, label: str = "") -> None:
        self.setup, self.port = setup, port
        name = self.input_name()
        (x,) = WORKLOAD.arrays(setup.case, "inputs")
        self.request = service_pb2.ModelInferRequest(
            model_name="net",
            model_version=label,
            inputs=[{"name": name, "datatype": "FP32", "shape": x.shape}],
            raw_input_contents=[x.tobytes()],
        ).SerializeToString()
        self.check()
        body, self.log = setup.scratch / "request", setup.scratch / "times"
        body.write_bytes(len(self.request).to_bytes(5, "big") + self.request)
        self.log.unlink(missing_ok=True)
        options = ["-t1", "-c4", "-m16", f"-D{setup.seconds}", f"-d{body}", f"--log-file={self.log}"]
        fields = ["-H", "content-type: application/grpc", "-H", "te: trailers"]
        words = ["h2load", *options, *fields, f"http://127.0.0.1:{port}{INFER}"]
        self.client = subprocess.Popen(words, stdout=subprocess.PIPE, text=True)

    def send(self, method: str, request: bytes) -> bytes:
        with grpc.insecure_channel(f"127.0.0.1:{self.port}", [("grpc.enable_http_proxy", 0)]) as channel:
            return bytes(channel.unary_unary(method)(request, timeout=60))

    def input_name(self) -> str:
        request = service_pb2.ModelMetadataRequest(name="net").SerializeToString()
        reply = self.send(INFER.replace("ModelInfer", "ModelMetadata"), request)
        return str(service_pb2.ModelMetadataResponse.FromString(reply).inputs[0].name)

    def check(self) -> int:
        """Gives the length of a reply."""
        message = self.send(INFER, self.request)
        reply = service_pb2.ModelInferResponse.FromString(message)
        self.setup.check([InferResult(reply).as_numpy(output.name) for output in reply.outputs])
        return 5 + len(message)

    def result(self) -> Result:
        report = self.client.communicate()[0]
        done, data = (int(re.findall(pattern, report)[0]) for pattern in (r"(\d+) done", r"\((\d+)\) data"))
        answered = min(data // self.check(), done)
        tail = np.percentile(np.loadtxt(self.log, usecols=2), 99) / 1e3
        return Result(answered / self.setup.seconds, f"{tail:.2f}ms", done - answered)
