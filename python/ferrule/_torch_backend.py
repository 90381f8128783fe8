"""`torch.compile(model, backend="ferrule")`, which finds `backend` through an entry point.

AOTAutograd traces the forward and the backward pass as graphs that change nothing in place, and each becomes
one native call. Its wrappers write new values back to inputs and buffers, and rebuild views for autograd.
They take longer than a small network does, so a graph that needs none of that runs without them.
"""

import contextlib
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._dynamo import symbolic_convert
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.source import GlobalStateSource
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._guards import Guard, TracingContext

from ferrule._core import Error
from ferrule._torch_calls import Pass, boxed, differentiable, refusing_double_backward, refusing_overlaps
from ferrule._torch_checks import assert_indices
from ferrule._torch_formulas import formulas
from ferrule._torch_graph import compile_graph

OPTIONS = ("threads", "target", "reproducible", "max_iterations", "max_extent")
MOST_THREADS = 256


def _placeholders(module: Any) -> list[Any]:
    return list(module.graph.find_nodes(op="placeholder"))


class _Compilation:
    """What AOTAutograd calls for one graph of Dynamo's."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        self._backward_module: Any = None
        self._backward: Pass | None = None

    def partition(self, module: Any, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        # Under `checkpoint`, random numbers would be drawn again from a saved state of PyTorch's generator.
        for node in module.graph.nodes:
            if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
                for each in (node, *(user for user in node.users if user.target is operator.getitem)):
                    each.meta.pop("recompute", None)
        # A view that is saved for the backward pass would be a copy, and one that is made there is free.
        with torch._functorch.config.patch(recompute_views=True):
            forward, self._backward_module = min_cut_rematerialization_partition(module, *args, **kwargs)
        return forward, self._backward_module

    def forward(self, module: Any, examples: Sequence[Any]) -> Pass:
        self._module, self._facts = module, TracingContext.get().fw_metadata
        self._facts.bw_donated_idxs = []  # No saved tensor is overwritten, so `retain_graph` always works.
        assert_indices(module)
        self._forward = compile_graph(module, self._options, self._facts.num_forward_returns)
        changed = [i for i, each in enumerate(self._facts.input_info) if each.mutates_data]
        return boxed(refusing_overlaps(self._forward, changed) if changed else self._forward)

    def backward(self, module: Any) -> Pass:
        if not self._backward:
            self._backward = refusing_double_backward(compile_graph(module, self._options, 0))
        return self._backward

    def _is_plain(self, examples: Sequence[Any]) -> bool:
        """The graph takes Dynamo's own arguments, changes nothing, and gives new tensors."""
        facts = self._facts
        kinds = {
            type(each).__name__ for each in [*facts.subclass_inp_meta, *facts.subclass_fw_graph_out_meta]
        }
        return (
            len(_placeholders(self._module)) == len(examples)
            and not any(isinstance(example, list | tuple | dict) for example in examples)
            and kinds <= {"PlainTensorMeta"}
            and not any(each.mutates_data or each.mutates_metadata for each in facts.input_info)
            and all(each.output_type.name in ("non_alias", "unsafe_view_alias") for each in facts.output_info)
            and facts.num_forward == len(facts.output_info)
            and not TracingContext.get().fakify_first_call  # As for the pieces of a distributed model.
            and facts.grad_enabled_mutation is None
            and not getattr(facts, "num_tensors_saved_with_no_vc_check", 0)
        )

    def without_wrappers(self, examples: Sequence[Any]) -> Pass | None:
        if not hasattr(self, "_facts") or not self._is_plain(examples):
            return None
        if self._backward_module is None:
            has_variables = any(each.requires_grad for each in self._facts.input_info)
            return None if has_variables and torch.is_grad_enabled() else self._forward
        # The backward pass takes the saved numbers, the saved tensors, and then the results' gradients.
        has_slope = [each.requires_grad for each in self._facts.output_info]
        saved = self._module.graph.output_node().args[0][len(has_slope) :]
        count = sum(isinstance(node.meta["val"], torch.Tensor) for node in saved)
        expected = [node.name for node in [*saved[count:], *saved[:count]]]
        found = [node.name for node in _placeholders(self._backward_module)]
        if found[: len(saved)] != expected or len(found) != len(saved) + sum(has_slope):
            return None
        return differentiable(self._forward, self.backward(self._backward_module), has_slope, count)


def _refuse_forward_mode(frame: Any) -> None:
    """A native call would drop its inputs' tangents. The guard brings a later call with any back here."""
    if frame.dual_level >= 0:
        raise Error(
            "forward mode cannot go through a compiled graph; call torch.func.jvp inside the function"
        )
    install_guard(Guard(GlobalStateSource(), GuardBuilder.DUAL_LEVEL))


def _leave_out_profiler_marks(frame: Any) -> None:
    """Dynamo would mark its own work in each call, which takes as long as a small network does."""
    patches = contextlib.ExitStack()
    patches.enter_context(torch._dynamo.config.patch(record_runtime_overhead=False))
    frame.add_cleanup_hook(patches.close)


def backend(
    module: Any, examples: Sequence[Any], options: Mapping[str, Any] | None = None, mode: str | None = None
) -> Any:
    """`options` and `mode` are those of `torch.compile`."""
    if mode:
        raise Error(f"the mode '{mode}' is Inductor's; leave it out")
    if unknown := sorted(set(options or {}) - set(OPTIONS)):
        raise Error(f"there is no option '{unknown[0]}'; there is: {', '.join(OPTIONS)}")
    if tracer := getattr(symbolic_convert.tls, "current_tx", None):
        _refuse_forward_mode(tracer.output)
        _leave_out_profiler_marks(tracer.output)
    compilation = _Compilation({"threads": min(torch.get_num_threads(), MOST_THREADS), **(options or {})})
    wrapped = aot_autograd(
        fw_compiler=compilation.forward,
        bw_compiler=lambda module, _: boxed(compilation.backward(module)),
        partition_fn=compilation.partition,
        decompositions=formulas(),
    )(module, examples)
    return compilation.without_wrappers(examples) or wrapped
