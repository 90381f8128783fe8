import os

from support import ROOT

STAND_IN = ROOT / "build/cuda_stand_in"


def on_device(**settings):
    return {**os.environ, "LD_LIBRARY_PATH": str(STAND_IN), **settings}


def under_oclgrind(folder):
    """Oclgrind is then the only OpenCL device, and writes each fault that it finds to standard error."""
    (folder / "oclgrind.icd").write_text("/usr/lib/oclgrind/liboclgrind-rt-icd.so\n")
    checks = {f"OCLGRIND_{name}": "1" for name in ("DATA_RACES", "UNINITIALIZED", "CHECK_API")}
    # Its optimiser makes instructions that it cannot run.
    return {
        **os.environ,
        "OCL_ICD_VENDORS": str(folder),
        "OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable",
        **checks,
    }
