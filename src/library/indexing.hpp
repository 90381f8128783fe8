// The ways of cutting, indexing and rearranging that NumPy, ONNX and PyTorch share. An index that comes from
// data may count from the end; out of range, a read is clamped and a write is dropped.
#pragma once

#include "ir/builder.hpp"

namespace ferrule::library {

/// `0, 1, ..., count-1`
inline ir::Value positions(ir::Graph& graph, const ir::Size& count, ElementType type = ElementType::I64) {
  return iota(graph, {type, {count}}, 0);
}
/// I64, in the shape of `like`.
inline ir::Value positions_in(ir::Value like, int axis) {
  return iota(like.graph(), {ElementType::I64, like.shape()}, axis);
}
/// `x` repeated to the shape of `like`, in which it has these axes.
inline ir::Value along(ir::Value x, ir::Value like, const ir::Axes& axes) {
  return broadcast(x, like.shape(), axes);
}
inline ir::Value flattened(ir::Value x) { return reshape(x, {element_count(x.shape())}); }
/// Puts `extents` in place of the axes from `begin` up to `end`.
ir::Value regroup(ir::Value x, int begin, int end, const ir::Shape& extents);
/// `shape` may have one extent of -1, which takes what is left.
ir::Value reshape_with_rest(ir::Value x, ir::Shape shape);
ir::Value tile(ir::Value x, const ir::Shape& repeats);
/// Each element `count` times in a row.
ir::Value repeat_each(ir::Value x, int axis, const ir::Size& count);
/// Cuts `axis` down, or adds zeros at its end.
ir::Value with_length(ir::Value x, int axis, const ir::Size& length);

/// A negative position counts from the end.
ir::Size from_start(const ir::Size& position, const ir::Size& extent);
/// Likewise, as I64.
ir::Value from_start(ir::Value indices, const ir::Size& extent);
/// Python's `x[start:end:step]` along `axis`.
ir::Value slice_between(ir::Value x, int axis, const ir::Size& start, const ir::Size& end, int64_t step);
/// Python's `x[index]` along `axis`. Out of range, the call fails.
ir::Value slice_at(ir::Value x, int axis, const ir::Size& index);
/// Pieces of these lengths, which must add up to the extent.
ir::Values split(ir::Value x, int axis, const ir::Shape& lengths);
/// Lengths of `length` that fill a fixed extent; the last may be shorter.
ir::Shape equal_lengths(const ir::Size& extent, const ir::Size& length);
/// `x` with `update` in place of the slice that has these starts and strides.
ir::Value replace_slice(ir::Value x, ir::Value update, const ir::Shape& starts, const Dims& strides);

/// `x[indices...]` on the first axes. The indices are broadcast together.
ir::Value take_points(ir::Value x, const ir::Values& indices);
/// `x[indices...] = updates`, or with `combine`; the updates are broadcast.
ir::Value put_points(ir::Value x, const ir::Values& indices, ir::Value updates,
                     std::optional<ir::BinaryOp> combine);
/// NumPy's `take_along_axis` and `put_along_axis`, except that along other axes `indices` may be shorter.
ir::Value take_along(ir::Value x, int axis, ir::Value indices);
ir::Value put_along(ir::Value x, int axis, ir::Value indices, ir::Value updates,
                    std::optional<ir::BinaryOp> combine);

/// Zeros below the diagonal `offset` of each matrix, or above it.
ir::Value triangle(ir::Value x, ir::Value offset, bool upper);
/// Where `indices` equals the position along a new axis.
ir::Value one_hot(ir::Value indices, int axis, const ir::Size& depth);

/// Between [n, c*b*b, h, w] and [n, c, h*b, w*b]. `blocks_first` says that the features vary fastest.
ir::Value depth_to_space(ir::Value x, int64_t block, bool blocks_first);
ir::Value space_to_depth(ir::Value x, int64_t block, bool blocks_first);

}  // namespace ferrule::library
