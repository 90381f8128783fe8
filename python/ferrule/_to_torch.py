"""A compiled model and its `vjp` as a module of PyTorch."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ferrule._arrays import DTYPES, NARROWED, Array, as_bits, is_inexact, with_type
from ferrule._core import Error
from ferrule._interface import Interface, from_ports
from ferrule._model import Model
from ferrule._paths import is_statistic, without_role
from ferrule._sources import Untrained

TORCH_TYPES = {name: getattr(torch, dtype.name) for name, dtype in DTYPES.items() if name != "bf16"}
NARROWER = {(TORCH_TYPES[wide], narrow): TORCH_TYPES[narrow] for wide, narrow in NARROWED.items()}


def _as_tensor(array: Array) -> Any:
    """Shares the memory."""
    tensor = torch.from_numpy(as_bits(array))
    return tensor.view(torch.bfloat16) if array.dtype == DTYPES["bf16"] else tensor


def _interface_of(model: Model, own_count: int) -> Interface:
    """For the model's own inputs alone."""
    inputs, outputs = ([port["name"] for port in model._entry[role]] for role in ("inputs", "outputs"))
    if own_count == len(inputs):
        return model._interface
    traced = model._interfaces.get("main")
    candidates = [
        traced,
        traced.with_argument("seed") if traced and inputs[own_count - 1] == "seed" else None,
    ]
    fitting = (each for each in candidates if each and each.has_counts(own_count, len(outputs)))
    return next(fitting, None) or from_ports(inputs[:own_count], outputs, model._manifest["source_format"])


class _Passes:
    """Both take the model's own inputs first and any weights last; `vjp` has its cotangents between them."""

    def __init__(self, model: Model) -> None:
        if model.state:
            raise Error(
                f"a call changes the model's state ('{next(iter(model.state))}'), which autograd could not "
                'follow; export a PyTorch module after its eval(), or use torch.compile(backend="ferrule")'
            )
        if "vjp" not in model.functions:
            raise Error('the model has no gradient; compile it with derive="vjp", or give its source')
        if model._gpu:
            raise Error('to_torch runs on the CPU; compile the model with device="cpu"')
        self.model = model
        self._inputs, outputs = model._entry["inputs"], model._entry["outputs"]
        pairs = zip(self._inputs, model.function("vjp")._entry["inputs"], strict=False)
        self._own_count = len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))
        self.interface = _interface_of(model, self._own_count)
        self.weight_names = [port["name"] for port in self._inputs[self._own_count :]]
        self._has_slope = [is_inexact(port["type"]) for port in outputs]
        results = {
            without_role(port["name"], "cotangent"): position
            for position, port in enumerate(model.function("vjp")._entry["outputs"])
            if position >= len(outputs)
        }
        self._gradients = [results.get(port["name"]) for port in self._inputs]

    def prepare(self, values: Sequence[Any]) -> list[Any]:
        """As tensors, so that autograd sees a change before the backward pass, or else as copies."""
        return [self._prepared(position, value) for position, value in enumerate(values)]

    def _prepared(self, position: int, value: Any) -> Any:
        port = self._inputs[position]
        if not isinstance(value, torch.Tensor):
            role = f"input '{port['name']}'"
            return _as_tensor(with_type(value, port["type"], role, self.interface.narrows).copy())
        if not value.is_cpu:
            raise Error(f"'{port['name']}' lies on {value.device}, but the module runs on the CPU; move it")
        if value.requires_grad and self._gradients[position] is None and torch.is_grad_enabled():
            raise Error(f"input '{port['name']}' needs a gradient; name it in `wrt`, or detach() it")
        narrow = NARROWER.get((value.dtype, port["type"])) if self.interface.narrows else None
        return value.to(narrow) if narrow else value

    def forward(self, inputs: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(map(_as_tensor, self.model.flat(*inputs)))

    def backward(self, inputs: Sequence[Any], slopes: Sequence[Any]) -> list[Any]:
        """PyTorch's gradients are the conjugates of JAX's cotangents."""
        cotangents = [slope.conj() for slope, has in zip(slopes, self._has_slope, strict=True) if has]
        own, weights = inputs[: self._own_count], inputs[self._own_count :]
        results = self.model.function("vjp").flat(*own, *cotangents, *weights)
        return [None if at is None else _as_tensor(results[at]).conj_physical() for at in self._gradients]


class _Forward(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, passes: _Passes, *inputs: Any) -> tuple[Any, ...]:
        context.passes = passes
        context.save_for_backward(*inputs)
        return passes.forward(inputs)

    @staticmethod
    def backward(context: Any, *slopes: Any) -> tuple[Any, ...]:
        inputs = context.saved_tensors
        if torch.is_grad_enabled():
            return None, *_Backward.apply(context.passes, len(inputs), *inputs, *slopes)
        return None, *context.passes.backward(inputs, slopes)


class _Backward(torch.autograd.Function):  # type: ignore[misc]
    """For `create_graph=True`. `once_differentiable` would let the gradients pass for constants."""

    @staticmethod
    def forward(context: Any, passes: _Passes, count: int, *tensors: Any) -> tuple[Any, ...]:
        return tuple(passes.backward(tensors[:count], tensors[count:]))

    @staticmethod
    def backward(context: Any, *slopes: Any) -> None:
        raise Error(
            "a module from to_torch has no second derivatives; let the model itself return the first "
            'derivative, or compile it with derive="hvp"'
        )


class Module(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Model, untrained: Mapping[str, Untrained]) -> None:
        super().__init__()
        self._passes = _Passes(model)
        self._places: list[tuple[Any, str]] = []
        weights = model.weights
        for name in self._passes.weight_names:
            owner, key = self._place_for(name)
            tensor = _as_tensor(weights[name].copy())
            if untrained.get(name) == "buffer" or is_statistic(name) or "batch_stats" in name.split("."):
                owner.register_buffer(key, tensor)
            else:
                owner.register_parameter(key, torch.nn.Parameter(tensor, name not in untrained))
            self._places.append((owner, key))

    def _place_for(self, name: str) -> tuple[Any, str]:
        """Each dot opens a module, so that `state_dict()` has the model's own names."""
        owner = self
        *path, key = (part or "_" for part in name.split("."))
        for part in path:
            while hasattr(owner, part) and part not in owner._modules:
                part += "_"
            if part not in owner._modules:
                owner.add_module(part, torch.nn.Module())
            owner = owner._modules[part]
        while hasattr(owner, key):
            key += "_"
        return owner, key

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        run = torch.compiler.disable(self._run) if torch.compiler.is_compiling() else self._run
        return run(args, kwargs)

    def _run(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        weights = [getattr(owner, key) for owner, key in self._places]
        inputs = self._passes.prepare([*self._passes.interface.flatten(args, kwargs), *weights])
        return self._passes.interface.result.unflatten(iter(_Forward.apply(self._passes, *inputs)))
