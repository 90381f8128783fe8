"""The long checks of the code for GPUs, none of which needs one."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from device_support import on_device, under_oclgrind

from support import FERRULE, ROOT, SHARED, execute, ferrule, needs_shared

PTXAS = Path(os.environ.get("FERRULE_PTXAS", "ptxas"))
CASES = sorted(path.parent for kind in ("cases", "quantised") for path in SHARED.glob(f"{kind}/*/case.json"))
OTHERS = sorted(
    path.parent for kind in ("wrong", "refused", "programs") for path in SHARED.glob(f"{kind}/*/case.json")
)
PROGRAMS = [SHARED / "programs" / name for name in ("torax_step", "mjx_humanoid_64", "unet_128")]
# The suites that compare compiled code with the interpreter, for whatever target they are given.
SUITES = (
    "Products.*:Sums.*:Compiled*:Maps.*:RandomNetworks.*:InPlace.*:InlineMath.*:SeparateWeights.*:State.*"
)


def name_of(folder):
    return folder.name


def check_case(folder, device, environment):
    words = [SHARED / "run_cases.py", FERRULE, folder, f"--options=--device {device}"]
    assert " 0 failed" in long_run(sys.executable, *words, env=environment).stdout


def long_run(*words, env):
    done = subprocess.run(words, capture_output=True, text=True, env=env, timeout=3000)
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]
    return done


def unit_tests(pattern, environment):
    done = long_run(ROOT / "build/bin/ferrule_tests", f"--gtest_filter={pattern}", env=environment)
    assert re.search(r"PASSED  \] [1-9]", done.stdout)
    # Oclgrind's compiler counts its warnings aloud, even when told to give none.
    assert re.sub(r"\d+ warnings? generated.\n", "", done.stderr) == ""


def fill_pocls_cache(folder, scratch):
    """On some CPUs PoCL compiles a large program for longer than the two minutes that run_cases.py waits."""
    case = json.loads((folder / "case.json").read_text())
    model, inputs = folder / case["models"][0], folder / case["runs"][0]["inputs"]
    options = [*case.get("options", []), "--device", "opencl"]
    long_run(FERRULE, "compile", model, "-o", scratch / "package", *options, env=os.environ)
    long_run(FERRULE, "run", scratch / "package", "--inputs", inputs, "-o", scratch / "y.npz", env=os.environ)


@needs_shared
@pytest.mark.parametrize("folder", PROGRAMS + CASES, ids=name_of)
def test_case_on_pocl(folder, tmp_path):
    if folder in PROGRAMS:
        fill_pocls_cache(folder, tmp_path)
    check_case(folder, "opencl", os.environ)


@needs_shared
@pytest.mark.parametrize("folder", CASES + OTHERS, ids=name_of)
def test_case_on_the_stand_in(folder):
    """With the threads in reverse order, where the other tests have them forwards."""
    check_case(folder, "cuda", on_device(FERRULE_STAND_IN_BACKWARDS="1"))


def test_the_processors_suites_on_the_stand_in():
    unit_tests(SUITES, {**os.environ, "FERRULE_TEST_DEVICE": "cuda"})


@pytest.mark.parametrize("first", [100, 200])
def test_random_programs_on_pocl(first):
    unit_tests(
        "Devices/*Random*/opencl", {**os.environ, "FERRULE_FIRST_SEED": str(first), "FERRULE_SEEDS": "60"}
    )


@pytest.mark.parametrize("copies_inputs", [False, True])
def test_oclgrind_finds_no_fault(tmp_path, copies_inputs):
    """It cannot look for uninitialised reads in a call that copies inputs into the workspace."""
    environment = {**under_oclgrind(tmp_path), "FERRULE_SEEDS": "100"}
    if copies_inputs:
        del environment["OCLGRIND_UNINITIALIZED"]
    many = "*TooManyArguments/opencl"
    unit_tests(
        f"*Random*/opencl:{many}" if copies_inputs else f"Devices/*/opencl:-{many}:*AnyShape*", environment
    )


def test_oclgrind_finds_no_fault_in_networks(tmp_path):
    """Each has millions of terms, so there are few."""
    unit_tests("*AnyShape*/opencl", {**under_oclgrind(tmp_path), "FERRULE_SEEDS": "3"})


def check_ptx(folder, model, *flags):
    text = ferrule("inspect", model, "--device", "cuda", "--after", "device", *flags).stdout
    (folder / "kernels.ptx").write_text(text)
    for generation in ("sm_75", "sm_80", "sm_90"):
        report = execute(
            PTXAS, "-v", "-arch", generation, folder / "kernels.ptx", "-o", folder / "out"
        ).stderr
        assert text.count(".entry") == report.count("Compiling entry function")
        yield [
            name
            for name, spilled in re.findall(r"properties for (\S+)\n.* (\d+) bytes spill stores", report)
            if spilled != "0"
        ]


@needs_shared
@pytest.mark.parametrize("folder", CASES + PROGRAMS, ids=name_of)
def test_ptxas_takes_the_kernels(tmp_path, folder):
    case = json.loads((folder / "case.json").read_text())
    derived = sorted({run["function"] for run in case["runs"]} - {"main"})
    flags = case.get("options", []) + (["--derive", ",".join(derived)] if derived else [])
    for spilling in check_ptx(tmp_path, folder / case["models"][0], *flags):
        # A row of a large program may well need more than a thread's registers.
        assert spilling == [] or folder in PROGRAMS
