"""`Model.state`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ferrule import _core
from ferrule._arrays import DTYPES, Array, as_bits, with_type
from ferrule._core import Error
from ferrule._gpu import Gpu


class State(Mapping[str, Array]):
    """A model's resident arrays, by name: views on the CPU, and read-only copies from a GPU.

    On either, `state[name] = array` writes one.
    """

    def __init__(self, library: _core.Library, gpu: Gpu | None, ports: Sequence[Mapping[str, Any]]) -> None:
        self._library, self._gpu, self._ports = library, gpu, ports
        self._places = {name: place for place, name in enumerate(library.state_names())}

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __repr__(self) -> str:
        return f"<state {', '.join(self)}>" if self._gpu else repr(dict(self))

    def __getitem__(self, name: str) -> Array:
        place = self._places[name]
        if not self._gpu:
            return self._library.read_state(place)
        self._gpu.open()
        array = self._library.read_state(place)
        array.flags.writeable = False  # Writing into a copy would be lost without a word.
        return array

    def __setitem__(self, name: str, value: Any) -> None:
        self.update({name: value})

    def update(self, values: Mapping[str, Any]) -> None:
        """Writes these arrays. If one does not fit, it writes none."""
        arrays = {}
        for name, value in values.items():
            if name not in self._places:
                raise Error(f"the state has no array '{name}'; it has: {', '.join(self)}")
            port = self._ports[self._places[name]]
            array = with_type(value, port["type"], f"'{name}'")
            if array.shape != tuple(port["shape"]):
                raise Error(f"'{name}' must have the shape {tuple(port['shape'])}, but has {array.shape}")
            arrays[self._places[name]] = as_bits(array)
        for place, array in arrays.items():
            (self._gpu or self._library).write_state(place, array)

    def copy(self) -> dict[str, Array]:
        return dict(self)

    def _snapshot(self) -> dict[str, Array]:
        """What `update` needs to make a new model's state this one. It opens no GPU."""
        early = self._gpu.early_state() if self._gpu else None
        if early is None:
            return {name: array.copy() for name, array in self.items()}
        names = list(self)
        return {
            names[place]: array.view(DTYPES[self._ports[place]["type"]]) for place, array in early.items()
        }
