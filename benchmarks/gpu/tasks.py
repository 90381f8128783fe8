"""What the bundle's checks and timings share: its files, faults, and comparisons."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from contents import Plan

BUNDLE = Path(__file__).resolve().parent
PLAN = Plan.read(BUNDLE)

Record = dict[str, Any]
"""What a task found. It failed if this has a `fault`."""


class Fault(Exception):
    pass


def announce(step: str) -> None:
    """The last steps are shown if the process crashes or hangs."""
    print(step, file=sys.stderr, flush=True)


def describe(index: int, got: Any, want: Any, same: Any) -> str:
    wrong = np.argwhere(~np.atleast_1d(same))
    got, want = np.atleast_1d(got), np.atleast_1d(want)
    with np.errstate(all="ignore"):
        largest = np.max(abs(got.astype(complex) - want.astype(complex))[~np.atleast_1d(same)])
    return (
        f"output {index}, {got.dtype}{list(got.shape)}, differs in {len(wrong)} places "
        f"by up to {largest:.3g}, from {wrong[0].tolist()} ({got[*wrong[0]]!s} for {want[*wrong[0]]!s}) "
        f"to {wrong[-1].tolist()}"
    )


def require_same(what: str, got: Sequence[Any], want: Sequence[Any], agree: Any) -> None:
    if len(got) != len(want):
        raise Fault(f"{what}: {len(got)} outputs for {len(want)}")
    faults = []
    for index, (a, b) in enumerate(zip(got, want, strict=True)):
        if (a.dtype, a.shape) != (b.dtype, b.shape):
            faults.append(f"output {index} is {a.dtype}{list(a.shape)} for {b.dtype}{list(b.shape)}")
        elif not np.all(same := agree(a, b)):
            faults.append(describe(index, a, b, same))
    if faults:
        more = f"; {len(faults) - 1} more of the {len(got)} outputs differ" if faults[1:] else ""
        raise Fault(f"{what}: {faults[0]}{more}")


def require_close(what: str, got: Sequence[Any], want: Sequence[Any], rtol: float, atol: float) -> None:
    def agree(a: Any, b: Any) -> Any:
        return np.isclose(a, b, rtol, atol, equal_nan=True) if b.dtype.kind in "fc" else a == b

    require_same(what, got, want, agree)


def require_bits(what: str, got: Sequence[Any], want: Sequence[Any]) -> None:
    require_same(what, got, want, lambda a, b: a.view(f"V{a.itemsize}") == b.view(f"V{b.itemsize}"))
