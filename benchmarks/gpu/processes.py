"""Runs tasks in processes with deadlines: a CUDA fault spoils its whole process, and a kernel may hang."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tasks import BUNDLE, Record

FEWEST_SECONDS = 3
LOG_LINES = 12
RECORD = "record: "


def run_apart(tasks: list[str], options: list[str], seconds: float, scratch: Path) -> dict[str, Record]:
    """Runs tasks in turn in one process, and gives a record for each, whatever happens."""
    if seconds < FEWEST_SECONDS:
        return {task: {"fault": "no time was left; choose it with --only"} for task in tasks}
    command = [sys.executable, "-X", "faulthandler", str(BUNDLE / "run.py"), *options, "--worker", *tasks]
    # Files, since reading a pipe could wait for ever.
    with tempfile.TemporaryFile(dir=scratch) as output, tempfile.TemporaryFile(dir=scratch) as log:
        start = time.monotonic()
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=log)
        try:
            ending = f"its process ended with code {child.wait(seconds)}"
        except subprocess.TimeoutExpired:
            ending = f"no answer in {time.monotonic() - start:.0f} s"
            child.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):  # One that is stuck in the driver stays.
                child.wait(2)
        lines, steps = (
            os.pread(file.fileno(), 1 << 26, 0).decode(errors="replace").splitlines()
            for file in (output, log)
        )
    records = dict(json.loads(line.partition(RECORD)[2]) for line in lines if RECORD in line)
    missing = [task for task in tasks if task not in records]
    for task in missing[:1]:
        records[task] = {"fault": "\n".join([f"{ending}, after:", *steps[-LOG_LINES:]]), "log": steps[-200:]}
    return records | {task: {"fault": f"its process ended at {missing[0]}"} for task in missing[1:]}
