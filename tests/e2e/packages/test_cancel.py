"""An endless loop is cancelled through the context, and by the server."""

import socket
import time

import pytest
from onnx_support import save_countdown
from serve_support import Server, raw_request, read_response, wait_until

from support import execute, ferrule

CALLER = r"""
#include <chrono>
#include <cmath>
#include <cstring>
#include <thread>

#include "net.hpp"

int main() {
  const double endless = INFINITY, short_run = 2.5, total = 0;
  double left, sum;
  std::vector<char> workspace(net_main_workspace_bytes());
  ferrule_context context;
  ferrule_context_init(&context, workspace.data(), workspace.size());
  volatile int32_t flag = 0;
  context.cancel = &flag;
  if (net_main(&context, &short_run, &total, &left, &sum) != FERRULE_OK || left != -0.5) return 1;
  std::thread other([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    flag = 1;
  });
  const ferrule_status status = net_main(&context, &endless, &total, &left, &sum);
  other.join();
  if (status != FERRULE_CANCELLED || !std::strstr(context.message, "cancelled")) return 2;
  // What lies past the end of a shorter context is not read.
  context.struct_size = offsetof(ferrule_context, cancel);
  if (net_main(&context, &short_run, &total, &left, &sum) != FERRULE_OK) return 3;
  net::Model model;
  model.set_cancel(&flag);
  try {
    model(&endless, &total, &left, &sum);
  } catch (const ferrule::Error&) {
    return 0;
  }
  return 4;
}
"""


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("countdown")
    ferrule("compile", save_countdown(folder / "m.onnx"), "-o", folder / "net")
    return folder / "net"


def test_another_thread_cancels_a_call(package, tmp_path):
    (tmp_path / "main.cpp").write_text(CALLER)
    sources = [tmp_path / "main.cpp", package / "libnet.a"]
    execute("c++", "-std=c++17", "-pthread", "-I", package, *sources, "-o", tmp_path / "main")
    execute(tmp_path / "main")


def request_for(x):
    return raw_request("/v1/models/net:predict", b'{"inputs": {"x": %r, "total": 0}}' % x)


def test_the_server_gives_up_the_calls_of_clients_that_left(package):
    with Server(package, "--workers", "2") as server:
        clients = [server.connect() for _ in range(3)]
        for client in clients:
            client.sendall(request_for(1e300))
        time.sleep(0.3)
        for client in clients:
            client.close()
        assert server.predict("net", inputs={"x": 2.5, "total": 1})["outputs"] == {"left": -0.5, "sum": 3.5}


def test_a_client_that_only_stops_sending_gets_its_answer(package):
    with Server(package) as server, server.connect() as client:
        client.sendall(request_for(5e8))
        client.shutdown(socket.SHUT_WR)
        with client.makefile("rb") as stream:
            status, head, body = read_response(stream)
        assert (status, head[:8]) == (200, "HTTP/1.1")
        assert b'"left":0' in body


def test_a_deadline_answers_504_and_frees_the_worker(package):
    with Server(package, "--workers", "1", "--call-timeout", "0.5") as server, server.connect() as client:
        client.sendall(request_for(1e300))
        with client.makefile("rb") as stream:
            status, _, body = read_response(stream)
            assert status == 504
            assert b"--call-timeout" in body
            client.sendall(request_for(2.5))
            assert read_response(stream)[0] == 200
        wait_until(lambda: 'code="504"' in server.send("GET", "/metrics").text)
