"""The report at the end of a run."""

import textwrap

from contents import DEVICES
from tasks import BUNDLE, PLAN, Record

PEERS = ["xla", "pytorch"]
NAMES = {"cuda": "CUDA", "opencl": "OpenCL", "xla": "XLA", "pytorch": "PyTorch", "driver": "CUDA's driver"}
FAULT_CHARACTERS = 6000  # For all together, so that the report stays short.


def faults(records: dict[str, Record]) -> dict[str, str]:
    return {task: record["fault"] for task, record in records.items() if record.get("fault")}


def ratio(records: dict[str, Record], device: str, name: str, measure: str = "microseconds") -> float | None:
    """Ferrule's speed over the faster peer's, if all were timed and right. A product's peer is cuBLAS."""
    peers = ["pytorch"] if PLAN.rows[name].kind == "product" else PEERS
    ours, *theirs = found = [records.get(f"time/{who}/{name}", {}) for who in [device, *peers]]
    if any(measure not in record or record["fault"] for record in found):
        return None
    return float(min(record[measure] for record in theirs) / ours[measure])


def ratios(records: dict[str, Record]) -> Record:
    return {
        name: {"target": row.target} | {device: ratio(records, device, name) for device in DEVICES}
        for name, row in PLAN.rows.items()
    }


def aligned(lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]) for first, *rest in lines
    )


def speeds(records: dict[str, Record]) -> str:
    def time_of(record: Record) -> str:
        if "microseconds" not in record:
            return "failed" if record else "-"
        return f"{'wrong ' if record['fault'] else ''}{record['microseconds']:,.1f}"

    def times(number: float | None) -> str:
        return "-" if number is None else f"{number:.3g}x"

    everyone = DEVICES + PEERS
    lines = [["", *(NAMES[who] for who in everyone), "Ratio", "Target", "", "Queued", "OpenCL's"]]
    for name, row in PLAN.rows.items():
        found, reached = (
            [records.get(f"time/{who}/{name}", {}) for who in everyone],
            ratio(records, "cuda", name),
        )
        verdict = "" if reached is None else "met" if reached >= row.target else "missed"
        others = [ratio(records, "cuda", name, "queued"), ratio(records, "opencl", name)]
        if any(found):
            figures = [times(reached), times(row.target), verdict, *map(times, others)]
            lines.append([row.label, *map(time_of, found), *figures])
    legend = (
        "Median microseconds of a call and a wait, from Python, with the arrays on the device.\n"
        "Ratio is Ferrule's speed under CUDA over the faster peer's, or for a product over PyTorch's.\n"
        "Queued is that ratio when many calls share a wait."
    )
    return f"{legend}\n{aligned(lines)}" if lines[1:] else ""


def checks(records: dict[str, Record], group: str) -> str:
    own = {task.partition("/")[2]: record for task, record in records.items() if task.startswith(f"{group}/")}
    if not own:
        return ""
    text = f"{NAMES[group]}: {len(own) - len(faults(own))} of {len(own)} passed"
    opened = sorted(
        (record["open_seconds"], name) for name, record in own.items() if "open_seconds" in record
    )
    if opened:
        runs = sum(record.get("runs_passed", 0) for record in own.values())
        slowest = ", ".join(f"{name} {seconds:.1f} s" for seconds, name in opened[:-5:-1])
        text += f", with {runs} of {sum(len(PLAN.cases[name].runs) for name in own)} runs"
        text += f". Opening the device took {opened[len(opened) // 2][0]:.1f} s at the median; {slowest}"
    return f"{text}."


def report(records: dict[str, Record], notes: list[str]) -> str:
    failed = faults(records)
    room = max(FAULT_CHARACTERS // max(len(failed), 1), 40)
    lines = [f"FAIL {task}: {textwrap.shorten(fault, room)}" for task, fault in failed.items()]
    if failed:
        lines.append(f"To debug one, as under compute-sanitizer: python3 {BUNDLE}/run.py --worker TASK")
    facts = {record[key] for record in records.values() for key in ("device", "version") if key in record}
    lines += [*notes, "; ".join(sorted(facts))]
    lines += [checks(records, group) for group in [*DEVICES, "driver"]]
    return "\n".join(filter(None, [*lines, speeds(records)]))
