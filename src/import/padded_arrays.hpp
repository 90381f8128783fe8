#pragma once

#include "ir/builder.hpp"

namespace ferrule::import {

/// What each primitive becomes on arrays that are padded to the bounds of their sizes from data. Padding lies
/// at the end of each axis and holds anything, so whatever could mix it into a true element is masked.
class PaddedArrays {
 public:
  explicit PaddedArrays(ir::Graph& graph) : graph_(&graph) {}

  /// States the value of a variable of library/found_sizes.hpp.
  void define(const ir::Size& variable, ir::Value count) { counts_[variable.name()] = count; }
  /// As an I64 scalar.
  ir::Value value_of(const ir::Size& size);
  /// The result of `node`, which is no control primitive, on padded operands. Null if the same op will do.
  ir::Value apply(const ir::Node& node, const ir::Values& operands);
  /// `result`, which that gave, with derivatives in which the padding has no part. Otherwise its cotangents,
  /// which may be 0 times infinity, would reach the true elements that it was made from.
  ir::Value with_true_slopes(const ir::Node& node, const ir::Values& operands, ir::Value result);
  /// The true elements first, and then zeros.
  ir::Value packed(ir::Value x, const ir::Shape& shape);

 private:
  ir::Value value_of(const ir::Atom& atom);
  /// `x` with `fill` in its padding along `axes`.
  ir::Value masked(ir::Value x, const ir::Shape& shape, const ir::Axes& axes, ir::Value fill);
  ir::Value zeroed(ir::Value x, const ir::Shape& shape);
  /// The elements of `x`, which truly has `shape`, at these row-major places.
  ir::Value elements_at(ir::Value x, const ir::Shape& shape, ir::Value places);
  ir::Value reshaped(ir::Value x, const ir::Shape& from, const ir::Shape& to);
  ir::Value sliced(ir::Value x, const ir::Slice& op);
  ir::Value padded_more(const ir::Node& node, const ir::Pad& op, const ir::Values& operands);
  ir::Value concatenated(const ir::Node& node, int axis, const ir::Values& pieces);
  /// The highest start along `axis` at which a window fits among the true elements.
  ir::Value last_start(const ir::Node& node, int axis, const ir::Shape& window);
  ir::Value gathered(const ir::Node& node, const ir::Gather& op, const ir::Values& operands);
  ir::Value scattered(const ir::Node& node, const ir::Scatter& op, const ir::Values& operands);

  ir::Graph* graph_;
  std::map<std::string, ir::Value> counts_;
};

bool varies(const ir::Shape& shape);
[[noreturn]] void refuse_found_size(std::string_view user);

}  // namespace ferrule::import
