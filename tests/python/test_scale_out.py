import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from serve_support import make_package

from support import ROOT, execute, node

ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT / "build/python")}
WORKER = """
import sys, ferrule, numpy as np
model = ferrule.load(sys.argv[1])
print(model.flat(np.ones((1, 1024), np.float32))[0].sum(), flush=True)
input()
"""


def test_ray_workers_equal_one_process():
    script = ROOT / "examples/ray_scoring/score_table.py"
    report = execute(sys.executable, script, "--rows", "1000001", env=ENVIRONMENT).stdout
    assert re.search(r"1000001 rows were scored by [12] loads", report)


def shared_bytes(process, folder):
    """Of its read-only mappings of the folder's files, what is in memory and in another process too."""
    mappings = re.split(r"\n(?=[0-9a-f]+-)", Path(f"/proc/{process.pid}/smaps").read_text())
    ours = [text for text in mappings if str(folder) in text and text.split()[1].startswith("r-")]
    return 1024 * sum(map(int, re.findall(r"Shared_\w+: +(\d+)", "".join(ours))))


@pytest.mark.parametrize("where", ["embedded", "separate"])
def test_processes_share_the_weights(tmp_path, where):
    weights = np.random.default_rng(0).uniform(size=(1024, 2048)).astype(np.float32)
    nodes, flags = [node("MatMul", ["x", "w"], ["y"])], ["--weights", where]
    package = make_package(tmp_path / "net", nodes, {"x": ["n", 1024]}, ["y"], {"w": weights}, flags)
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": ENVIRONMENT, "text": True}
    # Both start before either has made the cache of packed weights.
    workers = [subprocess.Popen([sys.executable, "-c", WORKER, package], **options) for _ in range(2)]
    try:
        for worker in workers:
            assert float(worker.stdout.readline()) == pytest.approx(weights.sum(dtype=float), rel=1e-5)
        assert all(shared_bytes(worker, package) >= weights.nbytes for worker in workers)
    finally:
        for worker in workers:
            worker.communicate("\n")
