"""Checks the results of Ferrule and of each peer, times them in turn on one core, and reports."""

import argparse
import importlib.metadata
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from contestants import BIN, Contestant, ferrule, time_in_turn
from report import Row, draw, machine, summary, table
from workloads import NARROW_MODELS, NETWORKS_AND_LOOPS, Workload, all_in, found, model_in

HERE = Path(__file__).resolve().parent
SMALL_LOOPS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000"


@dataclass
class Entry:
    """One way to run a workload. A column shows the fastest of its entries."""

    column: str
    command: list[str | Path]
    environment: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Group:
    """The rows of one table."""

    title: str
    workloads: list[tuple[Workload, Path]]
    tries_all: bool = False
    """Whether XLA is also timed inside a compiled loop, and the further peers run."""
    seconds_each: float = 1.5
    report: Callable[[list[Row]], str] = table
    may_saturate: bool = False
    """Whether ONNX Runtime is timed even if its results are wrong, as its default sums of bytes can be."""


def onnx_runtime_library() -> Path:
    """The wheel's, which is the newest."""
    files = importlib.metadata.files("onnxruntime") or []
    return next(Path(file.locate()) for file in files if file.name.startswith("libonnxruntime.so"))


def peer_entries(folder: Path, function: str, in_loop: bool, further: bool) -> list[Entry]:
    exported, pt2 = folder / "model.jaxexport", folder / "model.pt2"
    onnx = min(folder.glob("*.onnx"), key=lambda path: path.stem != "model", default=folder / "model.onnx")
    script: list[str | Path] = [sys.executable, HERE / "peers.py"]
    entries = []
    if exported.exists():
        entries += [
            Entry("XLA", [*script, peer, exported, mode], {"XLA_FLAGS": flags})
            for peer in (("xla_direct", "xla_in_loop") if in_loop else ("xla_direct",))
            for mode in (["main"] if function == "main" else ["jacfwd", "jacrev"])
            for flags in ("", SMALL_LOOPS)
        ]
    if function != "main":
        return entries
    if onnx.exists():
        entries.append(
            Entry("ONNX Runtime", [BIN / "ferrule_benchmark", "onnxruntime", onnx, onnx_runtime_library()])
        )
    others = [
        ("IREE", "iree", exported),
        ("OpenVINO", "openvino", onnx),
        ("AOTInductor", "aot_inductor", pt2),
    ]
    if further:
        entries += [
            Entry(name, [*script, peer, file, function]) for name, peer, file in others if file.exists()
        ]
    return entries


def measure(
    group: Group, workload: Workload, folder: Path, scratch: Path, further: bool, versions: dict[str, str]
) -> Row:
    np.savez(scratch / "in.npz", *workload.arrays(folder, "inputs"))
    running: list[tuple[str, Contestant]] = []

    def enter(column: str, contestant: Contestant) -> None:
        fault = contestant.failure or workload.fault(folder, scratch / "out.npz")
        if fault and group.may_saturate and column == "ONNX Runtime" and not contestant.failure:
            print(f"{workload.label}: {column} is timed, though {fault}", file=sys.stderr)
            fault = ""
        if not fault:
            running.append((column, contestant))
            versions[column] = contestant.version
            return
        contestant.child.communicate()
        if column in ("Ferrule", "XLA", "ONNX Runtime"):
            sys.exit(f"{workload.label}: {column}: {fault}")
        print(f"{workload.label}: {column} is left out: {fault[:200]}", file=sys.stderr)

    enter("Ferrule", ferrule(model_in(folder), scratch, function=workload.function))
    for entry in peer_entries(folder, workload.function, group.tries_all, group.tries_all and further):
        enter(entry.column, Contestant(entry.command, scratch, entry.environment))
    row = Row(workload.label, {})
    for (column, _), time in zip(
        running, time_in_turn([each for _, each in running], group.seconds_each), strict=True
    ):
        row.times[column] = min(time, row.times.get(column, time))
    return row


def find_groups(cases: list[Path], scratch: Path, only: str) -> Iterator[Group]:
    """The programs, the kernels and the script for the idioms lie beside the first folder of cases."""
    shared = cases[0].parent
    yield Group("Real programs", all_in(shared / "programs"))
    yield Group("Networks and loops", found(cases, NETWORKS_AND_LOOPS), tries_all=True)
    yield Group("Narrow numbers", found(cases, NARROW_MODELS), may_saturate=True)
    if (shared / "idioms.py").exists():
        subprocess.run([sys.executable, shared / "idioms.py", scratch], check=True)
    kernels = all_in(shared / "kernels") + all_in(scratch)
    yield Group("Everyday kernels", kernels, seconds_each=0.3, report=table if only else summary)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern for the workloads to time")
    parser.add_argument("--cases", type=Path, action="append", required=True, help="a folder of case folders")
    parser.add_argument("--quick", action="store_true", help="leave out IREE, OpenVINO and AOTInductor")
    parser.add_argument("--plot", type=Path, help="an SVG file to draw the ratios in")
    options = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    plotted: list[Row] = []
    versions: dict[str, str] = {}
    with tempfile.TemporaryDirectory() as idioms:
        for group in find_groups(options.cases, Path(idioms), options.only):
            rows: list[Row] = []
            for workload, folder in group.workloads:
                if re.search(options.only, workload.label):
                    with tempfile.TemporaryDirectory() as scratch:
                        rows.append(
                            measure(group, workload, folder, Path(scratch), not options.quick, versions)
                        )
                    print(f"{workload.label}: {rows[-1].ratio:.2f}x", file=sys.stderr)
            if rows:
                print(f"{group.title}\n\n{group.report(rows)}", flush=True)
            plotted += rows if group.report is table else []
    print(machine(versions))
    if options.plot:
        options.plot.write_text(draw(plotted))


if __name__ == "__main__":
    main()
