#include "interpreter/symbolic.hpp"

#include <numeric>

#include "interpreter/arrays.hpp"
#include "interpreter/interpreter.hpp"
#include "support/utility.hpp"

namespace ferrule::interpreter {
namespace {

using namespace ir;

bool is_flag(const Size& x) { return provably_at_most(0, x) && provably_at_most(x, 1); }

Size differs(const Size& a, const Size& b) { return b == 0 && is_flag(a) ? a : 1 - equals(a, b); }

std::optional<Size> truncated_quotient(const Size& a, const Size& b) {
  if (provably_at_most(b, -1)) return truncated_quotient(-a, -b);
  if (!provably_at_most(0, b)) return std::nullopt;
  const Size quotient = floor_div(max(a, 0), b) - floor_div(max(-a, 0), b);
  const Size nonzero = at_least(b, 1);
  return nonzero * quotient + nonzero - 1;
}

std::optional<Size> apply(UnaryOp op, const Size& x, ElementType type) {
  switch (op) {
    case UnaryOp::Negate: return -x;
    case UnaryOp::Abs: return max(x, -x);
    case UnaryOp::Sign: return clamp(x, -1, 1);
    case UnaryOp::Not: return type == ElementType::Bool ? 1 - x : -1 - x;
    default: return std::nullopt;
  }
}

std::optional<Size> apply(BinaryOp op, const Size& a, const Size& b) {
  switch (op) {
    case BinaryOp::Add: return a + b;
    case BinaryOp::Subtract: return a - b;
    case BinaryOp::Multiply: return a * b;
    case BinaryOp::Max: return max(a, b);
    case BinaryOp::Min: return min(a, b);
    case BinaryOp::Divide: return truncated_quotient(a, b);
    case BinaryOp::Remainder:
      if (const auto quotient = truncated_quotient(a, b)) return a - b * *quotient;
      return std::nullopt;
    case BinaryOp::Power:
      if (b == 1 || b == 2) return b == 1 ? a : a * a;
      return b == 3 ? std::optional(a * a * a) : std::nullopt;
    default: break;
  }
  if (!is_flag(a) || !is_flag(b)) return std::nullopt;
  if (op == BinaryOp::And) return min(a, b);
  if (op == BinaryOp::Or) return max(a, b);
  return op == BinaryOp::Xor ? std::optional(max(a, b) - min(a, b)) : std::nullopt;
}

Size apply(CompareOp op, const Size& a, const Size& b) {
  switch (op) {
    case CompareOp::Equal: return equals(a, b);
    case CompareOp::NotEqual: return differs(a, b);
    case CompareOp::Less: return at_least(b - 1, a);
    case CompareOp::LessEqual: return at_least(b, a);
    case CompareOp::Greater: return at_least(a - 1, b);
    case CompareOp::GreaterEqual: break;
  }
  return at_least(a, b);
}

/// Keeps a hand-written minimum or maximum recognisable.
Size choose(const Size& condition, const Size& a, const Size& b) {
  if (condition.is_constant()) return condition == 0 ? b : a;
  if (condition == at_least(a, b) || condition == at_least(a - 1, b)) return max(a, b);
  if (condition == at_least(b, a) || condition == at_least(b - 1, a)) return min(a, b);
  return b + condition * (a - b);
}

std::optional<Size> element_of(const Node& node, const std::vector<Sizes>& x, size_t i) {
  if (const auto* op = node.as<Unary>()) return apply(op->op, x[0][i], node.types[0].element);
  if (const auto* op = node.as<Binary>()) return apply(op->op, x[0][i], x[1][i]);
  if (const auto* op = node.as<Compare>()) return apply(op->op, x[0][i], x[1][i]);
  if (node.as<Select>()) return choose(x[0][i], x[1][i], x[2][i]);
  if (const auto* op = node.as<Convert>()) return op->to == ElementType::Bool ? differs(x[0][i], 0) : x[0][i];
  return std::nullopt;
}

Tensor positions(Value like, int64_t first) {
  std::vector<int64_t> numbers(element_count(like.shape()).constant());
  std::iota(numbers.begin(), numbers.end(), first);
  return Tensor::from_integers(ElementType::I64, to_dims(like.shape()), numbers);
}

/// Runs an op that only moves the elements of its first `data_count` operands, on their positions in a list.
std::optional<Sizes> moved(const Node& node, const std::vector<Sizes>& operands, size_t data_count) {
  Sizes pool;
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Value operand = node.operands[i];
    if (i < data_count) {
      inputs.push_back(positions(operand, static_cast<int64_t>(pool.size())));
      pool = joined(std::move(pool), operands[i]);
    } else if (is_static(operands[i])) {
      inputs.push_back(
          Tensor::from_integers(ElementType::I64, to_dims(operand.shape()), to_dims(operands[i])));
    } else {
      return std::nullopt;
    }
  }
  return map_each(evaluate(node, inputs)[0].integers(), [&](int64_t position) { return pool[position]; });
}

std::optional<Sizes> reduced(const Reduce& op, Value operand, const Sizes& elements) {
  if (elements.empty()) return std::nullopt;
  const Tensor rows = as_rows(positions(operand, 0), op.axes);
  Sizes results;
  for (int64_t i = 0; i < rows.count(); ++i) {
    const Size& element = elements[rows.integer_at(i)];
    if (i % rows.dims()[1] == 0) {
      results.push_back(element);
    } else if (const std::optional<Size> combined = apply(op.op, results.back(), element)) {
      results.back() = *combined;
    } else {
      return std::nullopt;
    }
  }
  return results;
}

}  // namespace

std::optional<Size> as_floored_division(const Node& node,
                                        const std::function<std::optional<Size>(Value)>& size_of) {
  if (!node.as<Select>() || !node.operands[2].as<Binary>()) return std::nullopt;
  const Value division = node.operands[2];
  const BinaryOp op = division.as<Binary>()->op;
  if (op != BinaryOp::Divide && op != BinaryOp::Remainder) return std::nullopt;
  const std::optional<Size> a = size_of(division.operand(0));
  const std::optional<Size> b = size_of(division.operand(1));
  const std::optional<Size> truncated = size_of(division);
  if (!a || !b || !truncated || *b == 0 || !provably_at_most(0, *b)) return std::nullopt;
  const std::optional<Size> remainder = apply(BinaryOp::Remainder, *a, *b);
  if (!remainder) return std::nullopt;
  const bool divides = op == BinaryOp::Divide;
  const Size is_negative =
      divides ? differs(clamp(*a, -1, 1), clamp(*b, -1, 1)) : apply(CompareOp::Less, *remainder, 0);
  if (size_of(node.operands[0]) != min(is_negative, differs(*remainder, 0))) return std::nullopt;
  if (size_of(node.operands[1]) != *truncated + (divides ? -1 : *b)) return std::nullopt;
  return divides ? floor_div(*a, *b) : floor_mod(*a, *b);
}

std::optional<Sizes> evaluate_symbolically(const Node& node, const std::vector<Sizes>& operands) {
  if (is_elementwise(node)) {
    Sizes results;
    for (size_t i = 0; i < operands[0].size(); ++i) {
      const std::optional<Size> element = element_of(node, operands, i);
      if (!element) return std::nullopt;
      results.push_back(*element);
    }
    return results;
  }
  if (const auto* op = node.as<Reduce>()) return reduced(*op, node.operands[0], operands[0]);
  if (const auto* op = node.as<Scatter>()) return op->combine ? std::nullopt : moved(node, operands, 2);
  if (node.as<Gather>()) return moved(node, operands, 1);
  const bool is_view = node.as<Broadcast>() || node.as<Reshape>() || node.as<Transpose>() ||
                       node.as<Slice>() || node.as<Pad>() || node.as<Concat>() || node.as<Windows>();
  return is_view ? moved(node, operands, operands.size()) : std::nullopt;
}

}  // namespace ferrule::interpreter
