"""Turns a graph that AOTAutograd traced into a function of tensors that makes one native call."""

import contextlib
import operator
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx.experimental.symbolic_shapes import guard_scalar

from ferrule import _core
from ferrule._compile import build
from ferrule._sources import Source, scratch_folder
from ferrule._torch_calls import Pass
from ferrule._torch_program import SYMBOLIC, Integers, ProgramWriter, value_of

SCALARS = {torch.SymInt: torch.int64, torch.SymFloat: torch.float64, torch.SymBool: torch.bool}


def _viewed(node: Any) -> Any:
    """The node whose memory this one shares, or None."""
    if node.target is operator.getitem:
        return node.args[0] if _viewed(node.args[0]) else None
    is_view = getattr(node.target, "is_view", False) or node.target is torch.ops.aten._unsafe_view.default
    return node.args[0] if is_view else None


def _base(node: Any) -> Any:
    return _base(viewed) if (viewed := _viewed(node)) else node


def _example(size: Any) -> int | None:
    """Its value while it was traced, which adds no guard. None if it depends on data."""
    return size.node.hint if isinstance(size, torch.SymInt) else int(size)


def _memory_order(tensor: Any) -> list[int] | None:
    """The axes from the slowest to the fastest; None if that is their own order."""
    strides = [_example(stride) for stride in tensor.stride()]
    if None in strides:
        return None
    order = sorted(range(tensor.ndim), key=lambda axis: -(strides[axis] or 0))
    long = [axis for axis in order if _example(tensor.shape[axis]) != 1]
    return None if long == sorted(long) else order


def _is_row_major(tensor: Any) -> bool:
    step: int | None = 1
    for extent, stride in zip(map(_example, tensor.shape[::-1]), tensor.stride()[::-1], strict=True):
        if extent != 1 and (step is None or _example(stride) != step):
            return False
        step = None if step is None or extent is None else step * extent
    return True


def _empty(shape: Sequence[int], dtype: Any) -> Any:
    return torch.empty(shape, dtype=dtype, device="cpu")


def _scalar_of(number: float, dtype: Any) -> Any:
    return torch.full((), number, dtype=dtype, device="cpu")


def _draw_seed() -> Any:
    """From PyTorch's generator, so that `torch.manual_seed` governs it."""
    return torch.empty((), dtype=torch.int64, device="cpu").random_()


class _Caller:
    """Builds the graph that stays in Python: the native call, and then views of its inputs and results.

    The first `visible_count` results share memory, and have their axes in it, as they do in eager mode.
    AOTAutograd relies on that, and so may the user's code. The others are row-major.
    """

    def __init__(self, module: Any, visible_count: int) -> None:
        self._graph = torch.fx.Graph()
        placeholders = module.graph.find_nodes(op="placeholder")
        self._copies = {node: self._graph.placeholder(node.name) for node in placeholders}
        inputs = dict(self._copies)
        self._call = self._graph.call_function(tuple)
        self.results: list[tuple[Any, Sequence[int] | None]] = []
        outputs = module.graph.output_node().args[0]
        nodes = dict.fromkeys(node for node in outputs[:visible_count] if isinstance(node, torch.fx.Node))
        self._sharers = Counter(map(_base, nodes))
        # A saved tensor shares memory only as the very tensor that the user has, whose changes autograd sees.
        made = inputs | {node: self._visible(node) for node in nodes}
        for node in module.graph.output_node().all_input_nodes:
            if node not in made:
                made[node] = self._result(node, False)
        # The reader skips assertions on data, so each one's condition is a further result.
        for node in module.graph.nodes:
            if getattr(node.target, "overloadpacket", None) is torch.ops.aten._assert_async:
                condition = made.get(node.args[0]) or self._result(node.args[0], False)
                made[node.args[0]] = condition
                self._graph.call_function(torch._assert_async, (condition, *node.args[1:]))
        self._graph.output(torch.fx.map_arg(tuple(outputs), made.__getitem__))

    def _visible(self, node: Any) -> Any:
        base = _base(node)
        is_alone = node not in self._copies and base.op != "placeholder" and self._sharers[base] == 1
        if node is base or not is_alone:
            return self._copy(node)
        if _is_row_major(value_of(node)):
            return self._result(node, False)
        return self._as_own(self._copy(node))

    def _copy(self, node: Any) -> Any:
        if node not in self._copies:
            copy = self._graph.node_copy(node, self._copy) if _viewed(node) else self._result(node, True)
            self._copies[node] = copy
        return self._copies[node]

    def _result(self, node: Any, keeps_layout: bool) -> Any:
        value = value_of(node)
        is_tensor = isinstance(value, torch.Tensor)
        if not is_tensor and not (isinstance(value, SYMBOLIC) and value.node.expr.free_symbols):
            return guard_scalar(value)
        order = _memory_order(value) if is_tensor and keeps_layout else None
        tensor = self._graph.call_function(operator.getitem, (self._call, len(self.results)))
        self.results.append((node, order))
        if not is_tensor:
            return self._graph.call_method("item", (tensor,))
        if not order:
            return tensor
        inverse = sorted(range(len(order)), key=order.__getitem__)
        return self._as_own(self._graph.call_method("permute", (tensor, inverse)))

    def _as_own(self, view: Any) -> Any:
        """Autograd forbids changing a view that a Function made, though nobody else has its base."""
        return self._graph.call_method("detach", (view,))

    def _input(self, node: Any, is_size: bool) -> Any:
        value = value_of(node)
        if isinstance(value, torch.Tensor):
            # The token that orders side effects is traced as such a tensor, but a call gives None for it.
            is_token = value.ndim == 1 and isinstance(value.shape[0], int) and value.shape[0] == 0
            return self._graph.call_function(_empty, ((0,), value.dtype)) if is_token else self._copies[node]
        if is_size:
            return self._graph.call_function(_empty, ((self._copies[node], 0), torch.bool))
        return self._graph.call_function(_scalar_of, (self._copies[node], SCALARS[type(value)]))

    def call(self, function: _core.TensorFunction, writer: ProgramWriter, takes_seed: bool) -> None:
        with self._graph.inserting_before(self._call):
            inputs = [self._input(node, node in writer.sizes) for node in writer.inputs]
            if takes_seed:
                inputs.append(self._graph.call_function(_draw_seed))
        self._call.target, self._call.args = function.call, tuple(inputs)

    def finish(self) -> Pass:
        passes_inputs_on = self._call.args == tuple(self._graph.find_nodes(op="placeholder"))
        passes_results_on = self._graph.output_node().args[0] == tuple(self._call.users)
        is_only_call = self.results and passes_inputs_on and passes_results_on
        function: Pass = self._call.target if is_only_call else torch.fx.GraphModule({}, self._graph).forward
        return function


def compile_graph(module: Any, options: Mapping[str, Any], visible_count: int) -> Pass:
    """Users see the graph's first `visible_count` results."""
    if any(isinstance(value_of(node), torch.SymInt) for node in module.graph.find_nodes(op="placeholder")):
        for integers in (Integers.DATA, Integers.SIZES):
            with contextlib.suppress(_core.Error):
                return _compile(module, options, visible_count, integers)
    return _compile(module, options, visible_count, Integers.CONSTANTS)


def _compile(module: Any, options: Mapping[str, Any], visible_count: int, integers: Integers) -> Pass:
    with unset_fake_temporarily(), scratch_folder() as scratch:
        writer, caller = ProgramWriter(module, integers), _Caller(module, visible_count)
        if caller.results:
            writer.write(caller.results, scratch / "graph")
            model = build({"main": Source(scratch / "graph")}, {"name": "graph", **options}, scratch)
            if len(model._entry["outputs"]) != len(caller.results):
                raise _core.InternalError(f"a graph that should change no input became {model!r}")
            model.save(scratch / "package")
            takes_seed = len(model._entry["inputs"]) > len(writer.inputs)
            caller.call(_core.TensorFunction(scratch / "package"), writer, takes_seed)
        return caller.finish()
