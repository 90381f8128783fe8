"""A model's GPU, which is opened at its first use, and the choice between host and device arrays."""

import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ferrule import _core
from ferrule._arrays import (
    NARROWED,
    TYPE_NAMES,
    Array,
    as_bits,
    as_numpy,
    is_tensor,
    warn_if_gradient_is_lost,
    with_type,
)
from ferrule._core import DeviceArray, Error
from ferrule._trees import is_key

CURRENT_DEVICE = -1
# Of DLPack's DLDeviceType: kDLCUDA; kDLCUDAManaged; kDLCPU, kDLCUDAHost and kDLROCMHost.
CUDA = 2
MANAGED = 13
ON_HOST = (1, 3, 11)
# DLPack's number for the legacy default stream, on which all calls are queued.
DEFAULT_STREAM = 1


class Gpu:
    def __init__(self, library: _core.Library, kind: str) -> None:
        self._library, self._kind = library, kind
        self._index: int | None = None
        self._opening = threading.Lock()
        # What the device gets once it is open.
        self._weights: list[Array] = []
        self._state: dict[int, Array] = {}

    def open(self, index: int = CURRENT_DEVICE) -> int:
        """Returns the index of the device, which is another if that was open already."""
        if self._index is not None:
            return self._index
        with self._opening:
            if self._index is None:
                opened = self._library.open_device(index)
                if self._weights:
                    self._library.set_weights(self._weights)
                if self._library.state_names():
                    self._library.make_state()
                for place, array in self._state.items():
                    self._library.write_state(place, array)
                self._index, self._weights, self._state = opened, [], {}
            return self._index

    def set_weights(self, arrays: list[Array]) -> None:
        with self._opening:
            if self._index is None:
                self._weights = arrays
            else:
                self._library.set_weights(arrays)

    def write_state(self, place: int, array: Array) -> None:
        with self._opening:
            if self._index is None:
                self._state[place] = array.copy()
            else:
                self._library.write_state(place, array)

    def early_state(self) -> dict[int, Array] | None:
        """The arrays that were written, unless the device is open."""
        with self._opening:
            return dict(self._state) if self._index is None else None

    def upload(self, value: Any, narrows: bool) -> DeviceArray:
        array = as_numpy(sys.modules["jax"].random.key_data(value) if is_key(value) else value)
        type_name = TYPE_NAMES.get(array.dtype if array.dtype.isnative else array.dtype.newbyteorder())
        if type_name is None:
            raise Error(
                f"a device cannot hold a {type(value).__name__} of {array.dtype}; give an array of numbers"
            )
        if narrows:
            type_name = NARROWED.get(type_name, type_name)
        self.open()
        return self._library.upload(as_bits(with_type(array, type_name, "the array", narrows)), type_name)

    def call(
        self,
        entry: _core.Entry,
        ports: Sequence[Mapping[str, Any]],
        values: list[Any],
        convert: Callable[[int, Any], Array],
    ) -> list[Any]:
        """With any input on the device, the others are copied there, and the results stay there."""
        inputs = [self._on_device(value, port["name"]) for value, port in zip(values, ports, strict=True)]
        if all(each is None for each in inputs):
            self.open()
            return entry.call(values, convert)
        for position, port in enumerate(ports):
            if inputs[position] is None:
                inputs[position] = self._library.upload(convert(position, values[position]), port["type"])
        return entry.call_on_device(inputs)

    def _on_device(self, value: Any, name: str) -> Any:
        """One of this model's arrays or a DLPack capsule; None for a value on the host."""
        if isinstance(value, DeviceArray) and self._library.owns(value):
            return value
        if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack_device__"):
            return None
        try:
            device_type, index = value.__dlpack_device__()
        except BufferError:  # It lies on several devices, from which its framework gathers it.
            return None
        if device_type in ON_HOST:
            return None
        if self._kind != "cuda" or device_type not in (CUDA, MANAGED):
            raise Error(
                f"input '{name}' lies on a device that this {self._kind} model cannot read; "
                "copy it to the host, or from there with this model's to_device"
            )
        if device_type == MANAGED:  # Any device can read it.
            self.open()
        elif self.open(index) != index:
            raise Error(
                f"input '{name}' lies on CUDA device {index}, but this model is open on device "
                f"{self._index}; move the array, or load the model again for that device"
            )
        if is_tensor(value):
            warn_if_gradient_is_lost(value, f"input '{name}'")
            value = value.detach().resolve_conj().resolve_neg()
        return value.__dlpack__(stream=DEFAULT_STREAM)
