"""gRPC under deadlines, overload and signals, and behind a token or TLS."""

import contextlib
import json
import os
import shutil
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from grpc_support import MESSAGES, PREDICT, Client, Code, predict_request, refused, spec_of
from serve_support import SERVER, Server, wait_until

from support import FERRULE, ROOT, execute, ferrule, fixed_addresses, refusal

GRPC = ("--grpc-port", "0")
SERVING, NOT_SERVING, SERVICE_UNKNOWN = 1, 2, 3


def start_slow_call(client, units, **options):
    request = predict_request(spec_of("slow"), {"units": np.int32(units)})
    return client.channel.unary_unary(PREDICT).future(request, **options)


def in_flight(server):
    return server.metric("ferrule_inferences_in_flight")


def watch(client, service=""):
    request = MESSAGES["Probe"](service=service).SerializeToString()
    call = client.channel.unary_stream("/grpc.health.v1.Health/Watch")(request, timeout=60)
    return (MESSAGES["Health"].FromString(message).status for message in call)


def test_a_deadline_or_a_client_that_leaves_frees_the_worker(net, slow):
    with Server(net, slow, *GRPC, "--workers", "1") as server, Client(server.grpc_address) as client:
        assert client.gain() == 2
        with refused(Code.DEADLINE_EXCEEDED):
            start_slow_call(client, 70, timeout=0.3).result()
        assert client.gain(timeout=10) == 2
        assert (
            server.metric(':tensorflow:serving:request_count{model_name="slow",status="DEADLINE_EXCEEDED"}')
            == 1
        )
        call = start_slow_call(client, 70)
        wait_until(lambda: in_flight(server) == 1)
        call.cancel()
        assert client.gain(timeout=10) == 2


def test_the_limits_are_those_of_rest(net, slow, outer):
    flags = ["--workers", "1", "--call-timeout", "1", "--timeout", "0.2", "--max-memory", "1M"]
    with Server(net, slow, outer, *GRPC, *flags) as server, Client(server.grpc_address) as client:
        with refused(Code.DEADLINE_EXCEEDED, "--call-timeout"):
            start_slow_call(client, 70).result()
        with refused(Code.RESOURCE_EXHAUSTED, "--max-memory"):
            client.predict("outer", {"x": np.ones(1000, np.float32)})
        over = threading.Event()
        with refused(Code.DEADLINE_EXCEEDED, "too slowly"):
            client.channel.stream_unary(PREDICT)(iter(over.wait, True), timeout=60)
        over.set()
        # This one is longer than all requests together may be.
        with Server(net, *GRPC, "--max-body", "1M") as small, Client(small.grpc_address) as other:
            with refused(Code.RESOURCE_EXHAUSTED):
                other.send(PREDICT, bytes(100 << 20))
            assert other.gain() == 2
        assert client.gain() == 2


def test_both_protocols_share_the_queue_and_a_drain_answers_it(net, slow):
    flags = ["--workers", "1", "--queue", "1"]
    with Server(net, slow, *GRPC, *flags) as server, Client(server.grpc_address) as client:
        health = watch(client)
        assert next(health) == SERVING
        calls = [start_slow_call(client, 2)]
        wait_until(lambda: in_flight(server) == 1)
        calls.append(start_slow_call(client, 0))
        wait_until(lambda: in_flight(server) == 2)
        with refused(Code.UNAVAILABLE, "queue is full"):
            client.gain()
        server.post("/v1/models/net:predict", json={"inputs": [[1, 1]]}, status=503)
        assert server.metric('ferrule_responses_total{model="net",code="503"}') == 2
        server.session.close()
        server.process.send_signal(signal.SIGTERM)
        assert next(health) == NOT_SERVING
        assert [call.code() for call in calls] == [Code.OK, Code.OK]
        assert server.process.wait(10) == 0


def test_a_drain_waits_a_while_for_a_gap_between_calls(net):
    def seconds_served():
        with Server(net, *GRPC) as server, Client(server.grpc_address) as client:
            assert client.gain() == 2
            start = last = time.monotonic()
            server.process.send_signal(signal.SIGTERM)
            with contextlib.suppress(grpc.RpcError):
                while client.gain() == 2 and last < start + 30:
                    last = time.monotonic()
            assert server.process.wait(10) == 0
            return last - start

    # On a busy machine, this client may leave a gap.
    assert any(0.3 < seconds_served() < 30 for _ in range(10))


def test_health_follows_the_models_and_needs_no_token(net, tmp_path):
    flags = [f"--model_base_path={tmp_path}/net", "--poll=0.02", "--token=s3cret"]
    with Server(*flags, *GRPC) as server, Client(server.grpc_address) as client:
        health = watch(client, "tensorflow.serving.PredictionService")
        assert next(health) == client.health() == NOT_SERVING
        shutil.copytree(net, tmp_path / "net/1")
        assert next(health) == client.health() == SERVING
        assert next(watch(client, "other")) == SERVICE_UNKNOWN
        with refused(Code.NOT_FOUND):
            client.health("other")
        for guess in ("Bearer s3cre", "s3cret"):
            with refused(Code.UNAUTHENTICATED):
                client.gain(metadata=[("authorization", guess)])
        for ask in (
            client.gain,
            client.reload,
            lambda: client.states("net"),
            lambda: client.send("/a/b", b""),
        ):
            with refused(Code.UNAUTHENTICATED, "token"):
                ask()
        assert client.gain(metadata=[("authorization", "Bearer s3cret")]) == 2


def test_tensorflow_servings_metrics(net):
    with Server(net, *GRPC) as server, Client(server.grpc_address) as client:
        server.predict("net", inputs=[[1, 1]])
        assert client.gain() == client.gain() == 2
        with refused(Code.NOT_FOUND):
            client.gain("net", 5)
        count = ':tensorflow:serving:request_count{model_name="net",status='
        assert (server.metric(count + '"OK"}'), server.metric(count + '"NOT_FOUND"}')) == (3, 1)
        latency = ':tensorflow:serving:request_latency_{}{{model_name="net",API="{}",entrypoint="{}"'
        assert server.metric(latency.format("count", "predict", "REST")) == 1
        assert server.metric(latency.format("count", "Predict", "GRPC")) == 2
        assert server.metric(latency.format("bucket", "Predict", "GRPC") + ',le="+Inf"}') == 2
        assert all(f'le="{10 * 1.8**i:g}"' in server.send("GET", "/metrics").text for i in (0, 2, 32))
        assert server.metric(":tensorflow:serving:runtime_latency_count") == 3
        micros = server.metric(":tensorflow:serving:request_latency_sum")
        assert micros == pytest.approx(1e6 * server.metric("ferrule_inference_seconds_sum"))


def make_key(folder, name):
    """The texts of a key and of its own certificate."""
    key, certificate = folder / f"{name}.key", folder / f"{name}.pem"
    words = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -addext subjectAltName=IP:127.0.0.1"
    execute("openssl", *words.split(), "-subj", f"/CN={name}", "-keyout", key, "-out", certificate)
    return key.read_text(), certificate.read_text()


def test_tls_with_certificates_of_clients(net, tmp_path):
    (key, certificate), known, stranger = (
        make_key(tmp_path, name) for name in ("server", "known", "stranger")
    )
    fields = {"server_key": key, "server_cert": certificate, "custom_ca": known[1]}
    config = tmp_path / "ssl.config"
    text = "".join(f"{name}: {json.dumps(value)}\n" for name, value in fields.items())

    def credentials(*own):
        return grpc.ssl_channel_credentials(certificate.encode(), *(each.encode() for each in own))

    for verifies in (False, True):
        config.write_text(f"{text}client_verify: {verifies}\n")
        with Server(net, *GRPC, f"--ssl_config_file={config}") as server:
            with Client(server.grpc_address, credentials(*known) if verifies else credentials()) as client:
                assert client.gain() == 2
            for wrong in (None, credentials(), credentials(*stranger)) if verifies else (None,):
                with Client(server.grpc_address, wrong) as client, refused(Code.UNAVAILABLE):
                    client.gain()

    for ports in (["--port=0", "--rest_api_port=0"], GRPC):
        with (
            Server(net, f"--ssl_config_file={config}", port=ports, has_rest=False) as server,
            Client(server.grpc_address, credentials(*known)) as client,
        ):
            assert client.gain() == 2
        assert "listening on" not in server.log()

    flags = ["serve", net, "--port=0", f"--ssl_config_file={config}"]
    for more in ([], [f"--grpc_socket_path={tmp_path}/grpc"]):
        assert "--grpc-port" in ferrule(*flags, *more, status=2).stderr
    config.write_text('server_key: "server.key" server_cert: "server.pem"')
    assert "as PEM" in refusal(*flags, *GRPC)
    config.write_text(text.replace("custom_ca", "#") + "client_verify: true")
    assert "lacks 'custom_ca'" in refusal(*flags, *GRPC)


def test_a_socket_and_a_port_that_is_taken(net, tmp_path):
    flags = [
        f"--grpc_socket_path={tmp_path}/grpc",
        "--grpc_channel_arguments=grpc.max_receive_message_length=99",
    ]
    with Server(net, *GRPC, *flags) as server, Client(f"unix:{tmp_path}/grpc") as client:
        assert client.gain() == 2
        with refused(Code.RESOURCE_EXHAUSTED):
            client.send(PREDICT, bytes(100))
        taken = server.grpc_address.split(":")[1]
        assert "in use; choose another port" in refusal("serve", net, "--port=0", "--grpc-port", taken)


def test_it_listens_again_after_running_out_of_descriptors(net):
    with Server(net, *GRPC, command=["prlimit", "--nofile=64", SERVER]) as server:
        host, port = server.grpc_address.split(":")
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(ConnectionError):
                for _ in range(80):
                    stack.enter_context(socket.create_connection((host, int(port))))
            wait_until(lambda: server.log().count("serving gRPC") > 1)
        assert "ulimit -n" in server.log()
        with Client(server.grpc_address) as client:
            assert client.gain(wait_for_ready=True) == 2


def test_only_a_server_of_grpc_loads_its_library(net):
    assert "grpc" not in execute("ldd", FERRULE).stdout
    with Server(net) as server, open(f"/proc/{server.process.pid}/maps") as maps:
        assert "libgrpc" not in maps.read()


def test_no_race_under_thread_sanitizer(scalers, tmp_path):
    """Calls of both protocols, refusals and reloads at once, and then a drain."""
    for gain in (1, 3):
        shutil.copytree(scalers[gain], tmp_path / f"net/{gain}")
    # gRPC's library is built with no sanitizer, which therefore cannot see its locks.
    libraries = ("libgrpc.so", "libgpr.so", "libabsl_*", "libupb.so")
    (tmp_path / "unseen").write_text("".join(f"race:{name}\n" for name in libraries))
    options = {
        "command": [*fixed_addresses(), ROOT / "build/bin/ferrule_tsan"],
        "env": os.environ | {"TSAN_OPTIONS": f"suppressions={tmp_path}/unseen"},
    }
    with (
        Server(tmp_path / "net", *GRPC, "--poll", "0.01", "--workers", "3", **options) as server,
        Client(server.grpc_address) as client,
    ):
        over = threading.Event()

        def keep_calling():
            while not over.is_set():
                assert client.gain() in (1, 3)
                with refused(Code.INVALID_ARGUMENT):
                    client.predict("net", {})
                assert client.health() == SERVING

        with ThreadPoolExecutor(2) as pool:
            callers = [pool.submit(keep_calling) for _ in range(2)]
            try:
                for gain in (1, 3) * 3:
                    policy = {"specific": {"versions": [gain]}}
                    client.reload(
                        {"name": "net", "base_path": f"{tmp_path}/net", "model_version_policy": policy}
                    )
                    assert server.predict("net", inputs=[[1, 1]]) == {"outputs": [[gain, gain]]}
                    assert server.metric("ferrule_live_version") == gain
            finally:
                over.set()
            for caller in callers:
                caller.result()
    assert "ThreadSanitizer" not in server.log()
