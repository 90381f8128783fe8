import sys

from support import ROOT, execute, ferrule

EXAMPLE = ROOT / "examples/streaming"


def test_the_streaming_example_follows_jax_with_no_system_call(tmp_path):
    execute(sys.executable, EXAMPLE / "export.py", tmp_path)
    ferrule("compile", "cell.jaxexport", "-o", "cell", "--state", "memory=result.memory", cwd=tmp_path)
    execute(
        "cc",
        "-Wall",
        "-Werror",
        "-I",
        "cell",
        EXAMPLE / "stream.c",
        "cell/libcell.a",
        "-o",
        "stream",
        cwd=tmp_path,
    )
    printed = execute(tmp_path / "stream", tmp_path / "signal.bin").stdout
    assert "the worst of 10000 calls" in printed and float(printed.split()[-1]) < 1e-5
