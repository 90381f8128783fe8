"""Loads `ferrule serve` with wrk while versions are swapped, and then ONNX Runtime behind FastAPI."""

import argparse
import contextlib
import http.client
import json
import os
import re
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from contestants import BIN, Words, compile_model
from report import cpu_name, figure, markdown
from workloads import Workload

PREDICT = "/v1/models/net:predict"
WORKLOAD = Workload("qlknn", "batch 1", "_1")


def fetch(port: int, path: str, body: str | None = None) -> str:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET" if body is None else "POST", path, body)
        return connection.getresponse().read().decode()


def metric(port: int, name: str) -> float:
    lines = fetch(port, "/metrics").splitlines()
    return next(float(line.split()[-1]) for line in lines if line.startswith(name))


@contextlib.contextmanager
def running(command: Words, environment: dict[str, str] | None = None) -> Iterator[int]:
    """Gives the server's port, once it listens."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = [*command, "--port", str(port)]
    with subprocess.Popen(words, env=os.environ | (environment or {}), stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with contextlib.suppress(ConnectionError):
                    fetch(port, "/")
                    break
                time.sleep(0.1)
            else:
                sys.exit(f"this did not start: {' '.join(map(str, words))}")
            yield port
        finally:
            server.terminate()


class Load:
    def __init__(self, case: Path, scratch: Path, seconds: int) -> None:
        self.case, self.scratch, self.seconds = case, scratch, seconds
        self.body = json.dumps({"inputs": WORKLOAD.arrays(case, "inputs")[0].tolist()})
        (scratch / "post.lua").write_text(f'wrk.method = "POST"\nwrk.body = [==[{self.body}]==]\n')

    def check(self, port: int) -> None:
        outputs = json.loads(fetch(port, PREDICT, self.body))["outputs"]
        np.savez(self.scratch / "out.npz", *outputs.values())
        if fault := WORKLOAD.fault(self.case, self.scratch / "out.npz"):
            sys.exit(fault)

    def apply(self, port: int, each_second: Callable[[], None] = lambda: None) -> tuple[float, str, int]:
        """Requests a second, the 99th percentile of their times, and how many failed."""
        self.check(port)
        options = ["-t1", "-c64", f"-d{self.seconds}s", "--latency", "-s", str(self.scratch / "post.lua")]
        with subprocess.Popen(
            ["wrk", *options, f"http://127.0.0.1:{port}{PREDICT}"], stdout=subprocess.PIPE, text=True
        ) as wrk:
            while wrk.poll() is None:
                each_second()
                time.sleep(1)
            report = wrk.communicate()[0]
        self.check(port)
        rate, tail = (re.findall(pattern, report)[0] for pattern in (r"Requests/sec: *(\S+)", r"99% +(\S+)"))
        failures = re.findall(r"(?:connect|read|write|timeout|responses:) (\d+)", report)
        return float(rate), tail, sum(map(int, failures))


def serve_with_swaps(load: Load) -> tuple[float, str, int]:
    package, base = load.scratch / "package", load.scratch / "net"
    compile_model(load.case / "model.onnx", package)
    shutil.copytree(package, base / "1")
    megabytes: list[float] = []
    with running([BIN / "ferrule", "serve", base, "--poll", "0.2"]) as port:

        def swap() -> None:
            megabytes.append(metric(port, "process_resident_memory_bytes") / 1e6)
            live = int(metric(port, "ferrule_live_version"))
            shutil.copytree(package, base / str(live + 1), dirs_exist_ok=True)
            shutil.rmtree(base / str(live - 1), ignore_errors=True)

        result = load.apply(port, swap)
        swaps = metric(port, "ferrule_live_version") - 1
    sixth = max(len(megabytes) // 6, 1)
    early, late = statistics.median(megabytes[sixth : 2 * sixth]), statistics.median(megabytes[-sixth:])
    print(f"Over {swaps:.0f} swaps, the resident memory went from {early:.2f} MB to {late:.2f} MB.\n")
    return result


def serve_with_fastapi(load: Load, processes: int) -> tuple[float, str, int]:
    command: Words = [sys.executable, "-m", "uvicorn", "fastapi_peer:app", "--app-dir", Path(__file__).parent]
    options = ["--workers", str(processes), "--no-access-log", "--loop", "uvloop", "--http", "httptools"]
    with running([*command, *options], {"PEER_MODEL": str(load.case / "model.onnx")}) as port:
        time.sleep(2)  # Each process must be up, or the first takes all the connections.
        return load.apply(port)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=Path, required=True, help="a folder of case folders")
    parser.add_argument("--seconds", type=int, default=60, help="for each server")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        load = Load(options.cases / WORKLOAD.case, Path(scratch), options.seconds)
        results = {"`ferrule serve`, with swaps": serve_with_swaps(load)}
        for processes in sorted({1, os.cpu_count() or 1}):
            label = f"FastAPI and ONNX Runtime, `--workers {processes}`"
            results[label] = serve_with_fastapi(load, processes)
    lines = [[name, figure(rate), tail, str(failed)] for name, (rate, tail, failed) in results.items()]
    print(markdown([["Server", "Requests a second", "99th percentile", "Failed"], *lines]))
    ours, *peers = (rate for rate, _, _ in results.values())
    print(f"{cpu_name()}; {figure(ours / max(peers))}x the faster peer.")


if __name__ == "__main__":
    main()
