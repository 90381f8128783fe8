"""Calls a package for a GPU through its C ABI. What it allocates lasts as long as the process."""

import ctypes
import time
from collections.abc import Sequence
from ctypes import POINTER, byref, c_int64, c_void_p
from functools import partial
from typing import Any

import c_abi
import numpy as np
from tasks import BUNDLE, PLAN, Fault, announce

POISON = 0xFF  # As a float it is NaN.


class Model:
    """A library with an open device, and with its weights and a new state if it has such."""

    def __init__(self, device: str, name: str) -> None:
        if reason := PLAN.refused.get(f"{device}/{name}"):
            raise Fault(f"it did not compile: {reason}")
        folder = BUNDLE / "packages" / device / name
        self.library = ctypes.CDLL(str(folder / "libmodel.so"))
        info = self.exported("ferrule_library", c_abi.LibraryInfo)
        if info.abi_version != c_abi.ABI_VERSION:
            raise Fault(f"its ABI has version {info.abi_version}; bring c_abi.py up to date")
        functions = [each.contents for each in info.functions[: info.function_count]]
        self.functions = {function.name.decode(): function for function in functions}
        self.device = self.exported("ferrule_device_functions", c_abi.DeviceInfo)
        self.context = c_abi.Context(struct_size=ctypes.sizeof(c_abi.Context))
        self.address = c_void_p(ctypes.addressof(self.context))
        announce(f"opening {device}/{name}")
        start = time.perf_counter()
        self.check(self.device.open(self.address, c_abi.CURRENT_DEVICE))
        self.open_seconds = time.perf_counter() - start
        announce(f"opened in {self.open_seconds:.1f} s")
        self.device_name: str = self.context.device.contents.name.decode()
        if hasattr(self.library, "ferrule_resident"):
            self.resident = self.exported("ferrule_resident", c_abi.ResidentInfo)
            weights, state = c_void_p(), c_void_p()
            if self.resident.weights:
                file = bytes(folder / "params.safetensors")
                self.check(self.resident.weights.contents.load(self.address, file, byref(weights)))
            if self.resident.state:
                self.check(self.resident.state.contents.create(self.address, byref(state)))
            self.context.weights, self.context.state = weights, state

    def exported(self, symbol: str, structure: Any) -> Any:
        function = self.library[symbol]
        function.restype = POINTER(structure)
        return function().contents

    def check(self, status: int) -> None:
        if status:
            raise Fault(f"status {status}: {self.context.message.decode(errors='replace')}")

    def allocate(self, count: int) -> int:
        array = c_void_p()
        self.check(self.device.allocate(self.address, count, byref(array)))
        return array.value or 0

    def upload(self, to: int, array: Any) -> None:
        self.check(self.device.upload(self.address, to, array.ctypes.data, array.nbytes))

    def download(self, source: int, like: Any) -> Any:
        array = np.empty_like(like)
        self.check(self.device.download(self.address, array.ctypes.data, source, array.nbytes))
        return array

    def wait(self) -> None:
        self.check(self.device.wait(self.address))


def pointers(addresses: Sequence[int]) -> Any:
    return (c_void_p * len(addresses))(*addresses)


class Call:
    """A function with its arrays on the device. The last one made for a model has the context's workspace."""

    def __init__(self, model: Model, function: str, inputs: Sequence[Any]) -> None:
        self.model, self.info = model, model.functions[function]
        takes = [each.contents for each in self.info.inputs[: self.info.input_count]]
        gives = [each.contents for each in self.info.outputs[: self.info.output_count]]
        if [array.ndim for array in inputs] != [port.rank for port in takes]:
            raise Fault(f"it takes arrays of ranks {[port.rank for port in takes]}")
        self.host_inputs = [
            np.array(array, c_abi.TYPES[port.type], order="C")
            for array, port in zip(inputs, takes, strict=True)
        ]
        given = [extent for array in inputs for extent in array.shape]
        self.sizes = (c_int64 * self.info.size_count)()
        self.info.sizes_from_dims((c_int64 * len(given))(*given), self.sizes)
        dims = (c_int64 * (len(given) + sum(port.rank for port in gives)))()
        self.info.dims_from_sizes(self.sizes, dims)
        if list(dims)[: len(given)] != given:
            raise Fault(f"it takes the extents {list(dims)[: len(given)]}, not {given}")
        extents = iter(list(dims)[len(given) :])
        self.host_outputs = [
            np.empty([next(extents) for _ in range(port.rank)], c_abi.TYPES[port.type]) for port in gives
        ]
        self.inputs = pointers([model.allocate(array.nbytes) for array in self.host_inputs])
        self.outputs = pointers([model.allocate(array.nbytes) for array in self.host_outputs])
        model.context.workspace_bytes = self.info.workspace_bytes(self.sizes)
        model.context.workspace = model.allocate(model.context.workspace_bytes)
        # It gives the status. No Python code lies between it and the library, as it is timed.
        self.launch = partial(self.info.call, model.address, self.sizes, self.inputs, self.outputs)
        self.upload_inputs()

    def upload_inputs(self) -> None:
        for address, array in zip(self.inputs, self.host_inputs, strict=True):
            self.model.upload(address, array)

    def poison(self, byte: int = POISON) -> None:
        """So that an output that is not written shows, and so does reading the workspace too early."""
        context = self.model.context
        self.model.upload(context.workspace, np.full(context.workspace_bytes, byte, np.uint8))
        for address, array in zip(self.outputs, self.host_outputs, strict=True):
            self.model.upload(address, np.full(array.nbytes, byte, np.uint8))

    def results(self) -> list[Any]:
        self.model.wait()
        return [self.model.download(*pair) for pair in zip(self.outputs, self.host_outputs, strict=True)]

    def run(self, poison: int = POISON) -> list[Any]:
        self.poison(poison)
        self.model.check(self.launch())
        return self.results()

    def launch_with_host_arrays(self) -> int:
        """Writes host_outputs, and gives the status."""
        inputs, outputs = (
            pointers([array.ctypes.data for array in arrays])
            for arrays in (self.host_inputs, self.host_outputs)
        )
        self.model.context.host_arrays = 1
        status: int = self.info.call(self.model.address, self.sizes, inputs, outputs)
        self.model.context.host_arrays = 0
        return status
