"""Writes a graph that AOTAutograd traced as a .pt2 file."""

import enum
import operator
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram, ModuleCallEntry, ModuleCallSignature
from torch.export import graph_signature as specs
from torch.fx.experimental.symbolic_shapes import free_symbols, guard_or_false, guard_scalar
from torch.utils import _pytree

from ferrule._core import Error

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
# Dynamo leaves others on the nodes that torch.export cannot save.
SAVED_NOTES = ("val", "unbacked_bindings", "stack_trace")
ARGUMENTS = {
    torch.Tensor: specs.TensorArgument,
    torch.SymInt: specs.SymIntArgument,
    torch.SymFloat: specs.SymFloatArgument,
    torch.SymBool: specs.SymBoolArgument,
}


class Integers(enum.Enum):
    """What to make of a Python integer that varies and is in no tensor's shape. Each suits more operators."""

    DATA = enum.auto()
    SIZES = enum.auto()
    CONSTANTS = enum.auto()


def value_of(node: Any) -> Any:
    """A tensor with no data, or a number, which may be symbolic."""
    return node.meta.get("val")


def _argument(node: Any) -> Any:
    return next(kind for of, kind in ARGUMENTS.items() if isinstance(value_of(node), of))(node.name)


def _tidy(node: Any) -> None:
    """Gives a node the form that an export's would have."""
    node.meta = {key: node.meta[key] for key in SAVED_NOTES if key in node.meta}
    if isinstance(node.target, torch._ops.HigherOrderOperator) and isinstance(value_of(node), list):
        node.meta["val"] = tuple(value_of(node))
    if node.target is torch.ops.prims.convert_element_type.default:
        node.target = torch.ops.aten.to.dtype


class ProgramWriter:
    """A copy of the graph whose inputs are all tensors or plain numbers.

    Ferrule finds sizes in the shapes of inputs. So a size that is no tensor's extent becomes that of an empty
    one, of the shape [size, 0]; `sizes` has the placeholders for which that is so.
    """

    def __init__(self, module: Any, integers: Integers) -> None:
        self._module, self._integers = module, integers
        self._graph = torch.fx.Graph()
        self._copies: dict[Any, Any] = {}
        self._specs: list[Any] = []
        self._constants: dict[str, Any] = {}
        self.inputs: list[Any] = []
        self.sizes: set[Any] = set()
        nodes = list(module.graph.nodes)
        for node in nodes:
            if node.op == "get_attr" and isinstance(self._attribute(node), torch.Tensor):
                self._add_constant(node)
        self._add_inputs([node for node in nodes if node.op == "placeholder"])
        for node in nodes:
            if node not in self._copies and node.op not in ("placeholder", "output"):
                self._copies[node] = self._graph.node_copy(node, self._copies.__getitem__)

    def _attribute(self, node: Any) -> Any:
        return operator.attrgetter(node.target)(self._module)

    def _placeholder(self, name: str, value: Any, kind: Any, target: str | None = None) -> Any:
        placeholder = self._graph.placeholder(name)
        placeholder.meta["val"] = value
        self._specs.append(specs.InputSpec(kind, _argument(placeholder), target))
        return placeholder

    def _add_constant(self, node: Any) -> None:
        self._constants[node.name] = self._attribute(node)
        self._copies[node] = self._placeholder(
            node.name, value_of(node), specs.InputKind.CONSTANT_TENSOR, node.name
        )

    def _add_input(self, node: Any, value: Any) -> Any:
        self.inputs.append(node)
        return self._placeholder(node.name, value, specs.InputKind.USER_INPUT)

    def _add_inputs(self, placeholders: Sequence[Any]) -> None:
        values = _pytree.tree_leaves([value_of(node) for node in self._module.graph.nodes])
        tensors = [value for value in values if isinstance(value, torch.Tensor)]
        if elsewhere := next((tensor.device for tensor in tensors if tensor.device.type != "cpu"), None):
            raise Error(f"a tensor lies on {elsewhere}, but this backend runs on the CPU; move it there")
        in_shapes = free_symbols([tensor.shape for tensor in tensors])
        axes: dict[Any, tuple[Any, int]] = {}
        for node in placeholders:
            if isinstance(value := value_of(node), torch.Tensor):
                self._copies[node] = self._add_input(node, value)
                for axis, extent in enumerate(value.shape):
                    if isinstance(extent, torch.SymInt):
                        axes.setdefault(extent.node.expr, (self._copies[node], axis))
        extents = []
        for node in placeholders:
            if node in self._copies:
                continue
            value = value_of(node)
            symbols = free_symbols(value) if isinstance(value, SYMBOLIC) else set()
            form = Integers.DATA
            if isinstance(value, torch.SymInt):
                form = Integers.SIZES if any(symbol in in_shapes for symbol in symbols) else self._integers
            is_size = form is Integers.SIZES
            if not symbols or form is Integers.CONSTANTS or (is_size and guard_or_false(value < 0)):
                # Dynamo then guards on the value, and traces again for another.
                self._copies[node] = guard_scalar(value) if isinstance(value, SYMBOLIC) else value
            elif is_size:
                if value.node.expr not in axes:
                    with tensors[0].fake_mode:
                        empty = torch.empty(value, 0, dtype=torch.bool)
                    axes[value.node.expr] = self._add_input(node, empty), 0
                    self.sizes.add(node)
                extents.append(node)
            elif node.users:
                self._copies[node] = self._add_input(node, value)
        for node in extents:
            self._copies[node] = self._call(torch.ops.aten.sym_size.int, axes[value_of(node).node.expr], node)

    def _call(self, target: Any, arguments: tuple[Any, ...], like: Any) -> Any:
        call = self._graph.call_function(target, arguments)
        call.meta["val"] = value_of(like)
        return call

    def write(self, results: Sequence[tuple[Any, Sequence[int] | None]], file: Path) -> None:
        """Each result is a node, with the order to put its axes in, if any."""
        outputs = []
        for node, order in results:
            outputs.append(self._copies[node])
            if order:
                outputs[-1] = self._call(torch.ops.aten.permute.default, (outputs[-1], order), node)
                with value_of(node).fake_mode:
                    outputs[-1].meta["val"] = value_of(node).permute(order)
        self._graph.output(tuple(outputs))
        signature = specs.ExportGraphSignature(
            self._specs,
            [specs.OutputSpec(specs.OutputKind.USER_OUTPUT, _argument(node), None) for node in outputs],
        )
        takes = _pytree.tree_structure(((0,) * len(self.inputs), {}))
        call = ModuleCallSignature([], [], takes, _pytree.tree_structure((0,) * len(outputs)))
        program = ExportedProgram(
            self._module,
            self._graph,
            signature,
            {},
            {},
            [ModuleCallEntry("", call)],
            constants=self._constants,
        )
        program._guards_code = []  # Dynamo has checked them before each call.
        for module in program.graph_module.modules():
            for node in module.graph.nodes:
                _tidy(node)
        with file.open("wb") as stream:
            torch.export.save(program, stream)
