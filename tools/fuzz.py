"""Fuzzes the parsers with the build of the `fuzz` preset, and fails if an input breaks one.

Each target keeps its corpus, its log and its finds in build/fuzz/targets/TARGET, and a later run goes on
from there. A find that no longer breaks its target joins the corpus.
"""

import argparse
import hashlib
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fuzz_seeds import ROOT, SEEDS

BUILD = ROOT / "build/fuzz"
PACKAGES = BUILD / "packages"
LIMITS = ["-rss_limit_mb=2048", "-malloc_limit_mb=512", "-timeout=600"]  # The fuzzer times each input itself.


def run_fuzzer(fuzzer: Path, target: str, words: list[str | Path], log: Path) -> tuple[bool, float]:
    """Whether it ended well, and its seconds on the CPU."""
    with tempfile.TemporaryDirectory() as scratch, log.open("w") as output:
        # Naming the frames of each crash would take longer than finding it.
        settings = {
            "FERRULE_FUZZ_TARGET": target,
            "FERRULE_FUZZ_PACKAGES": str(PACKAGES),
            "TMPDIR": scratch,
            "ASAN_OPTIONS": "symbolize=0:malloc_context_size=0",
        }
        child = subprocess.Popen([fuzzer, *LIMITS, *words], env=os.environ | settings, stderr=output)
        _, child.returncode, usage = os.wait4(child.pid, 0)
    return child.returncode == 0, usage.ru_utime + usage.ru_stime


def add_seeds(target: str, corpus: Path) -> None:
    regressions = (ROOT / "tests/fuzz/regressions" / target).glob("*")
    for seed in [*SEEDS.get(target, list)(), *(path.read_bytes() for path in regressions)]:
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


def fuzz(fuzzer: Path, target: str, seconds: int) -> bool:
    folder = BUILD / "targets" / target
    corpus, finds, log = folder / "corpus", folder / "finds", folder / "log"
    corpus.mkdir(parents=True, exist_ok=True)
    finds.mkdir(exist_ok=True)
    add_seeds(target, corpus)
    for find in finds.iterdir():
        if run_fuzzer(fuzzer, target, [find], log)[0]:
            find.rename(corpus / find.name)
    start = time.monotonic()
    going_on = ["-fork=1", "-ignore_crashes=1", "-ignore_ooms=1", "-ignore_timeouts=1"]
    options = [
        f"-max_total_time={seconds}",
        f"-artifact_prefix={finds}/",
        "-report_slow_units=600",
        "-entropic_scale_per_exec_time=1",
    ]
    _, busy = run_fuzzer(fuzzer, target, [*going_on, *options, corpus], log)
    counts = re.findall(r"^#(\d+): cov: (\d+)", log.read_text(errors="replace"), re.MULTILINE)
    if not counts:
        print(f"{target}: the fuzzer did not run; see {log}", flush=True)
        return False
    found = sorted(finds.iterdir())
    print(
        f"{target}: {time.monotonic() - start:.0f} s ({busy:.0f} s on the CPU), {counts[-1][0]} inputs, "
        f"{counts[-1][1]} edges, {len(found)} finds",
        flush=True,
    )
    if found:
        settings = f"FERRULE_FUZZ_TARGET={target} FERRULE_FUZZ_PACKAGES={PACKAGES}"
        print(f"  to see one: {settings} {fuzzer} {' '.join(LIMITS)} {found[0]}", flush=True)
    return not found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="all, if none is named")
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many targets run at once")
    parser.add_argument("--fuzzer", type=Path, default=BUILD / "bin/ferrule_fuzz")
    options = parser.parse_args()
    known = subprocess.run([options.fuzzer], capture_output=True, text=True, check=True).stdout.split()
    if unknown := set(options.targets) - set(known):
        parser.error(f"there is no target {', '.join(sorted(unknown))}; the targets are {', '.join(known)}")
    for model in (ROOT / "tests/fuzz/served").iterdir():
        package = PACKAGES / model.stem
        subprocess.run([ROOT / "build/bin/ferrule", "compile", model, "-o", package], check=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        passed = list(
            pool.map(lambda name: fuzz(options.fuzzer, name, options.seconds), options.targets or known)
        )
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
