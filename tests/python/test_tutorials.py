"""The tutorials of examples/python check their own results."""

import os
import sys

import pytest

from support import ROOT, execute

TUTORIALS = sorted((ROOT / "examples/python").glob("*.py"))


@pytest.mark.parametrize("script", TUTORIALS, ids=lambda path: path.stem)
def test_tutorial(script, tmp_path):
    execute(
        sys.executable, script, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(ROOT / "build/python")}
    )
