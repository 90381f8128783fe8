import os
import re
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import requests

from support import FERRULE, ferrule, node, save_model

# Set it to a sanitized build of the command to run these tests under that.
SERVER = Path(os.environ.get("FERRULE_SERVER", FERRULE))


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)
    return result


class Server:
    """`ferrule serve` on a free port. On leaving, it must drain and exit with 0."""

    def __init__(self, *words, port=("--port", "0"), command=(SERVER,), has_rest=True, **options):
        self._log = tempfile.NamedTemporaryFile("r", errors="replace")  # noqa: SIM115
        with open(self._log.name, "a") as log:
            self.process = subprocess.Popen([*command, "serve", *words, *port], stderr=log, **options)
        self.session = requests.Session()
        self.session.trust_env = False
        last_words = "listening on http://" if has_rest else "serving gRPC with TLS on "
        wait_until(lambda: last_words in self.log() or self.process.poll() is not None)
        found = re.search(last_words + r"(.*):(\d+)", self.log())
        assert found, self.log()
        self.host, self.port = found[1], int(found[2])
        self.address = f"{self.host}:{self.port}"
        found = re.search(r"serving gRPC.* on (\S+:\d+)\n", self.log())
        self.grpc_address = found and found[1]

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        self.session.close()
        try:
            if kind is None:
                self.process.send_signal(signal.SIGTERM)
                assert self.process.wait(60) == 0, self.log()
        finally:
            self.process.kill()
            self.process.wait()

    def log(self):
        return Path(self._log.name).read_text(errors="replace")

    def send(self, method, path, status=200, **options):
        response = self.session.request(method, f"http://{self.address}{path}", timeout=120, **options)
        assert status is None or response.status_code == status, response.text
        return response

    def get(self, path, **options):
        return self.send("GET", path, **options).json()

    def post(self, path, **options):
        return self.send("POST", path, **options).json()

    def predict(self, model, **body):
        return self.post(f"/v1/models/{model}:predict", json=body)

    def connect(self):
        return socket.create_connection((self.host, self.port), timeout=60)

    def metric(self, line_start):
        lines = self.send("GET", "/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(line_start))


def raw_request(path, body=b"", *fields, method="POST"):
    lines = [f"{method} {path} HTTP/1.1", "Host: test", f"Content-Length: {len(body)}", *fields, "", ""]
    return "\r\n".join(lines).encode() + body


def read_response(stream):
    """The status, the header's text and the body, from a socket's file; None if it was closed."""
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        line = stream.readline()
        if not line:
            assert not head
            return None
        head += line
    length = re.search(rb"Content-Length: (\d+)", head)
    return int(head.split()[1]), head.decode(), stream.read(int(length[1]) if length else 0)


def make_package(folder, nodes, inputs, outputs, weights=None, flags=()):
    with tempfile.TemporaryDirectory() as scratch:
        model = save_model(Path(scratch, "model.onnx"), nodes, inputs, outputs, weights)
        ferrule("compile", model, "-o", folder, "--name", "net", *flags)
    return folder


def save_scaler(path, gain, **options):
    """y = gain * x, for x of shape [n, 2]."""
    weights = {"gain": np.full(2, gain, np.float32)}
    return save_model(path, [node("Mul", ["x", "gain"], ["y"])], {"x": ["n", 2]}, ["y"], weights, **options)


def make_scaler(folder, gain, flags=()):
    with tempfile.TemporaryDirectory() as scratch:
        ferrule(
            "compile", save_scaler(Path(scratch, "model.onnx"), gain), "-o", folder, "--name", "net", *flags
        )
    return folder
