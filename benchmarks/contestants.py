"""Runs contestants as processes, and times them in turn, so that a busy spell meets all alike."""

import os
import statistics
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

BIN = Path(__file__).resolve().parent.parent / "build/bin"
FEWEST_ROUNDS, MOST_ROUNDS = 7, 41

Words = Sequence[str | Path]


class Contestant:
    """Speaks as main.cpp describes. It reads in.npz in `scratch`, and has written out.npz once it is made."""

    def __init__(self, command: Words, scratch: Path, environment: dict[str, str] | None = None) -> None:
        with (scratch / "errors").open("w") as errors:
            self.child = subprocess.Popen(
                [*command, scratch / "in.npz", scratch / "out.npz"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                env=os.environ | (environment or {}),
            )
        self.version = self.answer()
        last_words = (scratch / "errors").read_text().strip().rpartition("\n")[2]
        self.failure = "" if self.version else last_words or "it crashed"

    def answer(self) -> str:
        assert self.child.stdout
        return str(self.child.stdout.readline().strip())

    def take_turn(self) -> float:
        print(file=self.child.stdin, flush=True)
        return float(self.answer())


def compile_model(model: Path, package: Path, *flags: str) -> None:
    subprocess.run(
        [BIN / "ferrule", "compile", model, "-o", package, *flags], check=True, capture_output=True
    )


def ferrule(
    model: Path, scratch: Path, *flags: str, function: str = "main", compiler: str = ""
) -> Contestant:
    """With a `compiler`, it is C source that this builds."""
    package = scratch / f"package{len(list(scratch.iterdir()))}"
    derive = [] if function == "main" else ["--derive", function]
    compile_model(model, package, *flags, *derive, *(["--emit", "c"] if compiler else []))
    return Contestant([BIN / "ferrule_benchmark", "ferrule", package, function], scratch, {"CC": compiler})


def time_in_turn(contestants: Sequence[Contestant], seconds_each: float = 1.5) -> list[float]:
    """The median microseconds a call of each; they then stop."""
    deadline = time.monotonic() + seconds_each * len(contestants)
    rounds: list[list[float]] = []
    while len(rounds) < (MOST_ROUNDS if time.monotonic() < deadline else FEWEST_ROUNDS):
        rounds.append([contestant.take_turn() for contestant in contestants])
    for contestant in contestants:
        contestant.child.communicate()
    return [statistics.median(times) for times in zip(*rounds, strict=True)]
