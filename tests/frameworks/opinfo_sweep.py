"""Runs what opinfo_exports.py wrote, and compares with PyTorch's results. It needs no PyTorch.

usage: opinfo_sweep.py FERRULE FOLDER [PATTERN [FLAG...]]
"""

import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

LEAST_SHARE = 0.95
PLAIN_FORMS = ["f32", "i64", "c64"]


def difference(got, want, own_error):
    """A float may be off by what `--expect` allows, and by ten times PyTorch's own worst error up to 0.01."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"{got.dtype}{got.shape}, not {want.dtype}{want.shape}"
    if want.dtype.kind in "fc":
        differs = ~np.isclose(got, want, 1e-4, 1e-5 + min(10 * own_error, 1e-2), equal_nan=True)
    else:
        differs = got != want
    return f"{got[differs][:4]}, not {want[differs][:4]}, in {want.shape}" if differs.any() else None


def outcome(ferrule, stem, flags, out):
    words = [ferrule, "run", f"{stem}.pt2", "--inputs", f"{stem}.in.npz", "-o", out, *flags]
    done = subprocess.run(words, capture_output=True, text=True)
    if done.returncode != 0:
        return "refused" if done.returncode == 1 else "wrong", " ".join(done.stderr.split())
    stored = dict(np.load(f"{stem}.want.npz"))
    errors, expected = stored.pop("errors"), list(stored.values())
    results = list(np.load(out).values())
    if len(results) != len(expected):
        return "wrong", f"{len(results)} results, not {len(expected)}"
    for i, parts in enumerate(zip(results, expected, errors, strict=True)):
        if text := difference(*parts):
            return "wrong", f"result {i}: {text}"
    return "right", ""


def main(ferrule, folder, pattern="", *flags):
    counts = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as scratch:
        for path in sorted(Path(folder).glob("*.want.npz")):
            name = path.name.removesuffix(".want.npz")
            if re.search(pattern, name):
                verdict, text = outcome(ferrule, path.with_name(name), flags, f"{scratch}/out.npz")
                counts[name.split("@")[1]][verdict] += 1
                if text:
                    print(verdict, name, text.replace(f"{path.with_name(name)}.pt2", ""), flush=True)
    for form, count in counts.items():
        print(f"{form}: {count['right']} of {count.total()} right, {count['wrong']} wrong")
    return not counts or any(
        count["wrong"] or (form in PLAIN_FORMS and count["right"] < LEAST_SHARE * count.total())
        for form, count in counts.items()
    )


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
