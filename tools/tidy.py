"""Runs clang-tidy on each of the project's sources in a finished build: tidy.py BUILD_FOLDER.

A source that passed is skipped until it, a header of the project's that it includes, its flags or the checks
change.
"""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TIDY = "clang-tidy-19"
SCOPE = ROOT / "tools/tidy_scope.cpp"


def build_plugin(build: Path) -> list[str]:
    """Gives the options that load it. It is checked too, as no target of the build has it."""
    version = subprocess.check_output([TIDY, "--version"])
    plugin = build / "tidy" / f"{hashlib.sha256(version + SCOPE.read_bytes()).hexdigest()}.so"
    options = [f"--load={plugin}", "--checks=ferrule-own-code-only"]
    if not plugin.exists():
        headers = subprocess.check_output(["llvm-config-19", "--includedir"], text=True).strip()
        flags = ["-std=c++20", "-isystem", headers]
        draft = plugin.with_suffix(".draft")
        subprocess.run(["clang++-19", *flags, "-shared", "-fPIC", SCOPE, "-o", draft], check=True)
        subprocess.run([TIDY, "--quiet", f"--load={draft}", options[1], SCOPE, "--", *flags], check=True)
        draft.rename(plugin)
    return options


def included_files(build: Path) -> dict[Path, list[Path]]:
    """For each compiled source, the files of the project that the compiler read for it."""
    listing = subprocess.run(["ninja", "-C", build, "-t", "deps"], capture_output=True, text=True, check=True)
    files = {}
    for block in listing.stdout.split("\n\n"):
        names = [line.strip() for line in block.splitlines()[1:]]
        paths = [(build / name).resolve() for name in names if "/usr/" not in name]
        for source in (path for path in paths if path.suffix in (".c", ".cpp")):
            files[source] = [path for path in paths if path.is_relative_to(ROOT) and path.is_file()]
    return files


def passes(build: Path, options: list[str], source: Path, command: str, inputs: list[Path]) -> bool:
    digest = hashlib.sha256(command.encode())
    for path in [ROOT / ".clang-tidy", SCOPE, source, *inputs]:
        digest.update(path.read_bytes())
    stamp = build / "tidy" / digest.hexdigest()
    if inputs and stamp.exists():
        return True
    done = subprocess.run(
        [TIDY, "--quiet", *options, "-p", build, source], capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        print(done.stdout or done.stderr, end="", flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    (build / "tidy").mkdir(exist_ok=True)
    entries = json.loads((build / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in entries}
    sources = sorted(source for source in commands if not source.is_relative_to(build))
    includes, options = included_files(build), build_plugin(build)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(
            pool.map(lambda s: passes(build, options, s, commands[s], includes.get(s, [])), sources)
        )
    print(f"clang-tidy: {sum(results)} of {len(results)} sources pass")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
