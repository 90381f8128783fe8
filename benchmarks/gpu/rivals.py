"""The contestants of a timed row: Ferrule, XLA, and PyTorch under a CUDA graph. All compute in f32."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import formulas
import numpy as np
from calls import Call, Model
from contents import arrays_in
from tasks import BUNDLE, PLAN, Record

# A step of a rollout is some 130 of PyTorch's kernels, so its graph holds only so many, and is replayed.
STEPS_IN_A_GRAPH = 20


@dataclass
class Rival:
    call: Callable[[], Any]
    """Queues the work."""
    wait: Callable[[Any], Any]
    """Takes what the last call gave."""
    results: Callable[[], list[Any]]
    """Makes a call, and fetches its outputs."""
    facts: Record = field(default_factory=dict)


def ferrule(device: str, name: str, inputs: Sequence[Any]) -> Rival:
    model = Model(device, name)
    call, wait = Call(model, "main", inputs), partial(model.device.wait, model.address)

    def finish(status: int) -> None:
        if status := status or wait():
            model.check(status)

    facts = {"device": model.device_name, "open_seconds": model.open_seconds}
    return Rival(call.launch, finish, call.run, facts)


def network_of(name: str, xp: Any, to_device: Callable[[Any], Any]) -> Callable[..., list[Any]]:
    data = BUNDLE / "data" / name
    graph = json.loads((data / "graph.json").read_text())
    constants = {
        key: to_device(array) if array.ndim and array.dtype.kind == "f" else array.tolist()
        for key, array in zip(graph["constants"], arrays_in(data / "constants.npz"), strict=True)
    }
    return partial(formulas.network, xp, graph, constants)


def xla(on_gpu: bool, name: str, inputs: Sequence[Any]) -> Rival:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_default_matmul_precision", "highest")
    device = jax.devices("gpu" if on_gpu else "cpu")[0]

    def rollout(states: Any) -> list[Any]:
        steps = formulas.ROLLOUT_STEPS
        return [jax.lax.fori_loop(0, steps, lambda _, now: formulas.cartpole_step(jnp, now), states)]

    def product(a: Any, b: Any) -> list[Any]:
        return [a @ b]

    kind = PLAN.rows[name].kind
    others: dict[str, Callable[..., list[Any]]] = {"rollout": rollout, "product": product}
    function = network_of(name, jnp, jnp.asarray) if kind == "network" else others[kind]
    call = partial(jax.jit(function), *jax.device_put(list(inputs), device))
    return Rival(
        call,
        lambda outputs: outputs[-1].block_until_ready(),  # The outputs of one call are ready together.
        lambda: [np.asarray(output) for output in call()],
        {"device": device.device_kind, "version": f"JAX {jax.__version__}"},
    )


def in_cuda_graph(work: Callable[[], Any]) -> Callable[[], Any]:
    import torch

    warming = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(warming):
        for _ in range(3):
            work()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    replay: Callable[[], Any] = graph.replay
    return replay


def pytorch(on_gpu: bool, name: str, inputs: Sequence[Any]) -> Rival:
    import torch

    torch.set_float32_matmul_precision("highest")

    def to_device(array: Any) -> Any:
        return torch.tensor(array, device="cuda" if on_gpu else "cpu")

    # A graph does not keep its tensors alive; `results` does, through `work`.
    tensors, kind = [to_device(array) for array in inputs], PLAN.rows[name].kind
    network = network_of(name, torch, to_device) if kind == "network" else None
    outputs = [tensors[0].clone()]

    def work() -> None:
        if network:
            outputs[:] = network(*tensors)
        elif kind == "product":
            torch.matmul(tensors[0], tensors[1], out=outputs[0])
        else:
            states = outputs[0]
            for _ in range(STEPS_IN_A_GRAPH):
                states = formulas.cartpole_step(torch, states)
            outputs[0].copy_(states)

    replay = in_cuda_graph(work) if on_gpu else work

    def rollout() -> None:
        outputs[0].copy_(tensors[0])
        for _ in range(formulas.ROLLOUT_STEPS // STEPS_IN_A_GRAPH):
            replay()

    call = rollout if kind == "rollout" else replay

    def results(_kept: Any = work) -> list[Any]:
        for output in outputs:
            output.fill_(float("nan"))
        call()
        return [output.cpu().numpy().copy() for output in outputs]

    synchronize = torch.cuda.current_stream().synchronize if on_gpu else lambda: None
    facts = {"device": torch.cuda.get_device_name() if on_gpu else "cpu"}
    return Rival(call, lambda _: synchronize(), results, facts | {"version": f"PyTorch {torch.__version__}"})
