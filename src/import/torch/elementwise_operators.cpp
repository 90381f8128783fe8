// Arithmetic, comparisons and logic, of tensors and of symbolic numbers.
#include <numbers>

#include "import/torch/operators.hpp"
#include "library/activations.hpp"
#include "library/arithmetic.hpp"
#include "library/elementary.hpp"
#include "library/floats.hpp"
#include "library/matrices.hpp"
#include "library/precision.hpp"
#include "library/special.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;
using enum ElementType;
using library::kInfinity;

Lowering mapping(Value (*function)(Value)) {
  return [function](Node& node) { return function(node.operand(0)); };
}

Lowering mapping(UnaryOp op) {
  return [op](Node& node) { return unary(op, node.operand(0)); };
}

/// For functions whose result is of another kind than their argument.
Lowering testing(Value (*function)(Value)) {
  return [function](Node& node) { return function(node.tensor(0)); };
}

Value truncated(Value x) { return is_float(x.element()) ? select(x < 0, ceil(x), floor(x)) : x; }

Lowering rounding(UnaryOp op) {
  return [op](Node& node) {
    const Value x = node.operand(0);
    if (!is_float(x.element())) return x;
    const double scale = std::pow(10.0, static_cast<double>(node.integer("decimals", 0)));
    return scale == 1 ? unary(op, x) : unary(op, x * scale) / scale;
  };
}

Lowering combining(Value (*function)(Value, Value)) {
  return [function](Node& node) {
    const Values x = broadcast_together({node.operand(0), node.operand(1)});
    return function(x[0], x[1]);
  };
}

Lowering combining(BinaryOp op) {
  return [op](Node& node) {
    const Values x = broadcast_together({node.operand(0), node.operand(1)});
    return binary(op, x[0], x[1]);
  };
}

Values common_operands(Node& node) {
  const ElementType type = node.common_type(0, 1);
  return broadcast_together({convert(node.tensor(0), type), convert(node.tensor(1), type)});
}

Lowering comparing(CompareOp op) {
  return [op](Node& node) {
    const Values x = common_operands(node);
    return compare(op, x[0], x[1]);
  };
}

Lowering logical(BinaryOp op) {
  return [op](Node& node) {
    const Values x = broadcast_together({convert(node.tensor(0), Bool), convert(node.tensor(1), Bool)});
    return binary(op, x[0], x[1]);
  };
}

Value scaled_by(Node& node, Key factor, Value x) { return node.has(factor) ? x * node.operand(factor) : x; }

Lowering adding(BinaryOp op, int first) {
  return [=](Node& node) {
    const Values x =
        broadcast_together({node.operand(first), scaled_by(node, "alpha", node.operand(1 - first))});
    return binary(op, x[0], x[1]);
  };
}

/// `self + value * op(a, b)`
Lowering accumulating(BinaryOp op) {
  return [op](Node& node) {
    const Values x = broadcast_together({node.operand(0), node.operand(1), node.operand(2)});
    return x[0] + binary(op, scaled_by(node, "value", x[1]), x[2]);
  };
}

/// Of sizes, the result stays a plain size.
Lowering floored(Size (*of_sizes)(const Size&, const Size&), Value (*function)(Value, Value)) {
  return [=](Node& node) -> Results {
    const bool is_size = node.has_output(0) && node.call().outputs[0].kind == Argument::Kind::SymInt;
    if (is_size && node.try_size(0) && node.try_size(1))
      return size_value(node.graph(), of_sizes(node.size(0), node.size(1)));
    return combining(function)(node);
  };
}

Value divide(Node& node) {
  const Values x = broadcast_together({node.operand(0), node.operand(1)});
  const std::string_view mode = node.choice("rounding_mode", {"", "trunc", "floor"});
  if (mode == "floor") return library::floored_quotient(x[0], x[1]);
  return mode == "trunc" ? truncated(x[0] / x[1]) : x[0] / x[1];
}

/// As in PyTorch, the slope is 1 at the limits themselves.
Value clamp_between(Node& node) {
  Value x = node.operand(0);
  for (const bool is_low : {true, false}) {
    const Key key = is_low ? "min" : "max";
    if (!node.has(key)) continue;
    const Values both = broadcast_together({x, node.operand(key)});
    const Value is_beyond = is_low ? both[0] < both[1] : both[0] > both[1];
    x = select(is_beyond | is_nan(both[1]), both[1], both[0]);
  }
  return x;
}

Value choose(Value condition, Value if_true, Value if_false) {
  const Values x = broadcast_together({convert(condition, Bool), if_true, if_false});
  return select(x[0], x[1], x[2]);
}

Value interpolate(Node& node) {
  const Values x = broadcast_together({node.operand(0), node.operand(1), node.operand(2)});
  return select(abs(x[2]) < 0.5, x[0] + x[2] * (x[1] - x[0]), x[1] - (x[1] - x[0]) * (1 - x[2]));
}

Value replace_non_finite(Node& node) {
  const Value x = node.tensor(0);
  node.ignore({"nan", "posinf", "neginf"});
  if (!is_float(x.element())) return x;
  const Value largest =
      library::next_after(scalar(node.graph(), x.element(), kInfinity), scalar(node.graph(), x.element(), 0));
  const auto given = [&](Key key, Value otherwise) {
    return node.has(key) ? convert(node.tensor(key), x.element()) : otherwise;
  };
  const Value finite = select(equal(x, kInfinity), given("posinf", largest),
                              select(equal(x, -kInfinity), given("neginf", -largest), x));
  return select(is_nan(x), node.number("nan", 0), finite);
}

Value is_close(Node& node) {
  const Values x = common_operands(node);
  const Value gap = abs(x[0] - x[1]);
  const Value close =
      equal(x[0], x[1]) |
      (library::is_finite(gap) & (gap <= abs(x[1]) * node.number("rtol", 1e-5) + node.number("atol", 1e-8)));
  return node.flag("equal_nan") ? close | (is_nan(x[0]) & is_nan(x[1])) : close;
}

Value logit(Node& node) {
  Value x = node.operand(0);
  if (node.has("eps")) x = minimum(maximum(x, node.number("eps")), 1 - node.number("eps"));
  return log(x / (1 - x));
}

Value is_infinite(Value x) {
  return is_float(real_type(x.element())) ? library::is_infinite(x) : not_equal(x, x);
}
Value sign_of(Value x) {
  return is_complex(x.element()) ? sign(x) : convert(x > 0, x.element()) - convert(x < 0, x.element());
}
Value times_log(Value x, Value y, Value logarithm) {
  return select(equal(x, 0) & ~is_nan(y), 0, x * logarithm);
}

}  // namespace

OperatorTable elementwise_operators() {
  return {
      {"neg negative _operator.neg", mapping(UnaryOp::Negate)},
      {"positive _operator.pos torch.sym_float torch.sym_int math.trunc", mapping([](Value x) { return x; })},
      {"abs absolute",
       testing([](Value x) { return is_unsigned(x.element()) || x.element() == Bool ? x : abs(x); })},
      {"sign sgn", mapping(sign_of)},
      {"signbit", testing([](Value x) { return is_float(x.element()) ? library::sign_bit(x) : x < 0; })},
      {"floor", rounding(UnaryOp::Floor)},
      {"ceil", rounding(UnaryOp::Ceil)},
      {"round", rounding(UnaryOp::RoundEven)},
      {"trunc fix", mapping(truncated)},
      {"frac", mapping([](Value x) { return x - truncated(x); })},
      {"sqrt torch._sym_sqrt", mapping(UnaryOp::Sqrt)},
      {"rsqrt", mapping([](Value x) { return 1 / sqrt(x); })},
      {"square", mapping([](Value x) { return x * x; })},
      {"reciprocal", mapping([](Value x) { return 1 / x; })},
      {"exp", mapping(UnaryOp::Exp)},
      {"exp2 special_exp2", mapping([](Value x) { return pow(2, x); })},
      {"expm1 special_expm1", mapping(UnaryOp::Expm1)},
      {"log", mapping(UnaryOp::Log)},
      // Through F64, so that a power of the base gives a whole number.
      {"log2", mapping([](Value x) {
         return log(convert(x, is_complex(x.element()) ? C128 : F64)) / std::numbers::ln2;
       })},
      {"log10", mapping([](Value x) {
         return log(convert(x, is_complex(x.element()) ? C128 : F64)) / std::numbers::ln10;
       })},
      {"log1p special_log1p", mapping(UnaryOp::Log1p)},
      {"logit special_logit", logit},
      {"sin", mapping(UnaryOp::Sin)},
      {"cos", mapping(UnaryOp::Cos)},
      {"tan", mapping(UnaryOp::Tan)},
      {"sinc special_sinc", mapping([](Value x) {
         return select(equal(x, 0), 1, sin(x * std::numbers::pi) / (x * std::numbers::pi));
       })},
      {"asin arcsin", mapping(library::asin)},
      {"acos arccos", mapping(library::acos)},
      {"atan arctan", mapping(library::atan)},
      {"sinh", mapping(library::sinh)},
      {"cosh", mapping(library::cosh)},
      {"tanh", mapping(UnaryOp::Tanh)},
      {"asinh arcsinh", mapping(library::asinh)},
      {"acosh arccosh", mapping(library::acosh)},
      {"atanh arctanh", mapping(library::atanh)},
      {"deg2rad", mapping([](Value x) { return x * (std::numbers::pi / 180); })},
      {"rad2deg", mapping([](Value x) { return x * (180 / std::numbers::pi); })},
      {"sigmoid special_expit", mapping(UnaryOp::Logistic)},
      {"erf special_erf", mapping(UnaryOp::Erf)},
      {"erfc special_erfc", mapping(library::erfc)},
      {"erfinv special_erfinv", mapping(library::erf_inv)},
      {"lgamma special_gammaln", mapping(library::lgamma)},
      {"digamma special_digamma", mapping(library::digamma)},
      {"isnan", testing(is_nan)},
      {"isinf", testing(is_infinite)},
      {"isfinite", testing([](Value x) { return ~(is_nan(x) | is_infinite(x)); })},
      {"isposinf", testing([](Value x) { return is_infinite(x) & (x > 0); })},
      {"isneginf", testing([](Value x) { return is_infinite(x) & (x < 0); })},
      {"nan_to_num", replace_non_finite},
      {"isclose", is_close},
      {"logical_not torch.sym_not", testing([](Value x) { return ~convert(x, Bool); })},
      {"bitwise_not", mapping(UnaryOp::Not)},
      {"add _operator.add", adding(BinaryOp::Add, 0)},
      {"sub subtract _operator.sub", adding(BinaryOp::Subtract, 0)},
      {"rsub", adding(BinaryOp::Subtract, 1)},
      {"mul multiply _operator.mul", combining(BinaryOp::Multiply)},
      {"div divide true_divide _operator.truediv", divide},
      {"floor_divide _operator.floordiv", floored(floor_div, library::floored_quotient)},
      {"remainder _operator.mod", floored(floor_mod, library::floored_remainder)},
      {"fmod", combining(BinaryOp::Remainder)},
      {"pow float_power _operator.pow", combining(BinaryOp::Power)},
      {"atan2 arctan2", combining(BinaryOp::Atan2)},
      {"hypot", combining(library::hypot)},
      {"copysign", combining(library::copy_sign)},
      {"logaddexp", combining(library::log_add_exp)},
      {"xlogy special_xlogy", combining([](Value x, Value y) { return times_log(x, y, log(y)); })},
      {"special_xlog1py", combining([](Value x, Value y) { return times_log(x, y, log1p(y)); })},
      {"maximum max.other torch.sym_max", combining(BinaryOp::Max)},
      {"minimum min.other torch.sym_min", combining(BinaryOp::Min)},
      {"fmax", combining([](Value a, Value b) { return select((a < b) | is_nan(a), b, a); })},
      {"fmin", combining([](Value a, Value b) { return select((a > b) | is_nan(a), b, a); })},
      {"clamp clip clamp_min clamp_max", clamp_between},
      {"lerp", interpolate},
      {"addcmul", accumulating(BinaryOp::Multiply)},
      {"addcdiv", accumulating(BinaryOp::Divide)},
      {"bitwise_and __and__ _operator.and_", combining(BinaryOp::And)},
      {"bitwise_or __or__ _operator.or_", combining(BinaryOp::Or)},
      {"bitwise_xor __xor__", combining(BinaryOp::Xor)},
      {"bitwise_left_shift __lshift__ _operator.lshift", combining(BinaryOp::ShiftLeft)},
      {"bitwise_right_shift __rshift__ _operator.rshift", combining([](Value a, Value b) { return a >> b; })},
      {"logical_and", logical(BinaryOp::And)},
      {"logical_or", logical(BinaryOp::Or)},
      {"logical_xor", logical(BinaryOp::Xor)},
      {"eq _operator.eq", comparing(CompareOp::Equal)},
      {"ne not_equal _operator.ne", comparing(CompareOp::NotEqual)},
      {"lt less _operator.lt", comparing(CompareOp::Less)},
      {"le less_equal _operator.le", comparing(CompareOp::LessEqual)},
      {"gt greater _operator.gt", comparing(CompareOp::Greater)},
      {"ge greater_equal _operator.ge", comparing(CompareOp::GreaterEqual)},
      {"where torch.sym_ite",
       [](Node& node) { return choose(node.tensor(0), node.operand(1), node.operand(2)); }},
      {"masked_fill", [](Node& node) { return choose(node.tensor(1), node.operand(2), node.operand(0)); }},
  };
}

}  // namespace ferrule::import::torch
