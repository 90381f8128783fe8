"""Checks the results of Ferrule and of each peer, times them in turn on one core, and reports."""

import argparse
import os
import re
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from contestants import BIN, Contestant, ferrule, time_in_turn
from report import Row, draw, table
from workloads import WORKLOADS, Workload, find_case, model_in

HERE = Path(__file__).resolve().parent
SMALL_LOOPS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000"


@dataclass
class Entry:
    """One way to run a workload. A column shows the fastest of its entries."""

    column: str
    command: list[str | Path]
    environment: dict[str, str] = field(default_factory=dict)


def peer_entries(folder: Path, function: str, further: bool) -> list[Entry]:
    exported, onnx, pt2 = (folder / f"model.{suffix}" for suffix in ("jaxexport", "onnx", "pt2"))
    script: list[str | Path] = [sys.executable, HERE / "peers.py"]
    entries = []
    if exported.exists():
        entries += [
            Entry("XLA", [*script, peer, exported, mode], {"XLA_FLAGS": flags})
            for peer in ("xla_direct", "xla_in_loop")
            for mode in (["main"] if function == "main" else ["jacfwd", "jacrev"])
            for flags in ("", SMALL_LOOPS)
        ]
    if function != "main":
        return entries
    if onnx.exists():
        entries.append(Entry("ONNX Runtime", [BIN / "ferrule_benchmark", "onnxruntime", onnx, function]))
    others = [
        ("IREE", "iree", exported),
        ("TVM", "tvm", onnx),
        ("OpenVINO", "openvino", onnx),
        ("AOTInductor", "aot_inductor", pt2),
    ]
    if further:
        entries += [
            Entry(name, [*script, peer, file, function]) for name, peer, file in others if file.exists()
        ]
    return entries


def measure(workload: Workload, folder: Path, scratch: Path, further: bool, versions: dict[str, str]) -> Row:
    np.savez(scratch / "in.npz", *workload.arrays(folder, "inputs"))
    running: list[tuple[str, Contestant]] = []

    def enter(column: str, contestant: Contestant) -> None:
        fault = contestant.failure or workload.fault(folder, scratch / "out.npz")
        if not fault:
            running.append((column, contestant))
            versions[column] = contestant.version
            return
        contestant.child.communicate()
        if column in ("Ferrule", "XLA", "ONNX Runtime"):
            sys.exit(f"{workload.label}: {column}: {fault}")
        print(f"{workload.label}: {column} is left out: {fault[:200]}", file=sys.stderr)

    enter("Ferrule", ferrule(model_in(folder), scratch, function=workload.function))
    for entry in peer_entries(folder, workload.function, further):
        enter(entry.column, Contestant(entry.command, scratch, entry.environment))
    row = Row(workload.label, {})
    for (column, _), time in zip(running, time_in_turn([each for _, each in running]), strict=True):
        row.times[column] = min(time, row.times.get(column, time))
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern for the workloads to time")
    parser.add_argument("--cases", type=Path, action="append", required=True, help="a folder of case folders")
    parser.add_argument("--quick", action="store_true", help="leave out IREE, TVM, OpenVINO and AOTInductor")
    parser.add_argument("--plot", type=Path, help="an SVG file to draw the ratios in")
    options = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    rows: list[Row] = []
    versions: dict[str, str] = {}
    for workload in (each for each in WORKLOADS if re.search(options.only, each.label)):
        if folder := find_case(options.cases, workload.case):
            with tempfile.TemporaryDirectory() as scratch:
                rows.append(measure(workload, folder, Path(scratch), not options.quick, versions))
            print(f"{workload.label}: {rows[-1].ratio:.2f}x", file=sys.stderr)
    print(table(rows, versions))
    if options.plot:
        options.plot.write_text(draw(rows))


if __name__ == "__main__":
    main()
