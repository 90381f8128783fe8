// Where it can, a rule is one product of the tangent with a slope, so that many directions share the slope.
#include <numbers>

#include "derive/forward.hpp"
#include "library/floats.hpp"
#include "library/matrices.hpp"
#include "support/error.hpp"

namespace ferrule::derive {
namespace {

using namespace ir;
using library::conjugate;
using library::real_part;

Value one_for_zero(Value x) { return select(equal(x, 0), 1, x); }

Value unary_tangent(UnaryOp op, Value x, Value y, Value t) {
  switch (op) {
    case UnaryOp::Negate:
    case UnaryOp::Real:
    case UnaryOp::Imag: return unary(op, t);
    case UnaryOp::Abs: return real_part(t * conjugate(sign(x)));
    case UnaryOp::Sign: {
      if (!is_complex(x.element())) return {};
      const Value along = convert(real_part(t * conjugate(y)), x.element()) * y;
      return select(equal(x, 0), 0, (t - along) / convert(one_for_zero(abs(x)), x.element()));
    }
    case UnaryOp::Floor:
    case UnaryOp::Ceil:
    case UnaryOp::RoundEven:
    case UnaryOp::RoundAway: return {};
    case UnaryOp::Sqrt: return t * (0.5 / y);
    case UnaryOp::Cbrt: return t * (1 / (y * y * 3));
    case UnaryOp::Exp: return t * y;
    case UnaryOp::Expm1: return t * (y + 1);
    case UnaryOp::Log: return t / x;
    case UnaryOp::Log1p: return t / (x + 1);
    case UnaryOp::Logistic: return t * (y * (1 - y));
    case UnaryOp::Tanh: return t * (1 - y * y);
    case UnaryOp::Erf: return t * (exp(-(x * x)) * (2 * std::numbers::inv_sqrtpi));
    case UnaryOp::Sin: return t * cos(x);
    case UnaryOp::Cos: return t * -sin(x);
    case UnaryOp::Tan: return t * (y * y + 1);
    case UnaryOp::Not:
    case UnaryOp::PopCount:
    case UnaryOp::LeadingZeros: break;
  }
  FERRULE_BUG("{} has no inexact result", to_string(op));
}

/// A tie shares equally. The loser is masked, not multiplied by 0, so that its infinities stay out.
Value winner_tangent(BinaryOp op, Value own, Value other, Value t) {
  const Value loses = op == BinaryOp::Max ? own < other : own > other;
  return select(loses, 0, t * select(equal(own, other), full_like(own, 0.5), 1));
}

Value left_tangent(BinaryOp op, Value a, Value b, Value t) {
  switch (op) {
    case BinaryOp::Multiply: return t * b;
    case BinaryOp::Divide: return t / b;
    // x^0 is flat even at 0, where the power below it is infinite.
    case BinaryOp::Power: return t * (b * pow(select(equal(b, 0) & equal(a, 0), 1, a), b - 1));
    case BinaryOp::Atan2: return t * (b / (a * a + b * b));
    case BinaryOp::Max:
    case BinaryOp::Min: return winner_tangent(op, a, b, t);
    default: return t;
  }
}

Value right_tangent(BinaryOp op, Value a, Value b, Value y, Value t) {
  switch (op) {
    case BinaryOp::Add: return t;
    case BinaryOp::Subtract: return -t;
    case BinaryOp::Multiply: return t * a;
    case BinaryOp::Divide: return t * -(y / b);
    case BinaryOp::Remainder: return t * unary(UnaryOp::RoundEven, (y - a) / b);
    case BinaryOp::Power: return t * (log(one_for_zero(a)) * y);
    case BinaryOp::Atan2: return t * (-a / (a * a + b * b));
    case BinaryOp::Max:
    case BinaryOp::Min: return winner_tangent(op, b, a, t);
    default: FERRULE_BUG("{} has no inexact result", to_string(op));
  }
}

Value binary_tangent(BinaryOp op, Value a, Value b, Value y, const Values& t) {
  if (op == BinaryOp::Complex) return binary(op, or_zeros(t[0], a), or_zeros(t[1], b));
  if (op == BinaryOp::Multiply && a == b) return t[0] * (a + a);
  const Value left = t[0] ? left_tangent(op, a, b, t[0]) : Value{};
  return plus(left, t[1] ? right_tangent(op, a, b, y, t[1]) : Value{});
}

}  // namespace

Value elementwise_tangent(const Node& node, const Values& t) {
  const Values& x = node.operands;
  const Value y = node.result();
  if (const auto* op = node.as<Unary>()) return unary_tangent(op->op, x[0], y, t[0]);
  if (const auto* op = node.as<Binary>()) return binary_tangent(op->op, x[0], x[1], y, t);
  if (node.as<Convert>()) return convert(t[0], y.element());
  if (node.as<Bitcast>()) return array_tangent(node, t);
  const Value if_true = or_zeros(t[1], y);
  return select(x[0], if_true, or_zeros(t[2], y));
}

}  // namespace ferrule::derive
