"""--remote, against an sshd of the test's own on loopback, and --launcher."""

import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from support import EXAMPLE, execute, ferrule, node, refusal, save_model

MODEL = EXAMPLE / "model.onnx"


@pytest.fixture
def arrays(tmp_path):
    table = np.loadtxt(EXAMPLE / "reference.txt", dtype=np.float32)
    np.savez(tmp_path / "in.npz", table[:, :2])
    np.savez(tmp_path / "want.npz", table[:, 2:3], table[:, 3:])
    return ["--inputs", tmp_path / "in.npz"], ["--expect", tmp_path / "want.npz"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def board(tmp_path):
    """The environment of a user whose ssh knows the hosts `board` and `absent`."""
    port = free_port()
    for key in ("host", "user"):
        execute("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key)
    for folder in ("scratch", "bin"):
        (tmp_path / folder).mkdir()
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    # The banner stands for a chatty login script, and `login` lets a test break a run.
    (tmp_path / "login").write_text('echo Welcome; eval "$SSH_ORIGINAL_COMMAND"\n')
    (tmp_path / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {tmp_path}/host\nAuthorizedKeysFile {tmp_path}/user.pub\n"
        f"StrictModes no\nPidFile none\nPasswordAuthentication no\nSetEnv TMPDIR={tmp_path}/scratch\n"
        f"ForceCommand sh {tmp_path}/login\n"
    )
    (tmp_path / "ssh_config").write_text(
        f"Host board\nPort {port}\nHost absent\nPort {free_port()}\n"
        "Host *\nHostName 127.0.0.1\nBatchMode yes\n"
        f"IdentityFile {tmp_path}/user\nUserKnownHostsFile {tmp_path}/known\n"
        "StrictHostKeyChecking accept-new\n"
    )
    (tmp_path / "bin/ssh").write_text(
        f'#!/bin/sh\nexec {shutil.which("ssh")} -F {tmp_path}/ssh_config "$@"\n'
    )
    (tmp_path / "bin/ssh").chmod(0o755)
    with subprocess.Popen(["/usr/sbin/sshd", "-D", "-f", tmp_path / "sshd_config"]) as server:
        for _ in range(200):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.05)
        yield {"env": os.environ | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}}
        server.terminate()


def test_run_and_bench_on_a_board_leave_nothing_there(tmp_path, arrays, board):
    assert "as expected" in ferrule("run", MODEL, *arrays[0], *arrays[1], "--remote", "board", **board).stdout
    timing = json.loads(ferrule("bench", MODEL, *arrays[0], "--remote", "board", "--json", **board).stdout)
    assert 0 < timing["median_us"] <= timing["p99_us"] <= timing["max_us"] and timing["calls"] > 100
    assert not list((tmp_path / "scratch").iterdir())


def test_a_host_that_is_absent_or_drops_gives_a_message_and_no_output(tmp_path, arrays, board):
    words = ["run", MODEL, *arrays[0], "-o", tmp_path / "out.npz", "--target", "x86-64", "--remote"]
    assert "absent: the connection failed" in refusal(*words, "absent", **board)
    (tmp_path / "login").write_text('eval "$SSH_ORIGINAL_COMMAND" | head -c 1000\n')
    assert "board: the reply was cut short" in refusal(*words, "board", **board)
    assert not (tmp_path / "out.npz").exists()


def test_a_launcher_runs_another_architecture(tmp_path, arrays):
    flags = ["--target", "aarch64", "--launcher", "qemu-aarch64"]
    assert "as expected" in ferrule("run", MODEL, *arrays[0], *arrays[1], *flags).stdout
    model = save_model(tmp_path / "m.onnx", [node("NonZero", ["x"], ["y"])], {"x": [4]}, ["y"])
    np.savez(tmp_path / "x.npz", np.float32([0, 3, 0, 1]))
    assert "i64[1,2] = 1, 3" in ferrule("run", model, "--inputs", tmp_path / "x.npz", *flags).stdout


def test_a_launchers_failures_are_reported(arrays):
    assert "ended with status 127" in refusal("run", MODEL, *arrays[0], "--launcher", "no-such-launcher")
    flags = ["--target", "x86-64-v3", "--launcher", "qemu-x86_64 -cpu Nehalem"]
    assert "needs an x86-64-v3 CPU" in refusal("run", MODEL, *arrays[0], *flags)
