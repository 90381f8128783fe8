"""The model file, reloads, policies and labels."""

import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.protobuf import text_format
from grpc_support import MESSAGES, UNPACKED, Client, Code, predict_request, refused, spec_of
from serve_support import Server, wait_until

from support import ferrule, refusal


@pytest.fixture
def base(scalers, tmp_path):
    """Each version has its number for a gain."""
    for gain, package in scalers.items():
        shutil.copytree(package, tmp_path / f"models/net/{gain}")
    return tmp_path / "models/net"


def model(base, policy=None, name="net", **labels):
    entries = [{"key": key, "value": value} for key, value in labels.items()]
    return {"name": name, "base_path": str(base), "model_version_policy": policy, "version_labels": entries}


def specific(*versions):
    return {"specific": {"versions": versions}}


def write_config(path, *models, **style):
    config = MESSAGES["Config"](model_config_list={"config": models})
    path.with_suffix(".new").write_text(text_format.MessageToString(config, **style))
    return path.with_suffix(".new").replace(path)


def serve_config(path, *flags):
    return Server(f"--model_config_file={path}", "--grpc-port=0", "--poll=0.02", *flags)


def live(client, name="net"):
    return [each.version for each in client.states(name) if each.state == 30]


def test_policies_and_labels_on_every_route(base, tmp_path):
    config = write_config(
        tmp_path / "models.config",
        model(base, specific(1, 2), stable=1, Canary=2),
        model(base, {"all": {}}, "every"),
        model(base, {"latest": {"num_versions": 2}}, "two"),
        model(base, None, "one", old=1),
    )
    with serve_config(config) as server, Client(server.grpc_address) as client:
        lists = {name: live(client, name) for name in ("net", "every", "two", "one")}
        assert lists == {"net": [2, 1], "every": [3, 2, 1], "two": [3, 2], "one": [3, 1]}
        assert [client.gain("net", version) for version in (None, 1, 2, "stable", "Canary")] == [
            2,
            1,
            2,
            1,
            2,
        ]
        assert [each.version for each in client.states("net", "stable")] == [1]
        for path, gain in (("", 2), ("/versions/1", 1), ("/labels/stable", 1), ("/LABELS/Canary", 2)):
            assert server.predict(f"net{path}", inputs=[[1, 1]]) == {"outputs": [[gain, gain]]}
        assert server.get("/v1/models/net/labels/stable/metadata")["model_spec"]["version"] == "1"
        x = {"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 1]}
        assert (
            server.post("/v2/models/net/versions/stable/infer", json={"inputs": [x]})["model_version"] == "1"
        )
        assert server.get("/v2/models/every")["versions"] == ["1", "2", "3"]
        assert (
            "has Canary, stable" in server.post("/v1/models/net/labels/canary:predict", status=400)["error"]
        )
        with refused(Code.NOT_FOUND, "Specific(net, 3)"):
            client.gain("net", 3)
        with refused(Code.INVALID_ARGUMENT, "version_label is empty"):
            client.prediction(predict_request(spec_of("net", ""), {}, UNPACKED))

        shutil.rmtree(base / "1")
        shutil.rmtree(base / "3")
        wait_until(lambda: live(client, "every") == live(client, "two") == [2] and client.gain("one") == 2)
        assert client.gain("net", "stable") == client.gain("one", "old") == 1


def test_the_file_is_read_again_and_a_broken_one_changes_nothing(base, tmp_path):
    config = write_config(tmp_path / "models.config", model(base, specific(1), stable=1))
    with serve_config(config) as server, Client(server.grpc_address) as client:
        good = write_config(
            config, model(base, specific(2), stable=2), model(base, None, "other")
        ).read_text()
        wait_until(lambda: "is in effect" in server.log())
        assert (client.gain("net", "stable"), client.gain("other"), live(client)) == (2, 3, [2])
        for text, words in (
            (good.replace("versions: 2", "versions: two"), "line 7: 'versions' must be a whole number"),
            (good[: good.index("version_labels")], "line 2: 'config' is never closed"),
            ("", "line 1: the file lacks 'model_config_list'"),
            (good.replace(str(base), "/absent", 1), "line 2: /absent holds no version of net"),
        ):
            config.write_text(text)
            wait_until(lambda words=words: f"stays: {config}: {words}" in server.log())
        config.unlink()
        wait_until(lambda: "stays: cannot read" in server.log())
        assert (client.gain("net", "stable"), client.gain("other")) == (2, 3)

        # The whole file waits for a version that a label needs.
        write_config(config, model(base, specific(2, 4), stable=4))
        wait_until(lambda: "line 2: the label 'stable' names version 4" in server.log())
        assert (client.gain("net", "stable"), client.gain("other")) == (2, 3)
        shutil.copytree(base / "1", base / "4")
        wait_until(lambda: "other is no longer served" in server.log())
        assert client.gain("net", "stable") == 1
        with refused(Code.NOT_FOUND):
            client.gain("other")


def test_a_file_that_is_away_for_a_while_undoes_no_reload(base, tmp_path):
    config = write_config(tmp_path / "models.config", model(base, specific(1)))
    with serve_config(config) as server, Client(server.grpc_address) as client:
        client.reload(model(base, specific(2, 4)))
        away = config.rename(tmp_path / "away")
        wait_until(lambda: "stays: cannot read" in server.log())
        away.rename(config)
        # The file is read as often as the folder.
        for gain in (3, 2):
            shutil.rmtree(base / "4", ignore_errors=True)
            shutil.copytree(base / str(gain), base / "4")
            wait_until(lambda gain=gain: client.gain() in (gain, 1))
            assert client.gain() == gain

        # A change that had yet to take effect is not forgotten.
        write_config(config, model(base, specific(5)))
        wait_until(lambda: "holds no version" in server.log())
        config.rename(away)
        wait_until(lambda: server.log().count("stays: cannot read") == 2)
        away.rename(config)
        shutil.copytree(base / "1", base / "5")
        wait_until(lambda: live(client) == [5])


def test_what_protobuf_prints_is_read(base, tmp_path):
    """Seeded names with any letters, in each style of protobuf's own printer."""
    generator = random.Random(0)
    letters = "a \"'\\\n\t#{}<>:;?\x01\x7fé漢😀0"
    config, style_names = tmp_path / "models.config", ("as_utf8", "as_one_line", "pointy_brackets")
    with serve_config(write_config(config)) as server, Client(server.grpc_address) as client:
        for turn in range(1, 9):
            name, label = ("".join(generator.choices(letters, k=12)) for _ in range(2))
            style = {key: bool(turn >> i & 1) for i, key in enumerate(style_names)}
            entry = model(base, specific(1, 3), name) | {"version_labels": [{"key": label, "value": 1}]}
            write_config(
                config, entry, use_short_repeated_primitives=turn % 3 == 0, force_colon=turn > 5, **style
            )
            wait_until(lambda turn=turn: server.log().count("is in effect") == turn)
            assert (client.gain(name), client.gain(name, label)) == (3, 1)


def test_a_file_as_people_write_it(base, tmp_path):
    text = f"""\ufeff# Ours.
        model_config_list: {{ config: [{{
          name: 'n' "\\x65\\164\\u00e9",  # Joined.
          base_path: '{base}/'; model_platform: "tensorflow", model_type: TENSORFLOW
          model_version_policy: {{ specific: {{ versions: [0x1, 002] }} }}
          version_labels [{{key: "a" value: 1}}, <key: "b", value: 2>]
        }}, ] }}"""
    config = tmp_path / "models.config"
    config.write_bytes(text.replace("}, ]", "}]").replace("\n", "\r\n").encode())
    with serve_config(config) as server, Client(server.grpc_address) as client:
        assert [client.gain("neté", label) for label in "ab"] == [1, 2]
    config.write_bytes(text.encode("utf-16"))
    assert "UTF-8" in refusal("serve", f"--model_config_file={config}")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("base_path: 'gs://bucket/net'", "gs://bucket/net: only local paths"),
        ("base_path: /models", "expected a number, a string in quotes or a message for 'base_path'"),
        ("base_path: \u201c/models\u201d", "plain quotes"),
        ("base_path: 'C:\\models'", "unknown escape"),
        ("base_path: '/models", "not closed"),
        ("base_path = '/models'", "expected ':'"),
        ("basepath: '/m'", "config has no field 'basepath'; it has: name, base_path"),
        ("base_path: '/m' base_path: '/n'", "given twice"),
        ("base_path: '/m' } config { name: 'net' base_path: '/n'", "two models are called 'net'"),
        ("base_path: '/m' model_version_policy { all {} latest {} }", "one policy"),
        ("base_path: '/m' model_version_policy { specific { versions: -1 } }", "whole number"),
        (
            "base_path: '/m' model_version_policy { specific { versions: 1 } } version_labels { key: 'a' }",
            "leaves",
        ),
        ("base_path: '/m' logging_config { sampling_config { sampling_rate: 0.1 } }", "not logged"),
        ("a {" * 100, "too deeply"),
    ],
)
def test_a_broken_file_stops_the_start_and_names_the_line(tmp_path, line, words):
    config = tmp_path / "models.config"
    config.write_text(f"model_config_list {{\n  config {{ name: 'net'\n    {line}\n  }}\n}}\n")
    message = refusal("serve", f"--model_config_file={config}")
    assert f"{config}: line 3: " in message
    assert words in message


def test_a_reload_is_made_whole_or_not_at_all(base, scalers, tmp_path):
    (base / "link").symlink_to(scalers[1])
    sibling = shutil.copytree(base / "1", tmp_path / "models/net2")
    (shutil.copytree(base / "1", base / "broken/1") / "libnet.so").write_bytes(b"")
    shutil.copytree(base / "1", base / "partly/2")
    (base / "partly/1").mkdir()
    with Server(base, "--grpc-port=0", "--poll=0") as server, Client(server.grpc_address) as client:
        client.reload(model(base, specific(1, 2), stable=1), model(base / "3", None, "other"))
        moved = model(base, specific(2), stable=2)
        for folder in (sibling, base / "link", base / "../net2", base / "absent/../link", "/", "/absent"):
            with refused(Code.PERMISSION_DENIED, "started with"):
                client.reload(moved, model(folder, None, "other"))
        for wrong, code, words in (
            (model(base / "absent", None, "other"), Code.NOT_FOUND, "holds no version"),
            (model(base / "broken", None, "other"), Code.INVALID_ARGUMENT, "checksum"),
            (model(base, None, "other", new=9), Code.FAILED_PRECONDITION, "'new' names version 9"),
            (model("s3://bucket", None, "other"), Code.INVALID_ARGUMENT, "local paths"),
            (model(base / "partly", specific(1, 2), "other"), Code.INVALID_ARGUMENT, "version 1 of other"),
            (moved, Code.INVALID_ARGUMENT, "two models"),
        ):
            with refused(code, words):
                client.reload(moved, wrong)
        assert (client.gain("net", "stable"), client.gain("other"), live(client)) == (1, 3, [2, 1])
        client.reload(moved)
        assert (client.gain("net", "stable"), live(client)) == (2, [2])


def test_a_new_label_may_wait_if_the_flag_allows_it(base, tmp_path):
    config = write_config(tmp_path / "models.config")
    flags = ["--allow_version_labels_for_unavailable_models", f"--model_base_path={base.parent}"]
    with serve_config(config, *flags) as server, Client(server.grpc_address) as client:
        client.reload(model(base, None, stable=1, next=4))
        with refused(Code.NOT_FOUND, "Specific(net, 4)"):
            client.gain("net", "next")
        with refused(Code.FAILED_PRECONDITION):
            client.reload(model(base, None, stable=4))
        shutil.copytree(base / "2", base / "4")
        wait_until(lambda: 4 in live(client))
        assert client.gain("net", "next") == 2


def test_no_call_fails_while_a_label_moves(base, tmp_path):
    config = write_config(tmp_path / "models.config", model(base, specific(1), stable=1))
    over = threading.Event()
    with serve_config(config) as server, Client(server.grpc_address) as client, ThreadPoolExecutor(2) as pool:

        def gains(ask):
            seen = set()
            while not over.is_set():
                seen.add(ask())
            return seen

        callers = [
            pool.submit(gains, lambda: client.gain("net", "stable")),
            pool.submit(gains, lambda: server.predict("net/labels/stable", inputs=[[1, 1]])["outputs"][0][0]),
        ]
        try:
            for number in (2, 3, 1) * 2:
                client.reload(model(base, specific(number), stable=number))
                assert client.gain("net", "stable") == number
        finally:
            over.set()
        assert [caller.result() for caller in callers] == [{1, 2, 3}] * 2


def test_the_file_lists_all_the_models(base):
    assert "add each DIR" in ferrule("serve", base, "--model_config_file=models.config", status=2).stderr
    assert "cannot read absent.config" in refusal("serve", "--model_config_file=absent.config")
