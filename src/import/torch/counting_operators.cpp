// Operators whose results have an extent that the values of integers decide.
#include "import/torch/operators.hpp"
#include "library/indexing.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;
using enum ElementType;

/// `size`, or a negative one, which fails the call, if any of `numbers` is negative.
Size unless_negative(Node& node, Value size, Value numbers) {
  const Value any = reduce(BinaryOp::Or, numbers < 0, axis_range(0, numbers.rank()));
  return node.scope().context.finder.extent(select(any, -1, size));
}

Value one_past_largest(Value numbers) {
  return maximum(reduce(BinaryOp::Max, numbers, axis_range(0, numbers.rank())), -1) + 1;
}

/// The sum of the weights at each place. There is a spare one, so that an empty result needs no case of its
/// own.
Value tally(Value places, Value weights, const Size& length) {
  const Value zeros = full(places.graph(), {weights.element(), {length + 1}}, 0);
  return slice_axis(library::put_points(zeros, {places}, weights, BinaryOp::Add), 0, 0, length);
}

/// Each position, as often as its count says.
Value repeated_positions(Node& node, Value counts) {
  counts = convert(counts, I64);
  const Size length =
      node.has("output_size") ? node.size("output_size") : unless_negative(node, sum(counts, {0}), counts);
  const Value ends = cumulative(BinaryOp::Add, counts, 0);
  return cumulative(BinaryOp::Add, tally(ends, integer(node.graph(), I64, 1), length), 0);
}

/// With no "dim", the tensor counts as a list.
Value repeat_elements(Node& node) {
  const Value x = node.has("dim") ? node.subject() : library::flattened(node.tensor(0));
  const int axis = node.axis("dim");
  return take(x, axis, repeated_positions(node, broadcast_to(node.tensor("repeats"), {x.extent(axis)})));
}

Value count_bins(Node& node) {
  const Value x = convert(node.tensor(0), I64);
  const Value least = size_value(node.graph(), node.size("minlength", 0));
  const Size length = unless_negative(node, maximum(one_past_largest(x), least), x);
  return tally(x, node.has("weights") ? node.operand("weights") : integer(node.graph(), I64, 1), length);
}

Value one_hot(Node& node) {
  const Value x = node.tensor(0);
  const Size stated = node.size("num_classes", -1);
  return library::one_hot(x, x.rank(), stated == -1 ? unless_negative(node, one_past_largest(x), x) : stated);
}

}  // namespace

OperatorTable counting_operators() {
  return {
      {"repeat_interleave.self_Tensor", repeat_elements},
      {"repeat_interleave.Tensor",
       [](Node& node) { return repeated_positions(node, library::flattened(node.tensor(0))); }},
      {"bincount", count_bins},
      {"one_hot", one_hot},
  };
}

}  // namespace ferrule::import::torch
