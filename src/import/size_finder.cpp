#include "import/size_finder.hpp"

#include <cmath>
#include <numeric>

#include "import/import.hpp"
#include "library/found_sizes.hpp"
#include "library/indexing.hpp"
#include "support/error.hpp"
#include "support/limits.hpp"
#include "support/utility.hpp"

namespace ferrule::import {
namespace {

using namespace ir;

/// Ample for a shape, or for the pads of one.
constexpr int64_t kLongestList = 256;
constexpr int kMostSteps = 500;

[[noreturn]] void give_up() { fail("this is no size"); }

bool is_short(Value x) { return is_static(x.shape()) && element_count(x.shape()).constant() <= kLongestList; }

/// Only numbers that a float holds exactly, so that exact arithmetic agrees with the model's.
Ratio exact(double number) {
  constexpr int64_t kFinest = 1 << 10;
  if (!(std::abs(number) <= kMaxSize) || number * kFinest != std::floor(number * kFinest)) give_up();
  const auto numerator = static_cast<int64_t>(number * kFinest);
  const int64_t common = std::gcd(numerator, kFinest);
  return {numerator / common, kFinest / common};
}

Ratio combined(BinaryOp op, const Ratio& a, const Ratio& b) {
  switch (op) {
    case BinaryOp::Add: return add(a, b);
    case BinaryOp::Subtract: return subtract(a, b);
    case BinaryOp::Multiply: return multiply(a, b);
    case BinaryOp::Divide: return divide(a, b);
    case BinaryOp::Max:
      return {max(a.numerator * b.denominator, b.numerator * a.denominator), a.denominator * b.denominator};
    case BinaryOp::Min: return negate(combined(BinaryOp::Max, negate(a), negate(b)));
    default: give_up();
  }
}

bool counts_mask(Value x) {
  return x.as<Reduce>() && x.as<Reduce>()->op == BinaryOp::Add && element_count(x.shape()) == 1 &&
         x.operand(0).as<Convert>() && x.operand(0).operand(0).element() == ElementType::Bool;
}

Value element_of(Value x, int64_t position) {
  return convert(library::slice_at(library::flattened(x), 0, position), ElementType::I64);
}

}  // namespace

/// Looks through the ops that only move or widen it.
SizeFinder::Element SizeFinder::source_of(Element x) {
  while (!x.of.node->operands.empty() && is_short(x.of.operand(0))) {
    const Value first = x.of.operand(0);
    const auto* slice = x.of.rank() == 1 ? x.of.as<Slice>() : nullptr;
    if (x.of.as<Reshape>() ||
        (x.of.as<Convert>() && x.of.element() == ElementType::I64 && is_signed(first.element()))) {
      x.of = first;
    } else if (x.of.as<Broadcast>() && element_count(first.shape()) == 1) {
      x = {first, 0};
    } else if (slice != nullptr && slice->starts[0].is_constant()) {
      x = {first, slice->starts[0].constant() + x.position * slice->strides[0]};
    } else if (x.of.as<Concat>() && x.of.rank() == 1 && std::ranges::all_of(x.of.node->operands, is_short)) {
      auto piece = x.of.node->operands.begin();
      for (; x.position >= piece->extent(0).constant(); ++piece) x.position -= piece->extent(0).constant();
      x.of = *piece;
    } else {
      break;
    }
    if (x.position < 0 || x.position >= element_count(x.of.shape()).constant()) give_up();
  }
  return x;
}

Ratio SizeFinder::followed(Element x, int& steps_left) {
  if (--steps_left < 0 || !is_short(x.of)) give_up();
  if (const auto sizes = known_.sizes(x.of)) return {sizes->at(x.position)};
  x = source_of(x);
  if (const auto sizes = known_.sizes(x.of)) return {sizes->at(x.position)};
  if (const auto tensor = known_.constant(x.of)) return exact(tensor->double_at(x.position));
  if (counts_mask(x.of)) {
    const Size most = element_count(x.of.operand(0).shape());
    return {found(x, [&](Value count) { return library::found_size(count, most); })};
  }
  const Ratio result = computed(x, steps_left);
  return is_float(x.of.element()) ? result : Ratio{result.truncated()};
}

Ratio SizeFinder::computed(Element x, int& steps_left) {
  const auto operand = [&](int k) { return followed({x.of.operand(k), x.position}, steps_left); };
  // `expand` is exported as a choice between each extent and 1.
  if (const auto* op = x.of.as<Compare>(); op && op->op == CompareOp::Equal) {
    const Ratio first = operand(0);
    return {equals(subtract(first, operand(1)).numerator, 0)};
  }
  if (x.of.element() == ElementType::Bool || is_half(x.of.element())) give_up();
  if (x.of.as<Select>()) {
    const Size condition = operand(0).numerator;
    if (condition.is_constant()) return operand(condition == 0 ? 2 : 1);
  }
  if (x.of.as<Convert>()) return operand(0);
  if (const auto* op = x.of.as<Unary>(); op && (op->op == UnaryOp::Floor || op->op == UnaryOp::Ceil))
    return {op->op == UnaryOp::Floor ? operand(0).floor() : operand(0).ceil()};
  if (!x.of.as<Binary>()) give_up();
  const Ratio first = operand(0);
  return combined(x.of.as<Binary>()->op, first, operand(1));
}

Size SizeFinder::found(Element x, const std::function<Size(Value)>& find) {
  std::map<int64_t, Size>& earlier = found_[x.of];
  if (earlier.contains(x.position)) return earlier.at(x.position);
  Size size = find(element_of(x.of, x.position));
  const Value at_cursor = integer(x.of.graph(), ElementType::I64, 0);
  if (at_cursor.node->parent == x.of.node->parent) earlier[x.position] = size;
  return size;
}

void SizeFinder::need_bound(Value value) {
  if (most_extent_ > 0) return;
  constexpr std::string_view kWayOut = "let each call find it, up to a bound, with --max-extent N";
  std::optional<std::string> input;
  try {
    input = known_.deciding_input(function_, value);
  } catch (const Error& error) {
    fail("{}, or {}", error.what(), kWayOut);
  }
  if (input) throw NeedsConstant(*input, kWayOut);
  fail("a size is computed in a way that cannot be followed when compiling; {}", kWayOut);
}

std::optional<Ratio> SizeFinder::follow(Value x, int64_t position) {
  try {
    int steps_left = kMostSteps;
    return followed({x, position}, steps_left);
  } catch (const limits::Exceeded&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;
  }
}

Shape SizeFinder::extents(Value list) {
  if (std::optional<Shape> sizes = known_.sizes(list)) return *std::move(sizes);
  if (!is_integer(list.element())) fail("a size must be an integer, but is {}", to_string(list.type()));
  if (const std::optional<Tensor> tensor = known_.constant(list)) return to_shape(tensor->integers());
  if (!is_short(list)) {
    if (const auto input = known_.deciding_input(function_, list)) throw NeedsConstant(*input);
    fail("a list of sizes is {}, but its length must be fixed; export the model with fixed sizes",
         to_string(list.type()));
  }
  const auto bounded = [&](Value count) {
    const Value most = integer(count.graph(), ElementType::I64, most_extent_);
    library::require_of_data(
        (count >= 0) & (count <= most),
        fmt::format("a size that is computed from data is not from 0 to {}; if it is larger, compile with a "
                    "larger --max-extent",
                    most_extent_));
    return library::found_size(minimum(maximum(count, 0), most), most_extent_);
  };
  Shape sizes;
  for (int64_t i = 0; i < element_count(list.shape()).constant(); ++i) {
    const std::optional<Ratio> ratio = follow(list, i);
    if (!ratio) need_bound(list);
    sizes.push_back(ratio ? ratio->floor() : found(source_of({list, i}), bounded));
  }
  return sizes;
}

Size SizeFinder::range_length(Value start, Value limit, Value step) {
  const Values all{start, limit, step};
  const bool is_whole = std::ranges::all_of(all, [](Value x) { return !is_float(x.element()); });
  const auto fixed = map_each(all, [&](Value x) { return known_.constant(x); });
  if (fixed[2] && fixed[2]->double_at(0) == 0) fail("the step is 0");
  if (!is_whole && !contains(fixed, std::nullopt)) {
    const double count =
        std::ceil((fixed[1]->double_at(0) - fixed[0]->double_at(0)) / fixed[2]->double_at(0));
    if (!(count <= kMaxSize)) fail("the range would have {} elements", count);
    return static_cast<int64_t>(std::max(count, 0.0));
  }
  const auto ratios = map_each(all, [&](Value x) { return follow(x); });
  if (ratios[0] && ratios[1] && ratios[2] && fixed[2]) {
    const Ratio distance = subtract(*ratios[1], *ratios[0]);
    const bool rises = fixed[2]->double_at(0) > 0;
    return max((rises ? divide(distance, *ratios[2]) : divide(negate(distance), negate(*ratios[2]))).ceil(),
               0);
  }
  const ElementType wide = is_whole ? ElementType::I64 : ElementType::F64;
  const Value end = convert(limit, wide);
  const Value distance = convert(end - convert(start, wide), ElementType::F64);
  return extent(convert(maximum(ceil(distance / convert(step, ElementType::F64)), 0), ElementType::I64));
}

Size SizeFinder::slice_bound(Value list, int64_t position, const Size& extent, int64_t step) {
  if (!is_integer(list.element()) || !is_short(list)) return extents(list).at(position);
  if (const std::optional<Ratio> ratio = follow(list, position)) return ratio->floor();
  need_bound(list);
  // The axis bounds it. Going backwards, a slice may end before the first element.
  const int before = step > 0 ? 0 : 1;
  const Value given = library::from_start(element_of(list, position), extent);
  const Value inside = minimum(maximum(given, -before), size_value(list.graph(), extent - before));
  const Size place = library::found_size(inside + before, extent);
  return step > 0 ? place : min(place - 1 - extent, -1);
}

}  // namespace ferrule::import
