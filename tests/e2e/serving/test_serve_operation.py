"""The server under bad clients, overload and signals."""

import contextlib
import gzip
import json
import os
import select
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families
from serve_support import SERVER, Server, raw_request, read_response, wait_until

from support import ROOT, ferrule, fixed_addresses

PREDICT = "/v1/models/net:predict"
GOOD = b'{"instances": [[1, 2]]}'
ANSWER = b'{"predictions":[[2.0,4.0]]}'


@pytest.fixture(scope="module")
def server(net, outer):
    with Server(net, outer, "--max-body", "1M", "--max-memory", "64M", "--timeout", "1") as running:
        yield running


def exchange(server, *pieces):
    """All responses to these bytes, up to the server's closing. The next request must succeed."""
    with server.connect() as client, client.makefile("rb") as stream:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for piece in pieces:
            client.sendall(piece)
        responses = list(iter(lambda: read_response(stream), None))
    assert server.send("POST", PREDICT, data=GOOD).content == ANSWER
    return [(status, body) for status, _, body in responses]


def statuses(server, *pieces):
    return [status for status, _ in exchange(server, *pieces)]


LAST = raw_request(PREDICT, GOOD, "Connection: close")
CHUNKED = f"POST {PREDICT} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n".encode()


def test_requests_in_any_pieces(server):
    chunks = CHUNKED + b"".join(b"%x;a=b\r\n%s\r\n" % (len(part), part) for part in (GOOD[:5], GOOD[5:], b""))
    stream = raw_request(PREDICT, GOOD) + b"\r\n" + chunks + raw_request(PREDICT, b"{") + LAST
    for pieces in ([stream], [bytes([byte]) for byte in stream]):
        got = exchange(server, *pieces)
        assert [status for status, _ in got] == [200, 200, 400, 200]
        assert got[0][1] == got[1][1] == got[3][1] == ANSWER
    assert statuses(server, b"GET /v2/health/live HTTP/1.0\r\n\r\n") == [200]
    assert server.send("HEAD", "/v2/health/live").content == b""


def test_a_client_that_asks_to_continue(server):
    with server.connect() as client, client.makefile("rb") as stream:
        client.sendall(raw_request(PREDICT, GOOD, "Expect: 100-continue")[: -len(GOOD)])
        assert read_response(stream)[0] == 100
        client.sendall(GOOD)
        client.shutdown(socket.SHUT_WR)
        assert read_response(stream)[2] == ANSWER


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (b"\x16\x03\x01\x02\x00\x01\r\n\r\n", 400),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400),
        (b"POST / HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400),
        (raw_request(PREDICT, GOOD, "Content-Length: 3"), 400),
        (raw_request(PREDICT, GOOD, "Transfer-Encoding: chunked"), 400),
        (raw_request(PREDICT, GOOD, "Transfer-Encoding: gzip"), 400),
        (CHUNKED + b"zz\r\n", 400),
        (raw_request(PREDICT, GOOD, "Cookie: " + "a" * 100_000), 431),
        (CHUNKED + b"1;" + b"a" * 100_000, 431),
        (b"POST / HTTP/1.1\r\nContent-Length: 1000000000000000\r\n\r\n", 413),
        (raw_request(PREDICT, b" " * (20 << 20)), 413),
        (CHUNKED + b"ffffffffff\r\n" + b" " * (2 << 20), 413),
        (
            raw_request(
                PREDICT, gzip.compress(b" " * (50 << 20)), "Content-Encoding: gzip", "Connection: close"
            ),
            413,
        ),
        (b"POST /v1/mod", 408),
        (raw_request(PREDICT, GOOD)[:-1], 408),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_and_stalled_requests(server, request_bytes, status):
    ((got, body),) = exchange(server, request_bytes)
    assert got == status
    assert json.loads(body)["error"]


def test_a_silent_client_is_dropped(server):
    assert statuses(server) == []


@pytest.mark.parametrize("start", [b"POST / HTTP/1.1\r\nA: ", raw_request(PREDICT, bytes(1000))[:-1000]])
def test_a_trickle_buys_no_time(server, start):
    with server.connect() as client, client.makefile("rb") as stream:
        client.sendall(start)
        for _ in range(300):
            if select.select([client], [], [], 0.1)[0]:
                break
            client.sendall(b"a")
        else:
            pytest.fail("the server kept waiting")
        assert read_response(stream)[0] == 408


def test_a_client_that_does_not_read_is_dropped(outer):
    with Server(outer, "--timeout", "0.3") as server, server.connect() as client:
        client.sendall(raw_request("/v1/models/outer:predict", json.dumps({"inputs": [1.5] * 2000}).encode()))
        select.select([client], [], [])
        wait_until(lambda: server.metric("ferrule_connections") == 1)
        with client.makefile("rb") as stream:
            assert len(stream.read()) < 2000 * 2000 * len("2.25,")


def test_a_small_request_cannot_take_much_memory(server):
    for count in (300_000, 4000):  # The second's array fits, but its text does not.
        reply = server.post(
            "/v1/models/outer:predict", json={"inputs": [1] * (count - 4000) + [0.1] * 4000}, status=413
        )
        assert "--max-memory" in reply["error"]
    assert server.predict("outer", inputs=[1, 2]) == {"outputs": [[1, 2], [2, 4]]}


def test_bodies_together_are_bounded(net):
    part = raw_request(PREDICT, GOOD.ljust(1 << 20))
    with Server(net, "--max-body", "1M", "--timeout", "60") as server, contextlib.ExitStack() as stack:
        clients = [stack.enter_context(server.connect()) for _ in range(80)]
        for client in clients:
            client.sendall(part[:-1])
        wait_until(lambda: server.metric('ferrule_responses_total{model="",code="503"}') >= 16)
        assert server.send("POST", PREDICT, data=GOOD).content == ANSWER
        stack.close()
        wait_until(lambda: server.metric("ferrule_connections") == 1)
        assert server.send("POST", PREDICT, data=GOOD.ljust(1 << 20)).content == ANSWER


def test_idle_clients_cannot_shut_others_out(net):
    with (
        Server(net, "--timeout", "600", command=["prlimit", "--nofile=64", SERVER]) as server,
        contextlib.ExitStack() as stack,
    ):
        for _ in range(200):
            stack.enter_context(server.connect())
        assert server.send("POST", PREDICT, data=GOOD).content == ANSWER


def start_slow_call(server, units):
    client = server.connect()
    client.sendall(raw_request("/v1/models/slow:predict", b'{"inputs": %d}' % units))
    return client


def test_a_full_queue_answers_503_and_a_drain_answers_the_rest(net, slow):
    with Server(net, slow, "--workers", "1", "--queue", "1") as server:
        running, idle, unfinished = start_slow_call(server, 3), server.connect(), server.connect()
        waiting = start_slow_call(server, 0)
        unfinished.sendall(raw_request("/v2/health/ready", method="GET")[:-1])
        wait_until(lambda: server.metric("ferrule_inferences_in_flight") == 2)
        refused = server.send("POST", PREDICT, 503, data=GOOD)
        assert "queue is full" in refused.json()["error"]
        assert refused.headers["Retry-After"] == "1"
        server.get("/v2/health/ready")

        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: "stopping" in server.log())
        with pytest.raises(ConnectionRefusedError):
            server.connect()
        unfinished.sendall(b"\n")
        for client, status in ((unfinished, 400), (running, 200), (waiting, 200)):
            with client, client.makefile("rb") as stream:
                got, head, _ = read_response(stream)
                assert got == status
                assert "Connection: close" in head
        with idle:
            assert idle.recv(1) == b""
        assert server.process.wait(60) == 0


def test_a_second_signal_stops_at_once(slow):
    server = Server(slow)
    with start_slow_call(server, 70):
        wait_until(lambda: server.metric("ferrule_inferences_in_flight") == 1)
        server.process.send_signal(signal.SIGINT)
        wait_until(lambda: "stopping" in server.log())
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(10) == -signal.SIGTERM


@pytest.mark.parametrize("from_environment", [False, True])
def test_a_token(net, from_environment):
    flags = [] if from_environment else ["--token", "s3cret"]
    with Server(
        net, *flags, env={**os.environ, "FERRULE_TOKEN": "s3cret" if from_environment else "x"}
    ) as server:
        for guess in (
            "",
            "Bearer",
            "Bearer x",
            "Bearer s3cre",
            "Bearer s3crets3cret",
            "Basic s3cret",
            "s3cret",
        ):
            reply = server.send("POST", PREDICT, 401, data=GOOD, headers={"Authorization": guess})
            assert reply.headers["WWW-Authenticate"] == "Bearer"
        for path in (
            "/metrics",
            "/v1/models/net",
            "/v2",
            "/v2/models/net",
            "/v2/health/live/../../models/net",
        ):
            server.get(path, status=401)
        server.get("/v2/health/live")
        server.get("/v2/health/ready")
        for scheme in ("Bearer", "bearer"):
            reply = server.send("POST", PREDICT, data=GOOD, headers={"Authorization": f"{scheme} s3cret"})
            assert reply.content == ANSWER
    ferrule("serve", net, status=2, env={**os.environ, "FERRULE_TOKEN": ""})


def test_metrics(net):
    name = 'a"\\b\n'
    with Server(net, "--model_name", name) as server:
        for body, status in ((GOOD, 200), (GOOD, 200), (b"{", 400)):
            server.send("POST", "/v1/models/a%22%5Cb%0A:predict", status, data=body)
        server.send("POST", "/v1/models/unknown:predict", 404)
        page = server.send("GET", "/monitoring/prometheus/metrics")
    assert page.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(page.text)
        for sample in family.samples
    }
    assert samples["ferrule_responses_total", name, "200"] == 2
    assert samples["ferrule_responses_total", name, "400"] == 1
    assert samples["ferrule_responses_total", "", "404"] == 1
    assert samples["ferrule_inference_seconds_bucket", name, "+Inf"] == 3
    assert samples["ferrule_inference_seconds_count", name] == 3
    assert samples["ferrule_inference_seconds_sum", name] > 0
    assert samples["process_resident_memory_bytes",] > 1e6


def test_no_race_under_thread_sanitizer(net, tmp_path):
    """Calls, refusals, probes and swaps at once, and then a drain. A race makes the exit status 66."""
    base = tmp_path / "net"
    shutil.copytree(net, base / "0")
    command = [*fixed_addresses(), ROOT / "build/bin/ferrule_tsan"]
    with Server(base, "--poll", "0.01", "--workers", "3", command=command) as server:

        def keep_calling(seed):
            with server.connect() as client, client.makefile("rb") as stream:
                while "version 4 of net is live" not in server.log():
                    client.sendall(raw_request(PREDICT, b'{"instances": [[%d, 1]]}' % seed))
                    assert json.loads(read_response(stream)[2]) == {"predictions": [[2 * seed, 2]]}
                    client.sendall(raw_request(PREDICT, b"["))
                    assert read_response(stream)[0] == 400
                    for path in ("/metrics", "/v1/models/net", "/v2/models/net"):
                        client.sendall(raw_request(path, method="GET"))
                        assert read_response(stream)[0] == 200
                client.sendall(raw_request(PREDICT, GOOD))  # It leaves before the answer.

        with ThreadPoolExecutor(4) as pool:
            callers = [pool.submit(keep_calling, seed) for seed in range(4)]
            for number in range(1, 5):
                shutil.copytree(net, base / str(number))
                time.sleep(0.4)
            for caller in callers:
                caller.result()
    assert "ThreadSanitizer" not in server.log()
