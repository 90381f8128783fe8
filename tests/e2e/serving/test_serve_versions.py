"""Numbered folders: what goes live, and what does not."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from serve_support import Server, make_scaler, wait_until

from support import FERRULE, ROOT, call, execute, ferrule, refusal


def gain_of(server):
    return server.predict("net", instances=[[1, 1]])["predictions"][0][0]


def states(server):
    return {int(each["version"]): each for each in server.get("/v1/models/net")["model_version_status"]}


def test_the_highest_version_is_live_and_removing_it_goes_back(scalers, tmp_path):
    base = tmp_path / "net"
    shutil.copytree(scalers[1], base / "9")
    shutil.copytree(scalers[3], base / "staging")
    with Server(base, "--poll", "0.02") as server:
        assert gain_of(server) == 1
        shutil.copytree(scalers[2], base / "10")
        wait_until(lambda: gain_of(server) == 2)
        assert [(number, each["state"]) for number, each in states(server).items()] == [
            (10, "AVAILABLE"),
            (9, "END"),
        ]
        assert server.metric('ferrule_live_version{model="net"}') == 10
        shutil.rmtree(base / "10")
        wait_until(lambda: gain_of(server) == 1)
        shutil.rmtree(base)
        shutil.copytree(scalers[3], base / "11", ignore=shutil.ignore_patterns("*.so"))
        wait_until(lambda: 11 in states(server))
        assert gain_of(server) == 1


def cut_short(path):
    os.truncate(path, path.stat().st_size - 5)


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[-1] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("libnet.so", cut_short, "partly copied"),
        ("libnet.so", flip_a_bit, "checksum"),
        ("libnet.so", os.remove, "libnet.so"),
        ("manifest.json", cut_short, "damaged"),
        ("manifest.json", os.remove, "manifest.json"),
        ("params.safetensors", cut_short, "params.safetensors"),
    ],
)
def test_a_broken_version_leaves_the_old_until_it_is_mended(scalers, tmp_path, name, damage, cause):
    base = tmp_path / "net"
    shutil.copytree(scalers[1], base / "1")
    damage(shutil.copytree(scalers[3], tmp_path / "broken") / name)
    with Server(base, "--poll", "0.02") as server:
        (tmp_path / "broken").rename(base / "2")
        failed = wait_until(lambda: states(server).get(2))
        assert (failed["state"], failed["status"]["error_code"]) == ("END", "INVALID_ARGUMENT")
        assert cause in failed["status"]["error_message"]
        assert gain_of(server) == 1
        assert server.metric("ferrule_failed_loads_total") == 1
        with Server(base) as restarted:
            assert gain_of(restarted) == 1
        shutil.copy(scalers[3] / name, base / "2")
        wait_until(lambda: gain_of(server) == 3)


def test_writing_into_the_live_package(scalers, tmp_path):
    package = shutil.copytree(scalers[1], tmp_path / "net")
    with Server(package, "--poll", "0.02") as server:
        os.truncate(package / "libnet.so", 0)
        wait_until(lambda: "is not loaded" in server.log())
        assert gain_of(server) == 1
        shutil.copytree(scalers[2], package, dirs_exist_ok=True)
        wait_until(lambda: gain_of(server) == 2)
        make_scaler(package, 5)
        wait_until(lambda: gain_of(server) == 5)


def test_writing_into_the_live_weights_and_their_cache(tmp_path):
    package, retrained = (
        make_scaler(tmp_path / name, gain, ["--weights", "separate"])
        for name, gain in (("net", 2), ("new", 3))
    )
    for each in (package, retrained):
        call(each, tmp_path, x=np.ones((1, 2), np.float32))
    (cache,) = package.glob("*.cache")
    with Server(package, "--poll", "0") as server:
        shutil.copytree(retrained, package, dirs_exist_ok=True)
        assert gain_of(server) == 2
        os.truncate(cache, 0)
        assert gain_of(server) == 2


def test_a_launch_line_of_tensorflow_serving_waits_for_its_base_path(scalers, tmp_path):
    flags = [
        "--enable_batching",
        "--enable_model_warmup=false",
        "--monitoring_config_file=/a b.txt",
        "--poll=0.02",
    ]
    with Server(f"--model_base_path={tmp_path}/models", "--model_name=net", *flags) as server:
        assert "--monitoring_config_file has no effect" in server.log()
        server.get("/v2/health/ready", status=400)
        shutil.copytree(scalers[2], tmp_path / "models/1")
        wait_until(lambda: server.send("GET", "/v2/health/ready", None).ok)
        assert gain_of(server) == 2
        assert "no labels" in server.post("/v1/models/net/labels/stable:predict", status=400)["error"]


def test_an_empty_folder_is_waited_for(scalers, tmp_path):
    (tmp_path / "net/lost+found").mkdir(parents=True)
    (tmp_path / "net/.hidden").touch()
    with Server(tmp_path / "net", "--poll", "0.02") as server:
        server.get("/v2/health/live")
        server.get("/v2/health/ready", status=400)
        server.post("/v1/models/net:predict", json={"instances": [[1, 1]]}, status=404)
        shutil.copytree(scalers[2], tmp_path / "net/1")
        wait_until(lambda: server.send("GET", "/v2/health/ready", None).ok)
        assert gain_of(server) == 2


def test_no_request_fails_and_nothing_leaks_while_versions_swap(scalers, tmp_path):
    base = tmp_path / "net"
    shutil.copytree(scalers[1], base / "0")
    script = tmp_path / "post.lua"
    script.write_text('wrk.method = "POST"\nwrk.body = \'{"instances": [[1, 1]]}\'\n')

    def swap_to(number):
        gain = number % 3 + 1
        shutil.copytree(scalers[gain], base / str(number))
        wait_until(lambda: gain_of(server) == gain)
        shutil.rmtree(base / str(number - 1))

    with Server(base, "--poll", "0.02") as server:
        url = f"http://{server.address}/v1/models/net:predict"
        words = ["wrk", "-t1", "-c64", "-d600s", "--timeout", "60s", "-s", script, url]
        with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as load:
            try:
                for number in range(1, 13):
                    swap_to(number)
            finally:
                load.send_signal(2)
            report = load.communicate()[0]
        assert int(re.search(r"(\d+) requests in", report)[1]) > 100
        assert "Non-2xx" not in report
        assert "Socket errors" not in report

        def loaded_libraries():
            with open(f"/proc/{server.process.pid}/maps") as maps:
                return {line.split()[4] for line in maps if "ferrule-package" in line}

        wait_until(lambda: len(loaded_libraries()) == 1)


def test_what_cannot_be_served_is_refused_at_the_start(scalers, tmp_path):
    assert "no such folder" in refusal("serve", tmp_path / "absent")
    assert "ferrule compile" in refusal("serve", ROOT / "examples/equation_of_state/model.onnx")
    assert "ferrule compile" in refusal("serve", ROOT / "examples")
    assert "--target" in refusal("serve", make_scaler(tmp_path / "arm", 1, ["--target", "aarch64"]))
    with Server(scalers[1]) as server:
        assert "--port" in refusal("serve", scalers[1], "--port", str(server.port))
    for words in ([], [scalers[1], scalers[1]], [scalers[1], scalers[2], "--model_name", "a"]):
        ferrule("serve", *words, status=2)


def test_a_package_for_a_newer_cpu_is_refused(tmp_path):
    package = make_scaler(tmp_path / "net", 1, ["--target", "x86-64-v4"])
    done = execute("qemu-x86_64", "-cpu", "Nehalem", FERRULE, "serve", package, "--port", "0", status=1)
    assert "needs an x86-64-v4 CPU" in done.stderr
