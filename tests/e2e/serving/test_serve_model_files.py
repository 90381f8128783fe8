"""Versions that are SavedModels or ONNX files."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from grpc_support import Client, Code, array_of, predict_request, refused, spec_of
from serve_support import SERVER, Server, save_scaler, wait_until

from support import ROOT, ferrule, refusal

SAVED = ROOT / "tests/e2e/formats/saved_model_fixtures"
FLAGS = ("--grpc-port=0", "--poll=0.02")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FERRULE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache/served"


def children(process):
    tasks = Path(f"/proc/{process.pid}/task").glob("*/children")
    return [int(word) for task in tasks for word in task.read_text().split()]


def test_a_saved_model_with_the_launch_line_of_the_container(tmp_path):
    shutil.copytree(SAVED / "polymorphic", tmp_path / "models/model/00000123")
    want = np.load(SAVED / "polymorphic.npz")
    flags = ["--model_name=model", f"--model_base_path={tmp_path}/models/model"]
    with (
        Server(*flags, port=["--port=0", "--rest_api_port=0"]) as server,
        Client(server.grpc_address) as client,
    ):
        assert "a container needs --host 0.0.0.0" in server.log()
        got = client.predict(
            "model", {"left": want["left"], "right": want["right"], "unused": np.int32(0)}, 123
        )
    np.testing.assert_allclose(got["sum"], want["sum"], 1e-5)


def test_each_signature_answers_to_its_own_name(tmp_path):
    want = dict(np.load(SAVED / "named.npz"))
    x = want.pop("x")
    shutil.copytree(SAVED / "named", tmp_path / "named/1")
    ferrule("compile", SAVED / "named", "-o", tmp_path / "older")
    manifest = json.loads((tmp_path / "older/manifest.json").read_text())
    assert manifest.pop("signatures").keys() == want.keys()
    (tmp_path / "older/manifest.json").write_text(json.dumps(manifest))
    with (
        Server(tmp_path / "named", tmp_path / "older", *FLAGS) as server,
        Client(server.grpc_address) as client,
    ):

        def ask(model, name):
            reply = client.prediction(predict_request(spec_of(model, signature_name=name), {"x": x}))
            assert reply.spec.signature_name == (name or "serving_default")
            return array_of(reply.outputs[0].value).tolist()

        for name, y in want.items():
            assert ask("named", name) == y.tolist()
            assert server.predict("named", signature_name=name, inputs=x.tolist()) == {"outputs": y.tolist()}
        listed = server.get("/v1/models/named/metadata")["metadata"]["signature_def"]["signature_def"]
        assert set(listed) >= {*want, "serving_default"}
        with refused(Code.INVALID_ARGUMENT, "there is: serving_default", "Predict"):
            ask("named", "a.b")
        assert ask("named", "") == ask("older", "main") == want["Predict"].tolist()
        assert ask("older", "a-b") == want["a-b"].tolist()


def test_a_further_file_keeps_the_name_that_it_is_given(tmp_path):
    further = f"Predict={save_scaler(tmp_path / 'model.onnx', 7)}"
    ferrule("compile", SAVED / "named", "--signature", further, "-o", tmp_path / "net")
    with Server(tmp_path / "net") as server:
        assert server.predict("net", signature_name="Predict", inputs=[[1, 1]]) == {"outputs": [[7, 7]]}


def test_a_restart_uses_the_cache_unless_something_changed(tmp_path, cache, monkeypatch):
    base = tmp_path / "net"

    def start():
        with Server(base, *FLAGS) as server, Client(server.grpc_address) as client:
            return client.gain(), "compiling" in server.log()

    external = {"save_as_external_data": True, "size_threshold": 0, "location": "weights/all"}
    (base / "1/weights").mkdir(parents=True)
    save_scaler(base / "1/any name.onnx", 2, **external)
    assert [start(), start()] == [(2, True), (2, False)]
    (base / "1/weights/all").write_bytes(np.full(2, 5, np.float32).tobytes())
    assert start() == (5, True)
    for library in cache.glob("*/*.so"):
        os.truncate(library, 100)
    assert start() == (5, True)
    monkeypatch.setenv("FERRULE_CACHE_DIR", "")
    assert start() == (5, True)
    assert {path.name for path in (base / "1").iterdir()} == {"any name.onnx", "weights"}


def test_the_old_version_serves_while_a_child_compiles(scalers, tmp_path, cache):
    base = tmp_path / "net"
    shutil.copytree(scalers[1], base / "1")
    (base / "2").mkdir()
    with Server(base, *FLAGS) as server, Client(server.grpc_address) as client:

        def states():
            return [(each.version, each.state) for each in client.states("net")]

        def stall(number):
            """The compiler waits for a writer to this pipe."""
            os.mkfifo(base / f"{number}/model.onnx")
            wait_until(lambda: (number, 20) in states())
            return children(server.process)[0]

        child = stall(2)
        assert (client.gain(), states()) == (1, [(1, 30), (2, 20)])
        assert server.get("/v1/models/net/versions/2")["model_version_status"][0]["state"] == "LOADING"
        assert not any("socket" in str(path.resolve()) for path in Path(f"/proc/{child}/fd").iterdir())
        os.kill(child, signal.SIGKILL)
        wait_until(lambda: "ended with status 137" in server.log())

        (base / "2/model.onnx").unlink()
        (base / "2/model.onnx").write_text("version https://git-lfs")
        wait_until(lambda: "git lfs pull" in client.states("net", 2)[0].status.error_message)
        assert client.gain() == 1
        save_scaler(base / "2/model.onnx", 4)
        wait_until(lambda: client.gain() == 4)
        assert states() == [(2, 30), (1, 50)]

        (base / "3").mkdir()
        child = stall(3)
    assert not Path(f"/proc/{child}").exists()
    assert len(list(cache.iterdir())) == 1


def test_a_reload_waits_for_the_compiler_until_its_deadline(scalers, tmp_path):
    base = tmp_path / "net"
    shutil.copytree(scalers[1], base / "1")

    def labelled(label):
        return {"name": "net", "base_path": str(base), "version_labels": [{"key": label, "value": 2}]}

    with Server(base, "--grpc-port=0", "--poll=0") as server, Client(server.grpc_address) as client:
        (base / "2").mkdir()
        os.mkfifo(base / "2/model.onnx")
        with refused(Code.DEADLINE_EXCEEDED):
            client.reload(labelled("late"), timeout=0.4)
        client.reload({"name": "net", "base_path": str(base)})
        (base / "2/model.onnx").unlink()
        save_scaler(base / "2/model.onnx", 6)
        client.reload(labelled("new"))
        assert client.gain("net", "new") == 6
        assert "'late'" not in server.log()


def test_a_label_moves_back_while_another_version_compiles(scalers, tmp_path):
    base = tmp_path / "net"
    for number in (1, 2):
        shutil.copytree(scalers[number], base / str(number))
    with Server(base, *FLAGS) as server, Client(server.grpc_address) as client:
        (base / "3").mkdir()
        os.mkfifo(base / "3/model.onnx")
        wait_until(lambda: "compiling" in server.log())
        for number in (2, 1):
            labels = [{"key": "stable", "value": number}]
            client.reload({"name": "net", "base_path": str(base), "version_labels": labels}, timeout=20)
            assert (client.gain(), client.gain("net", "stable")) == (2, number)


def test_a_signal_at_the_start_ends_the_compiler_too(tmp_path, cache):
    (tmp_path / "net/1").mkdir(parents=True)
    os.mkfifo(tmp_path / "net/1/model.onnx")
    with subprocess.Popen([SERVER, "serve", tmp_path / "net", "--port=0"]) as process:
        (child,) = wait_until(lambda: children(process))
        process.terminate()
        assert process.wait(60) == 0
    assert not Path(f"/proc/{child}").exists()
    assert not list(cache.iterdir())


def test_folders_that_hold_no_version_say_what_they_lack(tmp_path):
    with Server(f"--model_base_path={SAVED}/polymorphic") as server:
        assert f"numbered folder, such as {SAVED}/polymorphic/1" in server.log()
    (tmp_path / "net/1/variables").mkdir(parents=True)
    assert "no saved_model.pb" in refusal("serve", tmp_path / "net")


def test_what_cannot_be_compiled_is_refused_at_the_start(tmp_path):
    shutil.copytree(SAVED / "plain", tmp_path / "plain/1")
    assert "tf2onnx" in refusal("serve", tmp_path / "plain")
    (tmp_path / "two/1").mkdir(parents=True)
    for name in "ab":
        save_scaler(tmp_path / f"two/1/{name}.onnx", 1)
    assert "call the one to serve model.onnx" in refusal("serve", tmp_path / "two")
