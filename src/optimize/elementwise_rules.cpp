// Algebra that holds for every operand: NaN, infinities, signed zeros and integers that wrap.
#include <cmath>
#include <limits>

#include "optimize/folder.hpp"
#include "optimize/queries.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

bool is_exact(ElementType type) { return type == ElementType::Bool || is_integer(type); }

/// True if every element is exactly this real number; the sign of a float's zero counts.
bool is_all(Value value, double number) {
  const Tensor* splat = splat_of(value);
  if (splat == nullptr || is_complex(splat->type()) || splat->double_at(0) != number) return false;
  return is_exact(splat->type()) || std::signbit(splat->double_at(0)) == std::signbit(number);
}

bool is_identity(Value value, BinaryOp reducer) {
  const Tensor* splat = splat_of(value);
  return splat != nullptr && *splat == identity_of(reducer, value.element());
}

/// Does the op on the axes along which some operand varies, and broadcasts the result.
Value before_broadcast(Folder& folder, const Node& node) {
  Axes varying;
  for (const Value operand : node.operands) {
    if (!operand.as<Broadcast>()) return {};
    varying = joined(varying, operand.as<Broadcast>()->axes);
  }
  const Shape& shape = node.types[0].shape;
  const Axes constant = other_axes(node.types[0].rank(), varying);
  varying = other_axes(node.types[0].rank(), constant);
  if (constant.empty()) return {};
  const Values narrow = map_each(node.operands, [&](Value operand) {
    const Axes axes = map_each(operand.as<Broadcast>()->axes, [&](int axis) {
      return static_cast<int>(std::ranges::find(varying, axis) - varying.begin());
    });
    return folder.broadcast(operand.operand(0), pick(shape, varying), axes);
  });
  return folder.broadcast(folder.make(node.op, narrow), shape, varying);
}

Value simplify_unary(Folder& folder, UnaryOp op, Value x) {
  if ((op == UnaryOp::Negate || op == UnaryOp::Not) && is_unary(x, op)) return x.operand(0);
  if (op == UnaryOp::Abs && (is_unary(x, op) || is_unsigned(x.element()))) return x;
  if (op == UnaryOp::Abs && is_unary(x, UnaryOp::Negate)) return folder.make(Unary{op}, {x.operand(0)});
  if ((op == UnaryOp::Real || op == UnaryOp::Imag) && is_binary(x, BinaryOp::Complex)) {
    return x.operand(op == UnaryOp::Real ? 0 : 1);
  }
  return {};
}

Value simplify_power(Folder& folder, Value x, double exponent) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const auto number = [&](double value) { return folder.full(x.type(), value); };
  if (exponent == 0) return number(1);
  if (exponent == 1) return x;
  if (exponent == 2) return folder.binary(BinaryOp::Multiply, x, x);
  if (is_half(x.element())) return {};  // A second rounding would show.
  if (exponent == 3) return folder.binary(BinaryOp::Multiply, simplify_power(folder, x, 2), x);
  if (exponent == 4) return simplify_power(folder, simplify_power(folder, x, 2), 2);
  if (!is_float(x.element())) return {};
  if (exponent == -0.5 || exponent == -1 || exponent == -2) {
    return folder.binary(BinaryOp::Divide, number(1), simplify_power(folder, x, -exponent));
  }
  if (exponent != 0.5) return {};
  // The power differs from the root at -0 and at minus infinity.
  const Value root = folder.make(Unary{UnaryOp::Abs}, {folder.make(Unary{UnaryOp::Sqrt}, {x})});
  const Value is_lowest = folder.make(Compare{CompareOp::Equal}, {x, number(-kInfinity)});
  return folder.make(Select{}, {is_lowest, number(kInfinity), root});
}

Value simplify_float_quotient(Folder& folder, Value x, double divisor) {
  constexpr int kLargestExponent = 14;  // Both the divisor and its reciprocal are then normal, even in F16.
  int exponent = 0;
  if (std::abs(std::frexp(divisor, &exponent)) != 0.5) return {};
  if (std::abs(exponent - 1) > (x.element() == ElementType::F16 ? kLargestExponent : 126)) return {};
  return folder.binary(BinaryOp::Multiply, x, folder.full(x.type(), 1 / divisor));
}

/// The rules that rely on there being no NaN and no rounding.
Value simplify_exact(Folder& folder, BinaryOp op, Value a, Value b) {
  const auto zero = [&] { return folder.full(a.type(), 0); };
  if (a == b && (op == BinaryOp::Subtract || op == BinaryOp::Xor)) return zero();
  if (is_all(b, 0) && (op == BinaryOp::Multiply || op == BinaryOp::And)) return b;
  if (op == BinaryOp::Or && is_identity(b, BinaryOp::And)) return b;
  if (op == BinaryOp::Remainder && is_all(b, 1)) return zero();
  const bool is_shift =
      op == BinaryOp::ShiftLeft || op == BinaryOp::ShiftRightLogical || op == BinaryOp::ShiftRightArithmetic;
  if (is_shift && is_all(b, 0)) return a;
  if (op == BinaryOp::Subtract && splat_of(b) && !splat_of(a)) {
    return folder.binary(BinaryOp::Add, a, folder.make(Unary{UnaryOp::Negate}, {b}));
  }
  if (is_reducer(op) && splat_of(b) && is_binary(a, op) && splat_of(a.operand(1))) {
    return folder.binary(op, a.operand(0), folder.binary(op, a.operand(1), b));
  }
  return {};
}

Value simplify_binary(Folder& folder, BinaryOp op, Value a, Value b) {
  const ElementType type = a.element();
  if (op == BinaryOp::Complex) {
    const bool rejoins =
        is_unary(a, UnaryOp::Real) && is_unary(b, UnaryOp::Imag) && a.operand(0) == b.operand(0);
    return rejoins ? a.operand(0) : Value{};
  }
  if (is_complex(type)) return {};
  if (is_reducer(op) && splat_of(a) && !splat_of(b)) return folder.binary(op, b, a);
  if (op == BinaryOp::Add ? is_all(b, -0.0) : is_reducer(op) && is_identity(b, op)) return a;
  if ((op == BinaryOp::Subtract && is_all(b, 0)) || (op == BinaryOp::Divide && is_all(b, 1))) return a;
  if (a == b && (op == BinaryOp::Max || op == BinaryOp::Min || op == BinaryOp::And || op == BinaryOp::Or))
    return a;
  if (op == BinaryOp::Multiply && is_all(b, -1)) return folder.make(Unary{UnaryOp::Negate}, {a});
  if ((op == BinaryOp::Add || op == BinaryOp::Subtract) && is_unary(b, UnaryOp::Negate)) {
    return folder.binary(op == BinaryOp::Add ? BinaryOp::Subtract : BinaryOp::Add, a, b.operand(0));
  }
  if (const Tensor* splat = splat_of(b); splat != nullptr && !splat_of(a)) {
    if (op == BinaryOp::Power) return simplify_power(folder, a, splat->double_at(0));
    if (op == BinaryOp::Divide && is_float(type))
      return simplify_float_quotient(folder, a, splat->double_at(0));
  }
  return is_exact(type) ? simplify_exact(folder, op, a, b) : Value{};
}

Value simplify_compare(Folder& folder, CompareOp op, Value a, Value b) {
  if (a.element() == ElementType::Bool && op == CompareOp::NotEqual && is_all(b, 0)) return a;
  if (a != b || !is_exact(a.element())) return {};
  const bool holds = op == CompareOp::Equal || op == CompareOp::LessEqual || op == CompareOp::GreaterEqual;
  return folder.full({ElementType::Bool, a.shape()}, holds ? 1 : 0);
}

Value simplify_select(Folder& folder, Value condition, Value if_true, Value if_false) {
  if (if_true == if_false || is_all(condition, 1)) return if_true;
  if (is_all(condition, 0)) return if_false;
  if (is_unary(condition, UnaryOp::Not))
    return folder.make(Select{}, {condition.operand(0), if_false, if_true});
  if (if_true.element() == ElementType::Bool && is_all(if_true, 1) && is_all(if_false, 0)) return condition;
  return {};
}

Value simplify_convert(Folder& folder, ElementType to, Value x) {
  if (x.element() == to) return x;
  if (!x.as<Convert>()) return {};
  const Value source = x.operand(0);
  // An integer would wrap where the float between saturates.
  const bool saturates = is_integer(source.element()) && is_float(x.element()) && is_integer(to);
  const bool keeps_value = is_lossless(source.element(), x.element()) || folder.same_integers(source, x);
  return keeps_value && !saturates ? folder.make(Convert{to}, {source}) : Value{};
}

Value simplify_bitcast(Folder& folder, ElementType to, Value x) {
  if (x.element() == to) return x;
  return x.as<Bitcast>() && is_elementwise(*x.node) ? folder.make(Bitcast{to}, {x.operand(0)}) : Value{};
}

Value apply_algebra(Folder& folder, const Node& node) {
  const Values& x = node.operands;
  if (const auto* op = node.as<Unary>()) return simplify_unary(folder, op->op, x[0]);
  if (const auto* op = node.as<Binary>()) return simplify_binary(folder, op->op, x[0], x[1]);
  if (const auto* op = node.as<Compare>()) return simplify_compare(folder, op->op, x[0], x[1]);
  if (const auto* op = node.as<Convert>()) return simplify_convert(folder, op->to, x[0]);
  if (const auto* op = node.as<Bitcast>()) return simplify_bitcast(folder, op->to, x[0]);
  return simplify_select(folder, x[0], x[1], x[2]);
}

}  // namespace

Value simplify_elementwise(Folder& folder, const Node& node) {
  if (!is_elementwise(node)) return {};
  const Value narrowed = before_broadcast(folder, node);
  return narrowed ? narrowed : apply_algebra(folder, node);
}

}  // namespace ferrule::optimize
