"""Checks how packages get on with CUDA's driver: streams, graphs, pointers, and what stays on the device."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import byref, c_uint64, c_void_p
from typing import Any

import c_abi
import numpy as np
from calls import POISON, Call, Model
from contents import arrays_in
from tasks import BUNDLE, PLAN, Fault, announce, require_bits, require_close

CU_STREAM_NON_BLOCKING = 1
CU_STREAM_CAPTURE_MODE_GLOBAL = 0


def driver(function: str, *arguments: Any) -> None:
    if result := ctypes.CDLL("libcuda.so.1")[function](*arguments):
        raise Fault(f"{function} gave CUDA's error {result}")


class Stream:
    """The caller's own, which a model then uses. It does not wait for CUDA's default stream."""

    def __init__(self, model: Model) -> None:
        self.handle, self.graph = c_void_p(), c_void_p()
        driver("cuCtxSetCurrent", c_void_p(model.context.device.contents.context))
        driver("cuStreamCreate", byref(self.handle), CU_STREAM_NON_BLOCKING)
        model.context.stream = self.handle

    @contextmanager
    def capture(self) -> Iterator[None]:
        """In this mode the driver refuses to wait or to allocate."""
        announce("capturing")
        driver("cuStreamBeginCapture_v2", self.handle, CU_STREAM_CAPTURE_MODE_GLOBAL)
        yield
        captured = c_void_p()
        driver("cuStreamEndCapture", self.handle, byref(captured))
        driver("cuGraphInstantiateWithFlags", byref(self.graph), captured, c_uint64(0))

    def replay(self) -> None:
        announce("replaying")
        driver("cuGraphLaunch", self.graph, self.handle)


def inputs_of(case: str) -> list[Any]:
    return arrays_in(BUNDLE / "data" / case / "inputs.npz")


def require_expected(what: str, case: str, results: list[Any]) -> None:
    expected = arrays_in(BUNDLE / "data" / case / "expected.npz")
    require_close(what, results, expected, PLAN.cases[case].rtol, PLAN.cases[case].atol)


def require_refusal(what: str, model: Model, status: int, expected: int) -> None:
    if status != expected or not model.context.message:
        raise Fault(f"{what} gave status {status} for {expected}, and the message {model.context.message}")


def check_replay(case: str, package: str) -> None:
    model = Model("cuda", package)
    stream, call = Stream(model), Call(model, "main", inputs_of(case))
    call.poison()
    with stream.capture():  # The first call of all, so nothing may be left to set up.
        model.check(call.launch())
    if not all(set(array.tobytes()) <= {POISON} for array in call.results()):
        raise Fault("a captured call wrote an output before any replay")
    stream.replay()
    replayed = call.results()
    require_expected("a replay", case, replayed)
    require_bits("a call on the caller's stream against a replay", call.run(), replayed)
    call.host_inputs[-1] *= 0.5
    call.upload_inputs()
    stream.replay()
    require_bits("a replay with new inputs against a call", call.results(), call.run())


def graph(case: str) -> None:
    check_replay(case, case)


def separate_weights(case: str) -> None:
    """A capture refuses any copy from the host, so the weights lie on the device."""
    check_replay(case, f"{case}.separate")


def refused_capture(case: str) -> None:
    model = Model("cuda", case)
    stream, call = Stream(model), Call(model, "main", inputs_of(case))
    model.check(call.launch_with_host_arrays())
    call.poison()
    with stream.capture():
        require_refusal("capturing host arrays", model, call.launch_with_host_arrays(), c_abi.BAD_CONTEXT)
        model.check(call.launch())
    stream.replay()
    require_expected("a replay of a capture that held a refused call", case, call.results())


def in_place(case: str) -> None:
    """Each output takes the first free input of its type and shape: in order, then from the last."""
    call = Call(Model("cuda", case), "main", inputs_of(case))
    apart, count = call.run(), len(call.inputs)
    require_expected("apart", case, apart)
    for free in (list(range(count)), list(reversed(range(count)))):
        for index, output in enumerate(call.host_outputs):
            kind = (output.dtype, output.shape)
            if fits := [i for i in free if (call.host_inputs[i].dtype, call.host_inputs[i].shape) == kind]:
                call.outputs[index] = call.inputs[fits[0]]
                free.remove(fits[0])
        if len(free) == count:
            raise Fault(f"no output of {case} fits an input")
        call.poison()
        call.upload_inputs()
        call.model.check(call.launch())
        require_bits("in place against apart", call.results(), apart)


def bad_pointers(case: str) -> None:
    model = Model("cuda", case)
    call = Call(model, "main", inputs_of(case))
    for what, places, address in (
        ("an input on the host", call.inputs, call.host_inputs[0].ctypes.data),
        ("an output on the host", call.outputs, call.host_outputs[0].ctypes.data),
        ("an input that is too short", call.inputs, model.allocate(4)),
    ):
        announce(what)
        right, places[0] = places[0], address
        model.context.message = b""
        require_refusal(what, model, call.launch(), c_abi.BAD_ARRAY)
        places[0] = right
        require_expected(f"a call after {what}", case, call.run())


def state(case: str) -> None:
    """The state is the first inputs and outputs. A capture refuses any copy to or from the host."""
    model, inputs = Model("cuda", f"{case}.state"), inputs_of(case)
    count = model.resident.state.contents.array_count
    stream, call = Stream(model), Call(model, "main", inputs[count:])

    def outputs() -> list[Any]:
        arrays = [np.empty_like(array) for array in inputs[:count]]
        for index, array in enumerate(arrays):
            model.check(model.device.read_state(model.address, index, array.ctypes.data))
        return arrays + call.results()

    def start() -> None:
        for index, array in enumerate(inputs[:count]):
            model.check(model.device.write_state(model.address, index, array.ctypes.data))

    start()
    call.run()
    require_expected("one step", case, outputs())
    with stream.capture():
        model.check(call.launch())
    start()
    plain, expected = Model("cuda", case), inputs
    for _ in range(3):
        stream.replay()
        expected = Call(plain, "main", expected[:count] + inputs[count:]).run()
    limits = PLAN.cases[case]
    require_close("three replays against calls with no state", outputs(), expected, limits.rtol, limits.atol)


def pytorch_tensors(case: str) -> None:
    """On a stream of PyTorch's, behind slow work that makes the inputs; then in a graph of PyTorch's."""
    announce("starting PyTorch")
    import torch

    stream, busy = torch.cuda.Stream(), torch.rand(4096, 4096, device="cuda")
    model = Model("cuda", case)
    call = Call(model, "main", inputs_of(case))
    sources = [torch.from_numpy(array).cuda() for array in call.host_inputs]
    inputs = [torch.zeros_like(source) for source in sources]
    outputs = [torch.from_numpy(np.zeros_like(array)).cuda() for array in call.host_outputs]
    workspace = torch.empty(model.context.workspace_bytes, dtype=torch.uint8, device="cuda")
    call.inputs[:] = [tensor.data_ptr() for tensor in inputs]
    call.outputs[:] = [tensor.data_ptr() for tensor in outputs]
    model.context.workspace, model.context.stream = workspace.data_ptr(), stream.cuda_stream

    def work() -> list[Any]:
        for tensor, source in zip(inputs, sources, strict=True):
            tensor.copy_(source)
        model.check(call.launch())
        return [tensor.clone() for tensor in outputs]

    def clear() -> None:
        torch.cuda.synchronize()
        for tensor in inputs + outputs:
            tensor.zero_()
        torch.cuda.synchronize()

    def fetched(tensors: list[Any]) -> list[Any]:
        torch.cuda.synchronize()
        return [tensor.cpu().numpy() for tensor in tensors]

    for _ in range(2):  # The first time PyTorch loads its kernels, which may wait for the device.
        clear()
        with torch.cuda.stream(stream):
            for _ in range(10):
                torch.mm(busy, busy)
            results = work()
        require_expected("on PyTorch's stream", case, fetched(results))
    announce("capturing")
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured, stream=stream):
        results = work()
    clear()
    captured.replay()
    require_expected("in PyTorch's graph", case, fetched(results))


# Each check, and the cases that it runs on.
CHECKS: dict[Callable[[str], None], list[str]] = {
    pytorch_tensors: ["adamw_step"],
    graph: ["adamw_step", "heat_stencil", "flax_cnn"],
    refused_capture: ["mlp_tiny"],
    in_place: ["adamw_step", "heat_stencil", "attention_block"],
    bad_pointers: ["mlp_tiny"],
    separate_weights: ["mlp_tiny"],
    state: ["adamw_step"],
}
