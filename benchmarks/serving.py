"""Loads `ferrule serve` while versions and labels move, and then ONNX Runtime behind FastAPI."""

import argparse
import contextlib
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from contestants import BIN, Words, compile_model
from report import cpu_name, figure, markdown
from serving_loads import WORKLOAD, GrpcLoad, RestLoad, Result, Setup, fetch

FIRST_VERSION = 10_000
CONFIG = """model_config_list {{ config {{
  name: "net" base_path: "{0}" model_version_policy {{ specific {{ versions: [{1}, {2}] }} }}
  version_labels {{ key: "stable" value: {2} }}
}} }}"""


def metric(port: int, name: str) -> float:
    lines = fetch(port, "/metrics").splitlines()
    return next(float(line.split()[-1]) for line in lines if line.startswith(name))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def running(command: Words, environment: dict[str, str] | None = None) -> Iterator[int]:
    """Gives the server's port, once it listens."""
    port = free_port()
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


def swap_under(
    loads: list[RestLoad | GrpcLoad], port: int, base: Path, add: Callable[[int], object], title: str
) -> list[Result]:
    """Each second, it has the version after the live one added, and removes an old one."""
    megabytes: list[float] = []
    while any(load.client.poll() is None for load in loads):
        megabytes.append(metric(port, "process_resident_memory_bytes") / 1e6)
        live = int(metric(port, "ferrule_live_version"))
        if not (base / str(live + 1)).exists():
            add(live + 1)
        shutil.rmtree(base / str(live - 1), ignore_errors=True)
        time.sleep(1)
    swaps = metric(port, "ferrule_live_version") - FIRST_VERSION
    sixth = max(len(megabytes) // 6, 1)
    early, late = statistics.median(megabytes[sixth : 2 * sixth]), statistics.median(megabytes[-sixth:])
    print(f"{title}: over {swaps:.0f} swaps, the resident memory went from {early:.2f} MB to {late:.2f} MB.")
    return [load.result() for load in loads]


def serve_with_swaps(setup: Setup, package: Path, protocol: str) -> Result:
    base, grpc_port = setup.scratch / protocol / "net", free_port()

    def add(number: int) -> None:
        shutil.copytree(package, base / str(number))

    add(FIRST_VERSION)
    flags = ["--grpc-port", str(grpc_port)] if protocol == "gRPC" else []
    with running([BIN / "ferrule", "serve", base, "--poll", "0.2", *flags]) as port:
        load = GrpcLoad(setup, grpc_port) if flags else RestLoad(setup, port)
        return swap_under([load], port, base, add, protocol)[0]


def serve_with_a_moving_label(setup: Setup) -> list[Result]:
    """Over both protocols at once. Each version is an ONNX file, which the server compiles."""
    base, config, grpc_port = setup.scratch / "net", setup.scratch / "models.config", free_port()

    def add(number: int) -> None:
        (base / str(number)).mkdir(parents=True)
        shutil.copy(setup.case / "model.onnx", base / str(number))
        config.write_text(CONFIG.format(base, number - 1, number))

    add(FIRST_VERSION)
    flags = [f"--model_config_file={config}", "--poll", "0.2", "--grpc-port", str(grpc_port)]
    environment = {"FERRULE_CACHE_DIR": str(setup.scratch / "cache")}
    with running([BIN / "ferrule", "serve", *flags], environment) as port:
        loads: list[RestLoad | GrpcLoad] = [
            RestLoad(setup, port, "stable"),
            GrpcLoad(setup, grpc_port, "stable"),
        ]
        return swap_under(loads, port, base, add, "Both")


def serve_with_fastapi(setup: Setup, processes: int) -> Result:
    command: Words = [sys.executable, "-m", "uvicorn", "fastapi_peer:app", "--app-dir", Path(__file__).parent]
    options = ["--workers", str(processes), "--no-access-log", "--loop", "uvloop", "--http", "httptools"]
    with running([*command, *options], {"PEER_MODEL": str(setup.case / "model.onnx")}) as port:
        time.sleep(2)  # Each process must be up, or the first takes all the connections.
        return RestLoad(setup, port).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=Path, required=True, help="a folder of case folders")
    parser.add_argument("--seconds", type=int, default=60, help="for each server")
    parser.add_argument("--no-peers", action="store_true", help="load Ferrule alone")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        setup = Setup(options.cases / WORKLOAD.case, Path(scratch), options.seconds)
        package = setup.scratch / "package"
        compile_model(setup.case / "model.onnx", package)
        rest, grpc = (serve_with_swaps(setup, package, protocol) for protocol in ("REST", "gRPC"))
        ours = {"`ferrule serve`, REST, with swaps": rest, "`ferrule serve`, gRPC, with swaps": grpc}
        labels = ("Both at once, with a moving label: REST", "Both at once, with a moving label: gRPC")
        ours |= zip(labels, serve_with_a_moving_label(setup), strict=True)
        peers = {
            f"FastAPI and ONNX Runtime, `--workers {processes}`": serve_with_fastapi(setup, processes)
            for processes in ([] if options.no_peers else sorted({1, os.cpu_count() or 1}))
        }
    lines = [[name, figure(each.rate), each.tail, str(each.failed)] for name, each in (ours | peers).items()]
    print("\n" + markdown([["Server", "Requests a second", "99th percentile", "Failed"], *lines]))
    if peers:
        fastest = max(each.rate for each in peers.values())
        print(f"{cpu_name()}; REST has {figure(rest.rate / fastest)}x the speed of the faster peer.")
    if any(each.failed for each in ours.values()):
        sys.exit("some requests to Ferrule failed")


if __name__ == "__main__":
    main()
