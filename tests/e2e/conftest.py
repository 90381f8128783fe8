import pytest

from support import EXAMPLE, ferrule


@pytest.fixture(scope="session")
def eos(tmp_path_factory):
    """The example's package. Tests leave it as it is."""
    package = tmp_path_factory.mktemp("packages") / "eos"
    ferrule("compile", EXAMPLE / "model.onnx", "-o", package)
    return package
