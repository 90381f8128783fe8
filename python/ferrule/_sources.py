"""A model as files that the compiler reads."""

import contextlib
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ferrule._core import Error
from ferrule._interface import Interface

Untrained = Literal["buffer", "frozen"]


@dataclass(frozen=True)
class Source:
    file: Path
    params: Path | None = None
    interface: Interface | None = None
    size_names: Mapping[str, str] = field(default_factory=dict)
    """The names of PyTorch's `Dim`s, by the INPUT_dimAXIS that those sizes have in a saved file."""
    untrained: Mapping[str, Untrained] = field(default_factory=dict)
    """The weights that the module's own framework would not train."""

    def dims_option(self, dims: Mapping[str, Sequence[int]] | None) -> dict[str, list[int]]:
        """A size answers to either name."""
        return {
            self.size_names.get(size, size): list(map(int, values)) for size, values in (dims or {}).items()
        }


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
