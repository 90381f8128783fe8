"""--threads and --profile."""

import json
import os

import numpy as np
import pytest
from routine_support import save_routines

from support import ROOT, call, execute, ferrule, fixed_addresses, node, refusal, save_model

WIDTH = 96


@pytest.fixture
def model(tmp_path):
    weights = {"w": np.random.default_rng(0).uniform(-0.2, 0.2, (WIDTH, WIDTH)).astype(np.float32)}
    nodes = [
        node("MatMul", ["x", "w"], ["a"], name="first"),
        node("Tanh", ["a"], ["b"]),
        node("MatMul", ["b", "w"], ["y"], name='sec"ond'),
    ]
    return save_model(tmp_path / "model.onnx", nodes, {"x": ["n", WIDTH]}, ["y"], weights)


def test_any_number_of_threads_gives_the_same_bits(tmp_path, model):
    for count in (1, 2, 5):
        ferrule("compile", model, "-o", tmp_path / f"with{count}", "--threads", str(count))
    for rows in (1, 49, 193, 1009):
        x = np.random.default_rng(rows).normal(size=(rows, WIDTH)).astype(np.float32)
        assert (
            len({call(tmp_path / f"with{count}", tmp_path, x=x)["y"].tobytes() for count in (1, 2, 5)}) == 1
        )


def test_routines_scans_and_scatters_are_shared_with_the_same_bits(tmp_path):
    x, want = save_routines(tmp_path / "model", 300)
    one, three = (call(tmp_path / "model", tmp_path, "--threads", count, x=x).popitem()[1] for count in "13")
    np.testing.assert_allclose(one, want, 1e-4, 1e-5)
    assert one.tobytes() == three.tobytes()


def test_pool_and_executor(tmp_path, model):
    ferrule("compile", model, "-o", tmp_path / "net", "--threads", "3")
    source = ROOT / "tests/e2e/targets/threaded_caller.c"
    execute("cc", source, "-I", ROOT / "include", "-o", tmp_path / "caller", "-pthread", "-ldl", "-lm")
    printed = execute(tmp_path / "caller", tmp_path / "net/libnet.so", "1000", str(WIDTH)).stdout
    assert printed.splitlines() == ["executor 1", "pool 3", "unloaded 1", "reloaded 3"]


def test_thread_sanitizer_finds_no_race_in_the_pool(tmp_path):
    (tmp_path / "pool.c").write_text(
        '#include "threads.c"\nconst uint8_t ferrule_flushes_subnormals = 0;\n'
        "__attribute__((destructor)) static void unload(void) { ferrule_stop_threads(); }\n"
    )
    clang = ["clang-19", "-fsanitize=thread", "-O1", "-g", "-I", ROOT / "include", "-I", ROOT / "runtime"]
    execute(*clang, "-ffreestanding", "-shared", "-fPIC", "pool.c", "-o", "pool.so", cwd=tmp_path)
    execute(*clang, ROOT / "tests/e2e/targets/pool_driver.c", "-o", "driver", cwd=tmp_path)
    words = [*fixed_addresses(), tmp_path / "driver", tmp_path / "pool.so"]
    assert execute(*words).stderr == ""
    hasty = os.environ | {"TSAN_OPTIONS": "halt_on_error=1 symbolize=0"}
    assert "data race" in execute(*words, "race", status=66, env=hasty).stderr


@pytest.mark.parametrize("count", ["0", "1000"])
def test_impossible_counts_are_refused(tmp_path, model, count):
    assert "from 1 to 256" in refusal("compile", model, "-o", tmp_path / "net", "--threads", count)


def test_profile_names_each_kernel_and_counts_its_operations(tmp_path, model):
    np.savez(tmp_path / "in.npz", x=np.ones((200, WIDTH), np.float32))
    report = json.loads(
        ferrule("bench", model, "--inputs", tmp_path / "in.npz", "--profile", "--json").stdout
    )
    first, second, rest = report["kernels"]
    assert "'first'" in first["name"] and "'sec\"ond'" in second["name"] and rest["name"] == "outside kernels"
    assert second["gflops"] * second["us"] * 1000 == pytest.approx(2 * 200 * WIDTH * WIDTH)
    assert first["us"] + second["us"] + rest["us"] == pytest.approx(report["total_us"])
