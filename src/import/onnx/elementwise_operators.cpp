// Arithmetic, comparisons, logic and casts.
#include <limits>

#include "import/onnx/broadcasting.hpp"
#include "import/onnx/operators.hpp"
#include "library/arithmetic.hpp"
#include "library/elementary.hpp"
#include "library/slopes.hpp"

namespace ferrule::import::onnx {
namespace {

using ir::BinaryOp;
using ir::CompareOp;
using ir::UnaryOp;
using ir::Value;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Lowering mapping(UnaryOp op) {
  return [op](Node& node) { return unary(op, node.input(0)); };
}

Lowering mapping(Value (*function)(Value)) {
  return [function](Node& node) { return function(node.input(0)); };
}

std::pair<Value, Value> two_operands(Node& node) {
  const ir::Values operands = stretched_together(node, {node.input(0), node.input(1)});
  return {operands[0], operands[1]};
}

Lowering combining(BinaryOp op) {
  return [op](Node& node) {
    const auto [a, b] = two_operands(node);
    return binary(op, a, b);
  };
}

Lowering comparing(CompareOp op) {
  return [op](Node& node) {
    const auto [a, b] = two_operands(node);
    return compare(op, a, b);
  };
}

Value combine_all(Node& node, BinaryOp op) {
  const ir::Values operands = stretched_together(node, node.inputs());
  Value result = operands[0];
  for (const Value operand : subrange(operands, 1)) result = binary(op, result, operand);
  return result;
}

Value power(Node& node) {
  const auto [base, exponent] = two_operands(node);
  ElementType type = base.element();
  // The narrower type could not hold the exponent's fraction, or its parity.
  if (type != exponent.element() && is_integer(type)) {
    type = is_integer(exponent.element()) ? ElementType::I64 : ElementType::F64;
  } else if (type != exponent.element() && is_half(type)) {
    type = ElementType::F32;
  }
  const Value wide_base = convert(base, type);
  return convert(pow(wide_base, convert(exponent, type)), base.element());
}

Value modulo(Node& node) {
  const auto [a, b] = two_operands(node);
  return node.flag("fmod", false) ? a % b : library::floored_remainder(a, b);
}

Value bit_shift(Node& node) {
  const auto [a, b] = two_operands(node);
  return node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? a << b : a >> b;
}

Value is_infinite(Node& node) {
  const Value x = node.input(0);
  Value result = full(node.graph(), {ElementType::Bool, x.shape()}, 0);
  if (node.flag("detect_negative", true)) result = result | equal(x, -kInfinity);
  if (node.flag("detect_positive", true)) result = result | equal(x, kInfinity);
  return result;
}

Value where(Node& node) {
  const ir::Values operands = stretched_together(node, {node.input(0), node.input(1), node.input(2)});
  return select(operands[0], operands[1], operands[2]);
}

Value clip_by_attributes(Node& node) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  const Value raised = library::limited(BinaryOp::Max, node.input(0), node.number("min", -kLargest));
  return library::limited(BinaryOp::Min, raised, node.number("max", kLargest));
}

Value clip(Node& node) {
  Value x = node.input(0);
  if (node.has_input(1)) x = library::limited(BinaryOp::Max, x, node.scalar_input(1));
  if (node.has_input(2)) x = library::limited(BinaryOp::Min, x, node.scalar_input(2));
  return x;
}

Value cast_to(Node& node, ElementType type) {
  node.ignore({"saturate", "round_mode"});  // They concern 8-bit floats alone.
  return convert(node.input(0), type);
}

Value reinterpret(Node& node) {
  const ElementType to = element_type(node.integer("to"));
  const Value x = node.input(0);
  if (byte_width(to) != byte_width(x.element()))
    fail("{} and {} differ in width", to_string(x.element()), to_string(to));
  if (to == ElementType::Bool || x.element() == ElementType::Bool) return convert(x, to);
  return bitcast(x, to);
}

Value shrink(Node& node) {
  const Value x = node.input(0);
  const Value y = is_float(x.element()) ? x : convert(x, ElementType::F64);
  const double edge = node.number("lambd", 0.5);
  const double bias = node.number("bias", 0);
  return convert(select(y < -edge, y + bias, select(y > edge, y - bias, 0)), x.element());
}

}  // namespace

OperatorTable elementwise_operators() {
  return {
      {"Abs", 1, mapping(UnaryOp::Abs)},
      {"Neg", 1, mapping(UnaryOp::Negate)},
      {"Sign", 9, mapping(UnaryOp::Sign)},
      {"Floor", 1, mapping(UnaryOp::Floor)},
      {"Ceil", 1, mapping(UnaryOp::Ceil)},
      {"Round", 11, mapping(UnaryOp::RoundEven)},
      {"Sqrt", 1, mapping(UnaryOp::Sqrt)},
      {"Exp", 1, mapping(UnaryOp::Exp)},
      {"Log", 1, mapping(UnaryOp::Log)},
      {"Erf", 9, mapping(UnaryOp::Erf)},
      {"Sin", 7, mapping(UnaryOp::Sin)},
      {"Cos", 7, mapping(UnaryOp::Cos)},
      {"Tan", 7, mapping(UnaryOp::Tan)},
      {"Asin", 7, mapping(library::asin)},
      {"Acos", 7, mapping(library::acos)},
      {"Atan", 7, mapping(library::atan)},
      {"Sinh", 9, mapping(library::sinh)},
      {"Cosh", 9, mapping(library::cosh)},
      {"Asinh", 9, mapping(library::asinh)},
      {"Acosh", 9, mapping(library::acosh)},
      {"Atanh", 9, mapping(library::atanh)},
      {"Shrink", 9, shrink},
      {"BitCast", 26, reinterpret},
      {"Tanh", 1, mapping(UnaryOp::Tanh)},
      {"Sigmoid", 1, mapping(UnaryOp::Logistic)},
      {"Not", 1, mapping(UnaryOp::Not)},
      {"BitwiseNot", 18, mapping(UnaryOp::Not)},
      {"Reciprocal", 1, [](Node& node) { return 1 / node.input(0); }},
      {"IsNaN", 9, [](Node& node) { return is_nan(node.input(0)); }},
      {"IsInf", 10, is_infinite},
      {"Add", 7, combining(BinaryOp::Add)},
      {"Sub", 7, combining(BinaryOp::Subtract)},
      {"Mul", 7, combining(BinaryOp::Multiply)},
      {"Div", 7, combining(BinaryOp::Divide)},
      {"Pow", 7, power},
      {"Mod", 10, modulo},
      {"And", 7, combining(BinaryOp::And)},
      {"Or", 7, combining(BinaryOp::Or)},
      {"Xor", 7, combining(BinaryOp::Xor)},
      {"BitwiseAnd", 18, combining(BinaryOp::And)},
      {"BitwiseOr", 18, combining(BinaryOp::Or)},
      {"BitwiseXor", 18, combining(BinaryOp::Xor)},
      {"BitShift", 11, bit_shift},
      {"Equal", 7, comparing(CompareOp::Equal)},
      {"Less", 7, comparing(CompareOp::Less)},
      {"LessOrEqual", 12, comparing(CompareOp::LessEqual)},
      {"Greater", 7, comparing(CompareOp::Greater)},
      {"GreaterOrEqual", 12, comparing(CompareOp::GreaterEqual)},
      {"Max", 1, [](Node& node) { return combine_all(node, BinaryOp::Max); }},
      {"Min", 1, [](Node& node) { return combine_all(node, BinaryOp::Min); }},
      {"Sum", 1, [](Node& node) { return combine_all(node, BinaryOp::Add); }},
      {"Mean", 1,
       [](Node& node) {
         return combine_all(node, BinaryOp::Add) / static_cast<double>(node.inputs().size());
       }},
      {"Where", 9, where},
      {"Clip", 1, clip_by_attributes},
      {"Clip", 11, clip},
      {"Cast", 6, [](Node& node) { return cast_to(node, element_type(node.integer("to"))); }},
      {"CastLike", 15, [](Node& node) { return cast_to(node, node.input(1).element()); }},
  };
}

}  // namespace ferrule::import::onnx
