"""Ctrl-C, forks and the interpreter's end, each in a process of its own."""

import os
import sys
import textwrap

import pytest
from onnx_support import save_countdown

from support import ROOT, execute, node, save_model

PRELUDE = """
import math, os, signal, sys, threading, time
import ferrule

signal.signal(signal.SIGINT, signal.default_int_handler)

def interrupt(after):
    threading.Timer(after, os.kill, [os.getpid(), signal.SIGINT]).start()

def seconds_to_stop(action):
    interrupt(0.3)
    start = time.monotonic()
    try:
        action()
    except KeyboardInterrupt:
        return time.monotonic() - start - 0.3
"""


def run(script, *arguments):
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "build/python")}
    return execute(sys.executable, "-c", PRELUDE + textwrap.dedent(script), *arguments, env=environment)


@pytest.fixture
def countdown(tmp_path):
    return save_countdown(tmp_path / "m.onnx")


def test_ctrl_c_stops_an_endless_call(countdown):
    script = """
    model = ferrule.compile(sys.argv[1])
    for _ in range(2):
        assert seconds_to_stop(lambda: model(math.inf, 0.0)) < 1
        assert model(2.5, 0.0)[0] == -0.5
        signal.signal(signal.SIGINT, signal.default_int_handler)
    kept = ferrule.compile(sys.argv[1], state="total=sum")
    assert seconds_to_stop(lambda: kept(math.inf)) < 1
    """
    assert run(script, countdown).stderr.count("half-written") == 1


def test_a_handler_that_does_not_raise_costs_no_result(countdown):
    script = """
    plain, kept = ferrule.compile(sys.argv[1]), ferrule.compile(sys.argv[1], state="total=sum")
    seen = []
    signal.signal(signal.SIGINT, lambda *_: seen.append(1))
    for call in [lambda: plain(1e9, 0.0)[0], lambda: kept(1e9)]:
        interrupt(0.02)
        assert call() == 0
    assert len(seen) == 2 and kept.state["total"] == 1e9
    """
    run(script, countdown)


def test_ctrl_c_lets_short_steps_end(countdown):
    script = """
    model = ferrule.compile(sys.argv[1], state="total=sum")
    def train():
        while True:
            model(1e6)
    assert seconds_to_stop(train) < 1
    """
    assert run(script, countdown).stderr == ""


def test_ctrl_c_stops_a_compile(tmp_path):
    nodes = [node("Softmax" if i % 2 else "Erf", [f"x{i}"], [f"x{i + 1}"]) for i in range(6000)]
    model = save_model(tmp_path / "m.onnx", nodes, {"x0": [4]}, ["x6000"])
    done = run("assert seconds_to_stop(lambda: ferrule.compile(sys.argv[1])) < 1; print('stopped')", model)
    assert (done.stdout, done.stderr) == ("stopped\n", "")


def test_a_child_finds_the_state_whole_and_free(countdown):
    script = """
    model = ferrule.compile(sys.argv[1], state="total=sum")
    def keep_calling():
        while not done.is_set():
            model(1e7)
    done = threading.Event()
    threads = [threading.Thread(target=keep_calling) for _ in range(2)]
    for thread in threads:
        thread.start()
    codes = []
    for _ in range(5):
        time.sleep(0.02)
        if (child := os.fork()) == 0:
            signal.alarm(20)
            os._exit(int(model(2.5) != -0.5 or model.state["total"] % 1e7 != 2.5))
        codes.append(os.waitpid(child, 0)[1])
    done.set()
    assert codes == [0] * 5
    """
    run(script, countdown)


def test_a_step_in_a_global_ends_quietly():
    script = """
    import numpy as np
    import ferrule.nnx
    from flax import nnx
    def forward(layer, x):
        return layer(x)
    step = ferrule.nnx.compile(forward, nnx.Linear(2, 2, rngs=nnx.Rngs(0)), np.ones(2, "f"))
    step(np.ones(2, "f"))
    """
    assert "nanobind" not in run(script).stderr
