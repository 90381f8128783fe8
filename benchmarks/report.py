"""The benchmark's table and plot."""

import math
import re
import statistics
from dataclasses import dataclass
from html import escape
from pathlib import Path

COLUMNS = ["Ferrule", "XLA", "ONNX Runtime", "IREE", "OpenVINO", "AOTInductor"]


@dataclass
class Row:
    label: str
    times: dict[str, float]
    """In microseconds, by column."""

    @property
    def ratio(self) -> float:
        return min(self.times.get(peer, math.inf) for peer in ("XLA", "ONNX Runtime")) / self.times["Ferrule"]


def figure(number: float) -> str:
    """Three significant digits."""
    digits = 2 - math.floor(math.log10(number))
    return f"{round(number, digits):,.{max(digits, 0)}f}"


def cpu_name() -> str:
    facts = dict(re.findall(r"^(.*?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    return f"{facts.get('model name', 'An unnamed CPU')} (family {facts.get('cpu family', 'unknown')})"


def markdown(lines: list[list[str]]) -> str:
    """The first line is the heading."""
    rule = ["---", *["---:"] * (len(lines[0]) - 1)]
    return "".join(f"| {' | '.join(line)} |\n" for line in [lines[0], rule, *lines[1:]])


def mean_ratio(rows: list[Row]) -> str:
    return f"{figure(statistics.geometric_mean(row.ratio for row in rows))}x"


def table(rows: list[Row]) -> str:
    columns = [column for column in COLUMNS if any(column in row.times for row in rows)]
    lines = [["Workload", "Ratio", *columns]]
    for row in rows:
        times = [figure(row.times[column]) if column in row.times else "" for column in columns]
        lines.append([row.label, f"{figure(row.ratio)}x", *times])
    return markdown([*lines, ["Geometric mean", mean_ratio(rows), *[""] * len(columns)]])


def summary(rows: list[Row]) -> str:
    """How many rows reach each ratio, and which are the slowest."""
    ranked = sorted(rows, key=lambda row: row.ratio)
    bands = [("Under 1x", 0, 1), ("1x to 2x", 1, 2), ("2x to 5x", 2, 5), ("5x and over", 5, math.inf)]
    lines = [["Ratio", "Kernels", "The slowest of them"]]
    for name, low, high in bands:
        inside = [row for row in ranked if low <= row.ratio < high]
        lines.append(
            [name, str(len(inside)), ", ".join(f"{row.label} {figure(row.ratio)}x" for row in inside[:5])]
        )
    return markdown(lines) + f"\nThe geometric mean of all {len(rows)} is {mean_ratio(rows)}.\n"


def machine(versions: dict[str, str]) -> str:
    return f"{cpu_name()}; {', '.join(f'{name} {version}' for name, version in versions.items())}."


def draw(rows: list[Row]) -> str:
    """An SVG with a bar for each ratio, on a logarithmic axis."""
    left, decade, pitch = 300, 220, 20
    bottom = pitch * (len(rows) + 2)
    parts = [
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{left}" y="16">Speed over the faster of XLA and ONNX Runtime</text>',
    ]
    for tick in (1, 2, 5, 10, 20, 50):
        x = left + decade * math.log10(tick)
        parts.append(f'<path d="M{x:.0f} {pitch + 8}V{bottom}" stroke="#ccc"/>')
        parts.append(f'<text x="{x:.0f}" y="{bottom + 14}" text-anchor="middle">{tick}x</text>')
    for y, row in zip(range(2 * pitch, bottom, pitch), rows, strict=True):
        length = decade * math.log10(row.ratio)
        parts.append(f'<text x="{left - 30}" y="{y + 4}" text-anchor="end">{escape(row.label)}</text>')
        parts.append(f'<path d="M{left} {y}h{length:.0f}" stroke="#2a6f97" stroke-width="13"/>')
        parts.append(f'<text x="{left + max(length, 0) + 5:.0f}" y="{y + 4}">{figure(row.ratio)}x</text>')
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{bottom + pitch}"'
    return "\n".join([f'{opening} font-family="sans-serif" font-size="12">', *parts, "</svg>\n"])
