#include "import/onnx/derived_sizes.hpp"

#include <cmath>
#include <numeric>

#include "import/ratio.hpp"
#include "library/found_sizes.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import::onnx {
namespace {

using namespace ir;
using Ratios = std::vector<Ratio>;

[[noreturn]] void give_up() { fail("this is no size"); }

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

class Follower {
 public:
  explicit Follower(interpreter::KnownValues& known) : known_(known) {}

  Ratios elements(Value x) {
    if (--steps_left_ < 0 || x.rank() > 1 || !is_static(x.shape()) ||
        element_count(x.shape()).constant() > kLongest)
      give_up();
    if (const auto sizes = known_.sizes(x))
      return map_each(*sizes, [](const Size& size) { return Ratio{size}; });
    if (const auto tensor = known_.constant(x)) return map_each(tensor->doubles(), exact);
    if (counts_mask(x))
      return {{library::found_size(ir::reshape(x, {}), element_count(x.operand(0).shape()))}};
    const Ratios all = from_operands(x);
    return is_float(x.element()) ? all
                                 : map_each(all, [](const Ratio& each) { return Ratio{each.truncated()}; });
  }

 private:
  static constexpr int64_t kLongest = 64;

  Ratios from_operands(Value x) {
    if (x.node->operands.empty() || x.element() == ElementType::Bool || is_half(x.element())) give_up();
    const int64_t count = element_count(x.shape()).constant();
    Ratios first = elements(x.operand(0));
    if (x.as<Reshape>() || x.as<Convert>()) return first;
    if (x.as<Broadcast>()) return Ratios(count, first.at(0));
    if (x.as<Concat>()) {
      for (const Value piece : subrange(x.node->operands, 1)) first = joined(first, elements(piece));
      return first;
    }
    if (const auto* op = x.as<Slice>(); op && op->starts[0].is_constant()) {
      return map_each(axis_range(0, static_cast<int>(count)),
                      [&](int i) { return first.at(op->starts[0].constant() + i * op->strides[0]); });
    }
    if (const auto* op = x.as<Unary>(); op && (op->op == UnaryOp::Floor || op->op == UnaryOp::Ceil)) {
      return map_each(first, [&](const Ratio& each) {
        return Ratio{op->op == UnaryOp::Floor ? each.floor() : each.ceil()};
      });
    }
    if (!x.as<Binary>()) give_up();
    const Ratios second = elements(x.operand(1));
    for (int64_t i = 0; i < count; ++i) first[i] = combined(x.as<Binary>()->op, first[i], second[i]);
    return first;
  }

  interpreter::KnownValues& known_;
  int steps_left_ = 500;
};

}  // namespace

std::optional<Shape> derived_sizes(interpreter::KnownValues& known, Value value) {
  if (!is_integer(value.element())) return std::nullopt;
  try {
    return map_each(Follower(known).elements(value), [](const Ratio& each) { return each.floor(); });
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace ferrule::import::onnx
