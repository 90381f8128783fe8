"""The benchmark's table and plot."""

import math
import re
from dataclasses import dataclass
from html import escape
from pathlib import Path

COLUMNS = ["Ferrule", "XLA", "ONNX Runtime", "IREE", "TVM", "OpenVINO", "AOTInductor"]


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


def table(rows: list[Row], versions: dict[str, str]) -> str:
    columns = [column for column in COLUMNS if column in versions]
    lines = [["Workload", "Ratio", *columns]]
    for row in rows:
        times = [figure(row.times[column]) if column in row.times else "" for column in columns]
        lines.append([row.label, f"{figure(row.ratio)}x", *times])
    named = ", ".join(f"{column} {versions[column]}" for column in columns)
    return markdown(lines) + f"\n{cpu_name()}; {named}."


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
