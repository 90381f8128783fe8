// Arithmetic, comparisons and logic, of tensors and of symbolic numbers.
#include <numbers>

#include "import/torch/arguments.hpp"
#include "library/activations.hpp"
#include "library/arithmetic.hpp"
#include "library/elementary.hpp"
#include "library/floats.hpp"
#include "library/matrices.hpp"
#include "library/precision.hpp"
#include "library/slopes.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;
using enum ElementType;
using library::kInfinity;
using torch::combining;
using torch::mapping;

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
    const Values x = broadcast_together({cast(node.tensor(0), Bool), cast(node.tensor(1), Bool)});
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

/// A second operand with no axes is not rounded to 16 bits first.
Values scaled_and_scale(Node& node) {
  const Value x = node.operand(0);
  const bool keeps_digits = is_half(node.result_type()) && node.tensor(1).rank() == 0;
  return broadcast_together({x, keeps_digits ? convert(node.tensor(1), x.element()) : node.operand(1)});
}

Value product(Node& node) {
  const Values x = scaled_and_scale(node);
  return x[0] * x[1];
}

Value divide(Node& node) {
  const Values x = scaled_and_scale(node);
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

Value replace_non_finite(Node& node, Value x) {
  node.ignore({"nan", "posinf", "neginf"});
  if (is_complex(x.element())) {
    const auto [re, im] = library::parts_of(x);
    return library::complex_of({replace_non_finite(node, re), replace_non_finite(node, im)});
  }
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
  const Values inexact =
      map_each(x, [](Value y) { return is_float(real_type(y.element())) ? y : convert(y, F32); });
  const Value gap = abs(inexact[0] - inexact[1]);
  const Value allowed = abs(inexact[1]) * node.number("rtol", 1e-5) + node.number("atol", 1e-8);
  const bool is_exact = node.number("rtol", 1) == 0 && node.number("atol", 1) == 0;
  const Value close =
      is_exact ? equal(x[0], x[1]) : equal(x[0], x[1]) | (library::is_finite(gap) & (gap <= allowed));
  return node.flag("equal_nan") ? close | (is_nan(x[0]) & is_nan(x[1])) : close;
}

Value is_infinite(Value x) {
  if (is_complex(x.element()))
    return is_infinite(library::parts_of(x).re) | is_infinite(library::parts_of(x).im);
  return is_float(x.element()) ? library::is_infinite(x) : not_equal(x, x);
}
Value sign_of(Value x) {
  if (x.element() == Bool) return x;
  return is_complex(x.element()) ? sign(x) : convert(x > 0, x.element()) - convert(x < 0, x.element());
}

/// Euclid's algorithm.
Value greatest_divisor(Value a, Value b) {
  const auto size = [](Value x) { return is_unsigned(x.element()) ? x : abs(x); };
  return while_loop(
      {size(a), size(b)},
      [&](const Values& x) { return reduce(BinaryOp::Or, not_equal(x[1], 0), axis_range(0, a.rank())); },
      [](const Values& x) {
        const Value is_done = equal(x[1], 0);
        return Values{select(is_done, x[0], x[1]), select(is_done, 0, x[0] % x[1])};
      })[0];
}

Value least_multiple(Value a, Value b) {
  const Value divisor = greatest_divisor(a, b);
  const Value multiple = select(equal(divisor, 0), 0, a / divisor * b);
  return is_unsigned(a.element()) ? multiple : abs(multiple);
}

/// Two to a whole power that an F64 can hold.
Value power_of_two(Value exponent) { return bitcast((exponent + 1023) << 52, F64); }

/// In several steps, since the power may be out of range where the product is not.
Value scaled_by_two(Value x, Value exponent) {
  exponent = minimum(maximum(convert(exponent, I64), -3000), 3000);
  const Value third = exponent / 3;
  return convert(x, F64) * power_of_two(third) * power_of_two(third) * power_of_two(exponent - third * 2);
}

Value load_exponent(Node& node) {
  const bool is_whole = is_integer(node.tensor(1).element()) && is_float(node.result_type());
  const Values x = broadcast_together({node.operand(0), is_whole ? node.tensor(1) : node.operand(1)});
  return is_whole ? scaled_by_two(x[0], x[1]) : x[0] * pow(2, x[1]);
}

Values split_exponent(Node& node) {
  const Value x = convert(node.tensor(0), F64);
  const Value is_tiny = abs(x) < 0x1p-1000;
  const Value field = bitcast(abs(select(is_tiny, x * 0x1p100, x)), I64) >> 52;
  const Value exponent =
      select(library::is_finite(x) & not_equal(x, 0), select(is_tiny, field - 1122, field - 1022), 0);
  return {scaled_by_two(x, -exponent), exponent};
}

Value next_after(Node& node) {
  const Values x = common_operands(node);
  return library::with_slope_of(library::next_after(x[0], x[1]), x[0]);
}

Value log_add_exp2(Value a, Value b) {
  return library::log_add_exp(a * std::numbers::ln2, b * std::numbers::ln2) / std::numbers::ln2;
}

/// Through F64, so that a power of the base gives a whole number.
Value logarithm(Value x, double log_of_base) {
  if (!is_complex(x.element())) return log(convert(x, F64)) / log_of_base;
  const auto [re, im] = library::parts_of(log(convert(x, C128)));
  return library::complex_of({re / log_of_base, im / log_of_base});
}

}  // namespace

OperatorTable elementwise_operators() {
  return {
      {"neg negative _operator.neg", mapping(UnaryOp::Negate)},
      {"_operator.pos torch.sym_float torch.sym_int math.trunc", mapping([](Value x) { return x; })},
      {"abs absolute",
       testing([](Value x) { return is_unsigned(x.element()) || x.element() == Bool ? x : abs(x); })},
      {"sign sgn", mapping(sign_of)},
      {"signbit", testing([](Value x) { return is_float(x.element()) ? library::sign_bit(x) : x < 0; })},
      {"floor", rounding(UnaryOp::Floor)},
      {"ceil", rounding(UnaryOp::Ceil)},
      {"round special_round", rounding(UnaryOp::RoundEven)},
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
      {"log2", mapping([](Value x) { return logarithm(x, std::numbers::ln2); })},
      {"log10", mapping([](Value x) { return logarithm(x, std::numbers::ln10); })},
      {"log1p special_log1p", mapping(UnaryOp::Log1p)},
      {"sin", mapping(UnaryOp::Sin)},
      {"cos", mapping(UnaryOp::Cos)},
      {"tan", mapping(UnaryOp::Tan)},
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
      {"isnan", testing(is_nan)},
      {"isinf", testing(is_infinite)},
      {"isfinite", testing([](Value x) { return ~(is_nan(x) | is_infinite(x)); })},
      {"isposinf", testing([](Value x) { return is_infinite(x) & (x > 0); })},
      {"isneginf", testing([](Value x) { return is_infinite(x) & (x < 0); })},
      {"nan_to_num", [](Node& node) { return replace_non_finite(node, node.tensor(0)); }},
      {"isclose", is_close},
      {"logical_not torch.sym_not", testing([](Value x) { return ~cast(x, Bool); })},
      {"bitwise_not", mapping(UnaryOp::Not)},
      {"add _operator.add", adding(BinaryOp::Add, 0)},
      {"sub subtract _operator.sub", adding(BinaryOp::Subtract, 0)},
      {"rsub", adding(BinaryOp::Subtract, 1)},
      {"mul multiply _operator.mul", product},
      {"div divide true_divide _operator.truediv", divide},
      {"floor_divide _operator.floordiv", floored(floor_div, library::floored_quotient)},
      {"remainder _operator.mod", floored(floor_mod, library::floored_remainder)},
      {"fmod", combining(BinaryOp::Remainder)},
      {"pow float_power _operator.pow", combining(BinaryOp::Power)},
      {"atan2 arctan2", combining(library::polar_angle)},
      {"hypot", combining(library::hypot)},
      {"copysign", combining(library::copy_sign)},
      {"logaddexp", combining(log_add_exp)},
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
      {"logaddexp2", combining(log_add_exp2)},
      {"heaviside", combining([](Value x, Value middle) {
         return select(equal(x, 0), middle, convert(x > 0, x.element()));
       })},
      {"isreal", testing([](Value x) {
         return is_complex(x.element()) ? equal(library::parts_of(x).im, 0) : equal(full_like(x, 0), 0);
       })},
      {"gcd", combining(greatest_divisor)},
      {"lcm", combining(least_multiple)},
      {"ldexp", load_exponent},
      {"frexp", split_exponent},
      {"nextafter", next_after},
  };
}

}  // namespace ferrule::import::torch
