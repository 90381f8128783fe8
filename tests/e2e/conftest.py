import os

import pytest

from support import EXAMPLE, ferrule

# XLA's batched factorisations and transforms wait for its own pool of threads, and deadlock if they fill it.
os.environ["PJRT_NPROC"] = "1"


@pytest.fixture(scope="session")
def eos(tmp_path_factory):
    """The example's package. Tests leave it as it is."""
    package = tmp_path_factory.mktemp("packages") / "eos"
    ferrule("compile", EXAMPLE / "model.onnx", "-o", package)
    return package
