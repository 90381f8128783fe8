"""Checks and times the packages of this bundle. It needs NumPy, and JAX and PyTorch as peers."""

import argparse
import ctypes
import json
import os
import re
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import driver_checks
import rivals
import summary
from case_checks import check_case
from contents import DEVICES
from processes import RECORD, run_apart
from tasks import PLAN, Fault, Record, announce
from timings import time_row

# The share of the time by which each part must end. What one leaves over goes to the next.
ENDS = {"checks": 0.45, "cuda": 0.58, "xla": 0.76, "pytorch": 0.9, "opencl": 0.98}
# The share that one process may take, unless it is a peer's or a large program's.
ONE_CHECK, ONE_ROW = 0.25, 0.07


def probe_cuda() -> Record:
    version = ctypes.c_int()
    driver_checks.driver("cuInit", 0)
    driver_checks.driver("cuDriverGetVersion", ctypes.byref(version))
    return {"version": f"a driver for CUDA {version.value // 1000}.{version.value % 1000 // 10}"}


def probe_opencl() -> Record:
    count = ctypes.c_uint()
    if ctypes.CDLL("libOpenCL.so.1").clGetPlatformIDs(0, None, ctypes.byref(count)) or not count.value:
        raise Fault("it has no platform; OCL_ICD_FILENAMES can name a driver's library")
    return {}


def all_tasks(on_gpu: bool, scratch: Path) -> dict[str, Callable[[], Record | None]]:
    """In the order in which they start: CUDA before OpenCL, and large programs first."""
    tasks: dict[str, Callable[[], Record | None]] = {"probe/cuda": probe_cuda, "probe/opencl": probe_opencl}
    for device in DEVICES:
        for name in sorted(PLAN.cases, key=lambda name: not PLAN.cases[name].is_large):
            tasks[f"{device}/{name}"] = partial(check_case, device, name)
        for check, cases in driver_checks.CHECKS.items() if device == "cuda" else []:
            if on_gpu or check is not driver_checks.pytorch_tensors:
                tasks |= {f"driver/{check.__name__}/{x}": partial(check, x) for x in cases if x in PLAN.cases}
    makers = {device: partial(rivals.ferrule, device) for device in DEVICES}
    makers |= {"xla": partial(rivals.xla, on_gpu), "pytorch": partial(rivals.pytorch, on_gpu)}
    for who, make in makers.items():
        tasks |= {f"time/{who}/{name}": partial(time_row, make, who, name, scratch) for name in PLAN.rows}
    return tasks


def work(name: str, task: Callable[[], Record | None]) -> Record:
    announce(name)
    start = time.monotonic()
    try:
        record = task() or {}
    except (Fault, OSError) as fault:
        record = {"fault": str(fault)}
    except Exception as error:
        record = {"fault": f"{error!r:.1000}\n{''.join(traceback.format_tb(error.__traceback__, 8))}"}
    record["seconds"] = time.monotonic() - start
    print(RECORD + json.dumps([name, record]), flush=True)
    return record


class Run:
    def __init__(self, arguments: argparse.Namespace, scratch: Path) -> None:
        self.arguments, self.scratch = arguments, scratch
        self.options = ["--scratch", str(scratch), *(["--cpu-peers"] if arguments.cpu_peers else [])]
        self.start, self.seconds = time.monotonic(), arguments.minutes * 60
        self.records: dict[str, Record] = {}
        self.notes = list(PLAN.notes)
        self.lock = threading.Lock()

    def apart(self, tasks: list[str], part: str, share: float = 1) -> dict[str, Record]:
        left = self.start + ENDS[part] * self.seconds - time.monotonic()
        return run_apart(tasks, self.options, min(left, share * self.seconds), self.scratch)

    def keep(self, records: dict[str, Record]) -> None:
        """The file is written each time, in case the run is cut short."""
        with self.lock:
            self.records |= records
            for task, record in records.items():
                outcome = f"FAIL {task}: {record['fault']}" if record.get("fault") else f"ok   {task}"
                print(f"{time.monotonic() - self.start:4.0f} s {outcome}", flush=True)
            if file := self.arguments.json:
                found = {"tasks": self.records, "ratios": summary.ratios(self.records), "notes": self.notes}
                file.write_text(json.dumps(found, indent=1))

    def check(self, task: str) -> None:
        case = PLAN.cases.get(task.partition("/")[2])
        self.keep(self.apart([task], "checks", 1 if case and case.is_large else ONE_CHECK))

    def with_drivers(self, tasks: list[str]) -> list[str]:
        """Those whose driver answers. OpenCL's may be missing; CUDA's is a check."""
        for device, pattern in (("cuda", "(time/)?cuda/|driver/"), ("opencl", "(time/)?opencl/")):
            others = [task for task in tasks if not re.match(pattern, task)]
            if others != tasks:
                records = self.apart([f"probe/{device}"], "checks", ONE_CHECK)
                if fault := records[f"probe/{device}"].get("fault"):
                    tasks = others
                    self.notes.append(f"{summary.NAMES[device]} is left out: {fault}")
                self.keep({} if fault and device == "opencl" else records)
        return tasks

    def perform(self, tasks: list[str]) -> None:
        tasks = self.with_drivers(tasks)
        with ThreadPoolExecutor(self.arguments.jobs) as pool:
            list(pool.map(self.check, [task for task in tasks if not task.startswith("time/")]))
        for who in list(ENDS)[1:]:  # One at a time, with the GPU to itself.
            rows = [task for task in tasks if task.startswith(f"time/{who}/")]
            if who in DEVICES:
                for row in rows:
                    self.keep(self.apart([row], who, ONE_ROW))
            elif rows:  # A peer is slow to start.
                self.keep(self.apart(rows, who))


def set_environment(cpu_peers: bool) -> None:
    os.environ |= {"NVIDIA_TF32_OVERRIDE": "0", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    if cpu_peers:
        os.environ["JAX_PLATFORMS"] = "cpu"
    else:  # Containers often have NVIDIA's OpenCL library without the file that announces it.
        os.environ.setdefault("OCL_ICD_FILENAMES", "libnvidia-opencl.so.1")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="only the tasks whose name matches")
    parser.add_argument("--list", action="store_true", help="print the tasks' names")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write all findings here")
    parser.add_argument("--minutes", type=float, default=7.5, help="the most that the run may take")
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count() or 1, 16), help="checks at a time")
    parser.add_argument("--cpu-peers", action="store_true", help="for a rehearsal with no GPU")
    parser.add_argument(
        "--worker", nargs="+", metavar="TASK", help="run these in this process, with no limit"
    )
    parser.add_argument("--scratch", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    set_environment(arguments.cpu_peers)
    with tempfile.TemporaryDirectory(dir=arguments.scratch, ignore_cleanup_errors=True) as temporary:
        scratch = arguments.scratch or Path(temporary)
        tasks = all_tasks(not arguments.cpu_peers, scratch)
        chosen = [name for name in tasks if re.search(arguments.only, name) and not name.startswith("probe/")]
        if not chosen or set(arguments.worker or []) - set(tasks):
            parser.error("there is no such task; --list prints them")
        if arguments.list:
            print(*chosen, sep="\n")
            return 0
        if arguments.worker:
            return int(bool(summary.faults({name: work(name, tasks[name]) for name in arguments.worker})))
        if arguments.json:
            arguments.json.parent.mkdir(parents=True, exist_ok=True)
        run = Run(arguments, scratch)
        run.perform(chosen)
    failed = summary.faults(run.records)
    print(f"\n{summary.report(run.records, run.notes)}")
    print(f"{len(failed)} of {len(run.records)} tasks failed, in {time.monotonic() - run.start:.0f} s.")
    return int(bool(failed) or not run.records)


if __name__ == "__main__":
    sys.exit(main())
