"""Checks one contestant of a row, and times it."""

import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from contents import DEVICES, arrays_in
from rivals import Rival
from tasks import BUNDLE, PLAN, Fault, Record, announce, require_bits, require_close

WARM_SECONDS = 0.3  # An idle GPU's clock is slow.
TIMED_SECONDS = 0.6
FEWEST_SAMPLES = 5
QUEUE_SECONDS = 0.005


def problem(name: str) -> tuple[list[Any], list[Any]]:
    """The inputs and the right outputs. Their rows are drawn at random from rows whose results are known."""
    row, random, others = PLAN.rows[name], np.random.default_rng(0), []
    if row.kind == "product":
        known, right = (random.uniform(-1, 1, (n, row.size)).astype(np.float32) for n in (512, row.size))
        others, results = [right], [(known.astype(np.float64) @ right).astype(np.float32)]
    else:
        (known,), results = (arrays_in(BUNDLE / "data" / name / f"{x}.npz") for x in ("inputs", "expected"))
    drawn = random.integers(len(known), size=row.size)
    return [known[drawn], *others], [result[drawn] for result in results]


def samples(rival: Rival, seconds: float, fewest: int, calls: int = 1) -> list[float]:
    """The microseconds a call, when so many calls are followed by a wait."""
    call, wait, clock, earlier = rival.call, rival.wait, time.perf_counter, range(calls - 1)
    times: list[float] = []
    end = clock() + seconds
    while len(times) < fewest or clock() < end:
        start = clock()
        for _ in earlier:
            call()
        wait(call())
        times.append((clock() - start) * 1e6 / calls)
    return times


def measure(rival: Rival) -> Record:
    samples(rival, WARM_SECONDS, 1)
    times = samples(rival, TIMED_SECONDS, FEWEST_SAMPLES)
    low, median, high = statistics.quantiles(times, n=4)
    calls = int(QUEUE_SECONDS * 1e6 / median)
    queued = statistics.median(samples(rival, TIMED_SECONDS / 3, 3, calls)) if calls > 1 else median
    return {"microseconds": median, "quartiles": [low, high], "samples": len(times), "queued": queued}


def time_row(make: Callable[[str, Sequence[Any]], Rival], who: str, name: str, scratch: Path) -> Record:
    """Ferrule's right results are kept in `scratch` for the peers. A wrong contestant is timed too."""
    row, (inputs, expected) = PLAN.rows[name], problem(name)
    rival = make(name, inputs)
    announce("the first call")
    results, fault = rival.results(), ""
    try:
        require_close("against the known results", results, expected, row.rtol, row.atol)
        if who in DEVICES:
            np.savez(scratch / f"{name}.{who}.npz", *results)
        for file in [] if who in DEVICES else sorted(scratch.glob(f"{name}.*.npz")):
            require_close(f"against Ferrule's {file.stem}", results, arrays_in(file), row.rtol, row.atol)
    except Fault as error:
        fault = str(error)
        announce(fault)
    announce("timing")
    record = rival.facts | measure(rival)
    if who in DEVICES and not fault:
        require_bits("a call after the timed ones against the first", rival.results(), results)
    return record | {"fault": fault}
