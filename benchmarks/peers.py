"""The contestants that are called from Python: peers.py PEER MODEL FUNCTION IN.npz OUT.npz.

Each speaks as main.cpp does. Its process is pinned to one core.
"""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

TURN_SECONDS = 0.005


@dataclass
class Contestant:
    version: str
    results: Sequence[Any]
    run: Callable[[int], object]
    """Makes that many calls, and waits for the last."""


def called_in_python(package: str, call: Callable[[], Sequence[Any]]) -> Contestant:
    def run(calls: int) -> None:
        for _ in range(calls):
            call()

    return Contestant(version(package), call(), run)


def flat_jax_function(model: Path, function: str) -> Callable[..., list[Any]]:
    import jax
    from jax import export

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    jax.numpy.linalg.inv(np.eye(2))  # This loads LAPACK, which reading an export does not.
    exported = export.deserialize(bytearray(model.read_bytes()))

    def flat(*arrays: Any) -> list[Any]:
        arguments, keywords = jax.tree.unflatten(exported.in_tree, arrays)
        return jax.tree.leaves(exported.call(*arguments, **keywords))

    if function == "main":
        return flat
    from derivatives import batch_jacobian

    return batch_jacobian(model.parent, jax.jacfwd if function == "jacfwd" else jax.jacrev)


def xla_direct(model: Path, function: str, inputs: list[Any]) -> Contestant:
    import jax

    flat = flat_jax_function(model, function)
    arrays = jax.device_put(inputs)
    compiled = jax.jit(flat).lower(*arrays).compile()
    return called_in_python("jaxlib", lambda: jax.block_until_ready(compiled(*arrays)))


def xla_in_loop(model: Path, function: str, inputs: list[Any]) -> Contestant:
    """Each turn of the loop adds a run-time zero times a result to an input, so that none can be hoisted."""
    import jax

    flat = flat_jax_function(model, function)
    arrays = jax.device_put(inputs)
    results = jax.jit(flat)(*arrays)
    fed = max(range(len(inputs)), key=lambda i: inputs[i].size * (inputs[i].dtype.kind == "f"))
    taken = next(i for i, result in enumerate(results) if result.dtype.kind == "f")

    @jax.jit
    def repeat(calls: int, zero: Any, arrays: list[Any], results: list[Any]) -> Any:
        def turn(_: int, state: Any) -> Any:
            x, last = state
            x = x.at[(0,) * x.ndim].add(zero * last[taken].ravel()[0].astype(x.dtype))
            return x, flat(*arrays[:fed], x, *arrays[fed + 1 :])

        return jax.lax.fori_loop(0, calls, turn, (arrays[fed], results))[1]

    def run(calls: int) -> Any:
        return jax.block_until_ready(repeat(calls, inputs[fed].dtype.type(0), arrays, results))

    return Contestant(version("jaxlib"), run(2), run)


def iree(model: Path, function: str, inputs: list[Any]) -> Contestant:
    import jax
    import jax.extend.mlir
    from iree import compiler, runtime

    flat = flat_jax_function(model, function)
    text = jax.export.export(jax.jit(flat, keep_unused=True))(*inputs).mlir_module()
    refined = jax.extend.mlir.refine_polymorphic_shapes(text.encode(), validate_static_shapes=False)
    flags = ["--iree-llvmcpu-target-cpu=host", "--iree-opt-level=O3", "--iree-input-demote-f64-to-f32=false"]
    binary = compiler.compile_str(refined, target_backends=["llvm-cpu"], extra_args=flags)
    config = runtime.Config("local-sync")
    main = runtime.load_vm_module(runtime.VmModule.copy_buffer(config.vm_instance, binary), config).main
    arrays = [runtime.asdevicearray(config.device, array) for array in inputs]

    def call() -> Sequence[Any]:
        results = main(*arrays)
        return results if isinstance(results, tuple) else [results]

    return called_in_python("iree-base-compiler", call)


def openvino(model: Path, _function: str, inputs: list[Any]) -> Contestant:
    import openvino as ov

    core = ov.Core()
    network = core.read_model(model)
    network.reshape({i: ov.PartialShape(list(array.shape)) for i, array in enumerate(inputs)})
    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    return called_in_python(
        "openvino", lambda: request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()
    )


def aot_inductor(model: Path, _function: str, inputs: list[Any]) -> Contestant:
    import torch
    from torch.utils._pytree import tree_leaves

    torch.set_num_threads(1)
    with torch.no_grad():
        package = torch._inductor.aoti_compile_and_package(
            torch.export.load(model), inductor_configs={"freezing": True}
        )
    loader = torch._inductor.aoti_load_package(package).loader
    tensors = [torch.from_numpy(array) for array in inputs]
    return called_in_python("torch", lambda: tree_leaves(loader.run(tensors)))


PEERS = {peer.__name__: peer for peer in (xla_direct, xla_in_loop, iree, openvino, aot_inductor)}


def seconds_a_call(run: Callable[[int], object], calls: int) -> float:
    start = time.perf_counter()
    run(calls)
    return (time.perf_counter() - start) / calls


def main() -> None:
    peer, model, function, inputs, outputs = sys.argv[1:]
    contestant = PEERS[peer](Path(model), function, list(np.load(inputs).values()))
    np.savez(outputs, *map(np.asarray, contestant.results))
    timed = partial(seconds_a_call, contestant.run)
    calls = 1
    for _ in range(3):
        calls = 1 + int(TURN_SECONDS / timed(calls))
    print(contestant.version, flush=True)
    for _ in sys.stdin:
        timed(1)
        print(1e6 * timed(calls), flush=True)


if __name__ == "__main__":
    main()
