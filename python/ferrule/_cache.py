"""Compiled packages on disk, under a hash of all that went into them."""

import contextlib
import functools
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from ferrule import _core

MOST_BYTES = 2 << 30
KEY = re.compile("[0-9a-f]{64}")
# An ONNX tensor that lies in another file has an entry with this key, and then the file's name.
LOCATION = re.compile(rb"\x0a\x08location(?:\x12([\x00-\x7f]))?")


def folder() -> Path | None:
    """None if the cache is turned off, or cannot be written."""
    place = os.environ.get("FERRULE_CACHE_DIR")
    if place is None:
        place = os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "ferrule")
    with contextlib.suppress(OSError):
        os.makedirs(place, mode=0o700, exist_ok=True)
    return Path(place) if os.access(place, os.W_OK) else None


@functools.cache
def _compiler_and_cpu() -> str:
    library = _core.compiler_file().stat()
    first_cpu = Path("/proc/cpuinfo").read_text().split("\n\n")[0]
    traits = re.findall(r"^(?:model|flags|Features|CPU part).*", first_cpu, re.MULTILINE)
    return repr((_core.version, library.st_size, library.st_mtime_ns, traits))


def _files_of(model: Path) -> Iterator[Path | None]:
    """All that compiling may read. None stands for a file that cannot be told or read twice."""
    if model.is_dir():
        yield from sorted(path for path in model.rglob("*") if path.is_file())
    elif not model.is_file():
        yield None
    else:
        yield model
        data = _core.map_file(model).data
        names = {
            found[1] and os.fsdecode(bytes(data[found.end() : found.end() + found[1][0]]))
            for found in LOCATION.finditer(data)
        }
        for name in sorted(names, key=str):
            yield model.parent / name if name and os.path.isfile(model.parent / name) else None


def key_of(models: Sequence[Path], options: str) -> str | None:
    digest = hashlib.sha256((_compiler_and_cpu() + options).encode())
    for model in models:
        for file in _files_of(model):
            if file is None:
                return None
            digest.update(hashlib.sha256(_core.map_file(file).data).digest())
    return digest.hexdigest()


def discard(entry: Path) -> None:
    """Another process sees all of the entry, or nothing."""
    with contextlib.suppress(OSError):
        bin_ = Path(tempfile.mkdtemp(dir=entry.parent, prefix="."))
        try:
            entry.rename(bin_ / entry.name)
        finally:
            shutil.rmtree(bin_)


def trim(cache: Path) -> None:
    """Discards the entries that were used longest ago."""
    with contextlib.suppress(OSError):
        entries = [entry for entry in cache.iterdir() if KEY.fullmatch(entry.name)]
        total = 0
        for rank, entry in enumerate(sorted(entries, key=os.path.getmtime, reverse=True)):
            total += sum(file.stat().st_size for file in entry.rglob("*"))
            if total > MOST_BYTES and rank > 0:
                discard(entry)
