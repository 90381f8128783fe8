#include "optimize/tails.hpp"

#include "ir/axis_map.hpp"
#include "optimize/folder.hpp"
#include "optimize/progressions.hpp"
#include "optimize/queries.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

std::optional<Tail> compared_with_count(const Node& node) {
  const auto* op = node.as<Compare>();
  if (op == nullptr || op->op != CompareOp::Less) return std::nullopt;
  const Value count = node.operands[1];
  const bool is_wide = count.element() == ElementType::I64 || count.element() == ElementType::I32;
  if (!is_wide || !count.as<Broadcast>() || count.operand(0).rank() > 0 || splat_of(count))
    return std::nullopt;
  const std::optional<int> axis = counted_axis(node.operands[0]);
  if (!axis || (count.element() == ElementType::I32 && !provably_at_most(count.extent(*axis), INT32_MAX)))
    return std::nullopt;
  return Tail{*axis, count.operand(0), 0};
}

}  // namespace

bool begins_tail(const Node& node) { return compared_with_count(node).has_value(); }

void Tails::note(const Node& node) {
  if (const std::optional<Tail> tail = find(node)) tails_.emplace(node.result(), *tail);
}

std::optional<Tail> Tails::of(Value value) const {
  const auto found = tails_.find(value);
  return found == tails_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Tail> Tails::find(const Node& node) const {
  if (node.as<Compare>()) return compared_with_count(node);
  if (tails_.empty() || node.operands.empty() || node.types.size() != 1) return std::nullopt;
  const Value result = node.result();
  std::optional<Tail> tail = of(node.operands[0]);
  const bool is_zero = tail && tail->number == 0;
  if (node.as<Select>()) {
    const Tensor* otherwise = splat_of(node.operands[2]);
    if (otherwise == nullptr) return std::nullopt;
    const double number = otherwise->double_at(0);
    // A double tells all numbers of the other types apart, but of the 64-bit integers only the small ones.
    const bool is_exact =
        byte_width(result.element()) < 8 || is_float(result.element()) || std::abs(number) <= 1;
    if (!is_exact) return std::nullopt;
    if (is_zero) return Tail{tail->axis, tail->first, number};
    tail = of(node.operands[1]);
    return tail && tail->number == number ? tail : std::nullopt;
  }
  if (is_binary(result, BinaryOp::And)) {
    if (!is_zero) tail = of(node.operands[1]);
    return tail && tail->number == 0 ? tail : std::nullopt;
  }
  if (is_binary(result, BinaryOp::Add) || is_binary(result, BinaryOp::Subtract))
    return is_zero && tail == of(node.operands[1]) ? tail : std::nullopt;
  const bool is_view = node.as<Broadcast>() || node.as<Reshape>() || node.as<Transpose>() || node.as<Slice>();
  const bool keeps_zeros = node.as<Convert>() || is_unary(result, UnaryOp::Negate) ||
                           (node.as<Reduce>() && node.as<Reduce>()->op == BinaryOp::Add);
  if (!tail || !(is_view || (is_zero && keeps_zeros))) return std::nullopt;
  const std::optional<int> axis = result_axis(node, 0, tail->axis);
  return axis ? std::optional(Tail{*axis, tail->first, tail->number}) : std::nullopt;
}

}  // namespace ferrule::optimize
