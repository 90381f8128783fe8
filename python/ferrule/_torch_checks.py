"""Makes a graph assert what eager mode checks of its indices, which a compiled library would clamp."""

from collections.abc import Iterator
from typing import Any

import torch

from ferrule._torch_program import value_of

aten = torch.ops.aten

_ALONG_AN_AXIS = (
    aten.gather,
    aten.index_select,
    aten.index_add,
    aten.index_copy,
    aten.scatter,
    aten.scatter_add,
    aten.scatter_reduce,
)
"""They take a tensor, an axis and the indices."""
_LOSSES = (aten.nll_loss_forward, aten.nll_loss2d_forward)
_SUBSCRIPTS = (aten.index, aten.index_put)


def _indices(node: Any) -> Iterator[tuple[Any, int]]:
    """Each with the axis of the first argument that it picks from."""
    op = getattr(node.target, "overloadpacket", None)
    if op is aten.embedding:
        yield node.args[1], 0
    elif op in _LOSSES:
        yield node.args[1], min(value_of(node.args[0]).ndim - 1, 1)
    elif op in _ALONG_AN_AXIS and value_of(node.args[0]).ndim > 0:
        yield node.args[2], node.args[1]
    elif op in _SUBSCRIPTS:
        axis = 0
        for index in node.args[1]:
            is_mask = index is not None and value_of(index).dtype in (torch.bool, torch.uint8)
            if index is not None and not is_mask:
                yield index, axis
            axis += value_of(index).ndim if is_mask else 1


def _assert_in_range(node: Any, index: Any, axis: int) -> None:
    def call(op: Any, *args: Any) -> Any:
        made = node.graph.call_function(op, args)
        made.meta["val"] = op(*torch.fx.map_arg(args, value_of))
        return made

    op, extent = node.target.overloadpacket, value_of(node.args[0]).shape[axis]
    if isinstance(extent, torch.SymInt):
        extent = call(aten.sym_size.int, node.args[0], axis)
    # A subscript may count from the end.
    distance = (
        call(aten.maximum.default, index, call(aten.bitwise_not.default, index))
        if op in _SUBSCRIPTS
        else index
    )
    fits = call(
        aten.logical_and.default, call(aten.ge.Scalar, distance, 0), call(aten.lt.Scalar, distance, extent)
    )
    if op in _LOSSES:
        fits = call(aten.logical_or.default, fits, call(aten.eq.Scalar, index, node.args[4]))
    place = (node.stack_trace or "").strip().rpartition("File ")[2].partition("\n")[0]
    message = f"an index of {op} is out of range for axis {axis}" + (place and f", at {place}")
    node.graph.call_function(aten._assert_async.msg, (call(aten.all.default, fits), message))


def assert_indices(module: Any) -> None:
    for node in list(module.graph.nodes):
        for index, axis in _indices(node):
            with module.graph.inserting_before(node), value_of(index).fake_mode:
                _assert_in_range(node, index, axis)
