"""Compiles that are killed or meet a full disk, and packages that were copied in part."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import zlib

import numpy as np
import pytest

from support import FERRULE, ROOT, contents, execute, ferrule, node, refusal, save_model


@pytest.fixture(scope="module")
def preload(tmp_path_factory):
    library = tmp_path_factory.mktemp("mock") / "failing_disk.so"
    execute(
        "cc",
        "-D_GNU_SOURCE",
        "-shared",
        "-fPIC",
        ROOT / "tests/e2e/command/failing_disk.c",
        "-o",
        library,
        "-ldl",
    )
    return str(library)


class Replacement:
    """A package, and the compile that would replace it with one of other weights."""

    def __init__(self, folder):
        self.package = folder / "out/net"
        for scale, name in enumerate(["old", "new"], 1):
            weights = {"w": np.full(5000, scale, "f")}
            model = save_model(
                folder / "m.onnx", [node("Mul", ["x", "w"], ["y"])], {"x": [1]}, ["y"], weights
            )
            self.words = [FERRULE, "compile", model, "--name", "net", "--weights", "separate", "-o"]
            execute(*self.words, folder / name)
        self.earlier, self.old, self.new = folder / "old", contents(folder / "old"), contents(folder / "new")
        self.words.append(self.package)

    def reset(self):
        shutil.rmtree(self.package, ignore_errors=True)
        shutil.copytree(self.earlier, self.package)

    def attempts(self, preload, stride=1, **settings):
        """Each compile is struck at a later moment, until one is through before it."""
        for moment in itertools.count(1, stride):
            self.reset()
            mock = {"LD_PRELOAD": preload, "FAIL_AT": str(moment)} | {k: str(v) for k, v in settings.items()}
            # A shell starts its background jobs with SIGINT ignored.
            done = execute(
                "env", "--default-signal", *(f"{k}={v}" for k, v in mock.items()), *self.words, status=None
            )
            if done.stdout != "reached":
                assert moment > 20 and done.returncode == 0 and contents(self.package) == self.new
                return
            yield done

    def neighbours(self):
        return [path for path in self.package.parent.iterdir() if path != self.package]


@pytest.fixture
def replacement(tmp_path):
    return Replacement(tmp_path)


def test_a_full_disk_gives_a_message_and_leaves_the_earlier_package(replacement, preload):
    for done in replacement.attempts(preload, FAIL_EXCHANGE=1):
        assert done.returncode == 1, done.stderr
        assert f"{replacement.package}: " in done.stderr and "No space left" in done.stderr
        assert ".ferrule" not in done.stderr
        assert contents(replacement.package) == replacement.old and not replacement.neighbours()


@pytest.mark.parametrize("blocks", [0, 1, 10, 30, 39])
def test_a_limit_on_files_is_a_full_disk(replacement, blocks):
    replacement.reset()
    done = execute("sh", "-c", f'ulimit -f {blocks}; exec "$@"', "sh", *replacement.words, status=1)
    assert "File too large" in done.stderr
    assert contents(replacement.package) == replacement.old and not replacement.neighbours()


@pytest.mark.parametrize(
    ("number", "stride", "is_nfs"),
    [(signal.SIGKILL, 2, 0), (signal.SIGINT, 5, 0), (signal.SIGTERM, 1, 1), (signal.SIGKILL, 1, 1)],
)
def test_a_killed_compile_leaves_a_whole_package(replacement, preload, number, stride, is_nfs):
    seen = []
    for done in replacement.attempts(preload, stride, FAIL_SIGNAL=int(number), FAIL_EXCHANGE=is_nfs):
        assert done.returncode == -number
        assert replacement.package.exists() or (is_nfs and number == signal.SIGKILL)
        # Even a compile that fails tidies up.
        refusal("compile", "absent.onnx", "-o", replacement.package)
        seen.append([replacement.old, replacement.new].index(contents(replacement.package)))
        for left in replacement.neighbours():  # Killed before it had its lock, so before it wrote anything.
            assert not any(path.stat().st_size for path in left.iterdir())
            shutil.rmtree(left)
    assert seen == sorted(seen) and set(seen) == {0, 1}


def test_only_abandoned_staging_is_cleared(replacement, preload):
    replacement.reset()
    mock = {"LD_PRELOAD": preload, "FAIL_AT": "8", "FAIL_SIGNAL": str(int(signal.SIGSTOP))}
    with subprocess.Popen(replacement.words, env=os.environ | mock, stdout=subprocess.DEVNULL) as paused:
        try:
            os.waitpid(paused.pid, os.WUNTRACED)
            (live,) = replacement.neighbours()
            foreign, ancient = (live.with_name(f".ferrule-staging-{end}") for end in ("aaaaaa", "bbbbbb"))
            for folder in (foreign, ancient):
                (folder / "package").mkdir(parents=True)
                (folder / "lock_of_another_host").touch()
            os.utime(ancient, (0, 0))
            execute(*replacement.words)
            assert set(replacement.neighbours()) == {live, foreign}
        finally:
            paused.send_signal(signal.SIGCONT)
    assert paused.returncode == 0 and contents(replacement.package) == replacement.new


def test_a_truncated_library_is_refused(eos, tmp_path):
    package = shutil.copytree(eos, tmp_path / "eos")
    whole = (eos / "libeos.so").read_bytes()
    np.savez(tmp_path / "in.npz", np.zeros((1, 2), "f"))
    for length in [0, 3, 40, 100, 700, *range(4096, len(whole), len(whole) // 6), len(whole) - 1]:
        (package / "libeos.so").write_bytes(whole[:length])
        message = refusal("run", package, "--inputs", tmp_path / "in.npz")
        assert str(package) in message and "damaged" in message and ("truncated" in message or length < 6)


def test_the_manifest_has_the_checksum_of_the_library(eos, tmp_path):
    library = (eos / "libeos.so").read_bytes()
    manifest = json.loads((eos / "manifest.json").read_text())
    assert manifest.pop("shared_library") == {"bytes": len(library), "crc32": zlib.crc32(library)}

    older = shutil.copytree(eos, tmp_path / "eos")
    (older / "manifest.json").write_text(json.dumps(manifest))
    np.savez(tmp_path / "in.npz", np.zeros((1, 2), "f"))
    ferrule("run", older, "--inputs", tmp_path / "in.npz")
    assert "log_energy" in ferrule("inspect", older).stdout

    model = ROOT / "examples/equation_of_state/model.onnx"
    ferrule("compile", model, "-o", older, "--target", "cortex-m7")
    for target in (model, older):
        assert "shared_library" not in json.loads(ferrule("inspect", target, "--json").stdout)
