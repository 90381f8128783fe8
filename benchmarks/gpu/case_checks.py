"""Checks the runs of a case against the results of the framework that exported it."""

import time

from calls import Call, Model
from contents import arrays_in
from tasks import BUNDLE, PLAN, Fault, Record, announce, require_bits, require_close

OTHER_POISON = 0x55


def check_run(model: Model, name: str, run: dict[str, str]) -> None:
    case, data = PLAN.cases[name], BUNDLE / "data" / name
    call = Call(model, run["function"], arrays_in(data / run["inputs"]))
    first = call.run()
    require_close(
        f"against {run['expected']}", first, arrays_in(data / run["expected"]), case.rtol, case.atol
    )
    announce("it is right; calling again")
    require_bits("a second call against the first", call.run(OTHER_POISON), first)
    model.check(call.launch_with_host_arrays())
    require_bits("host arrays against device arrays", call.host_outputs, first)


def check_case(device: str, name: str) -> Record:
    model = Model(device, name)
    runs, faults, start = PLAN.cases[name].runs, [], time.perf_counter()
    for run in runs:
        label = f"{run['function']} on {run['inputs']}"
        announce(label)
        try:
            check_run(model, name, run)
        except Fault as fault:
            faults.append(f"{label}: {fault}")
            announce(faults[-1])
    return {
        "fault": "\n".join(faults),
        "device": model.device_name,
        "runs_passed": len(runs) - len(faults),
        "open_seconds": model.open_seconds,
        "run_seconds": time.perf_counter() - start,
    }
