"""A model as files that the compiler reads."""

import contextlib
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ferrule._core import Error
from ferrule._interface import Interface


@dataclass(frozen=True)
class Source:
    file: Path
    params: Path | None = None
    interface: Interface | None = None


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """Its path would mean nothing to the user, so errors leave it out."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            yield Path(folder)
        except Error as error:
            error.args = (str(error).replace(f"{folder}/", ""),)
            raise


def is_instance(value: Any, module: str, name: str) -> bool:
    """Imports nothing: a framework that made `value` is loaded already."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))
