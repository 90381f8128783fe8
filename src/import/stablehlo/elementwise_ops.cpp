#include <cmath>
#include <limits>

#include "import/stablehlo/regions.hpp"
#include "library/ordering.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

using namespace ir;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Value lower_compare(Site& site) {
  static const std::map<std::string, CompareOp> kDirections{
      {"EQ", CompareOp::Equal},     {"NE", CompareOp::NotEqual}, {"LT", CompareOp::Less},
      {"LE", CompareOp::LessEqual}, {"GT", CompareOp::Greater},  {"GE", CompareOp::GreaterEqual}};
  const auto direction = kDirections.find(site.text("comparison_direction"));
  if (direction == kDirections.end()) fail("'{}' is no comparison", site.text("comparison_direction"));
  const Value a = site.operand(0);
  const Value b = site.operand(1);
  if (site.text("compare_type", "") != "TOTALORDER" || !is_float(a.element()) || !is_float(b.element())) {
    return compare(direction->second, a, b);
  }
  const Value key = library::total_order_key(a);
  return compare(direction->second, key, library::total_order_key(b));
}

Value lower_atan2(Site& site) {
  const Value y = site.operand(0);
  const Value x = site.operand(1);
  if (!is_complex(y.element())) return binary(BinaryOp::Atan2, y, x);
  Tensor unit(y.element(), {});
  unit.set_complex(0, {0, 1});
  const Value i = constant(site.graph(), unit);
  const Value point = x + i * y;
  const Value square = x * x;
  const Value angle = log(point / sqrt(square + y * y));
  return -i * angle;
}

/// Rounds to nearest even in the bits, then sends what the narrower exponent cannot hold to 0 or infinity.
Value lower_reduce_precision(Site& site) {
  const Value x = site.operand(0);
  const int64_t exponent_bits = site.integer("exponent_bits");
  const int64_t mantissa_bits = site.integer("mantissa_bits");
  if (!is_float(x.element()) || exponent_bits < 1 || mantissa_bits < 0)
    fail("it needs floats and a valid format");
  static const std::map<ElementType, int> kMantissaBits{
      {ElementType::F16, 10}, {ElementType::BF16, 7}, {ElementType::F32, 23}, {ElementType::F64, 52}};
  const int own_mantissa = kMantissaBits.at(x.element());
  const ElementType word = unsigned_type(byte_width(x.element()));
  Value result = x;
  if (const int64_t dropped = own_mantissa - mantissa_bits; dropped > 0) {
    const auto number = [&](int64_t value) { return integer(site.graph(), word, value); };
    const Value bits = bitcast(x, word);
    const Value is_odd = (bits >> number(dropped)) & 1;
    const Value nudged = bits + is_odd + number((int64_t{1} << (dropped - 1)) - 1);
    result = bitcast(nudged & number(-(int64_t{1} << dropped)), x.element());
  }
  if (exponent_bits < bit_width(x.element()) - 1 - own_mantissa) {
    const int bias = (1 << (exponent_bits - 1)) - 1;
    const Value size = abs(result);
    const Value flushed = select(size < std::ldexp(1.0, 1 - bias), result * 0, result);
    result = select(size >= std::ldexp(1.0, bias + 1), result * kInfinity, flushed);
  }
  // With no mantissa, a format has no NaN.
  return select(is_nan(x), mantissa_bits > 0 ? x : full_like(x, kInfinity), result);
}

/// To StableHLO a Bool is one bit.
Value lower_bitcast(Site& site) {
  const Value x = site.operand(0);
  const ElementType to = site.result_type().element;
  if (x.element() == to) return x;
  if (x.element() != ElementType::Bool && to != ElementType::Bool) return bitcast(x, to);
  const ElementType word = unsigned_type(byte_width(to == ElementType::Bool ? x.element() : to));
  if (to == ElementType::Bool) {
    const Shape shape = joined(x.shape(), {bit_width(word)});
    const Value words = broadcast(bitcast(x, word), shape, axis_range(0, x.rank()));
    return convert((words >> iota(x.graph(), {word, shape}, x.rank())) & 1, to);
  }
  if (x.rank() == 0 || x.shape().back() != bit_width(word)) fail("it needs {} bits", bit_width(word));
  const Value bits = convert(x, word) << iota(x.graph(), {word, x.shape()}, x.rank() - 1);
  return bitcast(reduce(BinaryOp::Or, bits, {x.rank() - 1}), to);
}

Value lower_cbrt(Site& site) {
  const Value x = site.operand(0);
  return is_complex(x.element()) ? pow(x, 1.0 / 3) : unary(UnaryOp::Cbrt, x);
}

Value complex_part(UnaryOp part, Value x) {
  if (is_complex(x.element())) return unary(part, x);
  return part == UnaryOp::Real ? x : full_like(x, 0);
}

}  // namespace

void add_elementwise_ops(OpTable& table) {
  static const std::map<std::string, UnaryOp> kUnary{{"abs", UnaryOp::Abs},

                                                     {"ceil", UnaryOp::Ceil},
                                                     {"chlo.erf", UnaryOp::Erf},
                                                     {"chlo.tan", UnaryOp::Tan},
                                                     {"cosine", UnaryOp::Cos},
                                                     {"count_leading_zeros", UnaryOp::LeadingZeros},
                                                     {"erf", UnaryOp::Erf},
                                                     {"exponential", UnaryOp::Exp},
                                                     {"exponential_minus_one", UnaryOp::Expm1},
                                                     {"floor", UnaryOp::Floor},
                                                     {"log", UnaryOp::Log},
                                                     {"log_plus_one", UnaryOp::Log1p},
                                                     {"logistic", UnaryOp::Logistic},
                                                     {"negate", UnaryOp::Negate},
                                                     {"not", UnaryOp::Not},
                                                     {"popcnt", UnaryOp::PopCount},
                                                     {"round_nearest_afz", UnaryOp::RoundAway},
                                                     {"round_nearest_even", UnaryOp::RoundEven},
                                                     {"sign", UnaryOp::Sign},
                                                     {"sine", UnaryOp::Sin},
                                                     {"sqrt", UnaryOp::Sqrt},
                                                     {"tan", UnaryOp::Tan},
                                                     {"tanh", UnaryOp::Tanh}};
  static const std::map<std::string, BinaryOp> kBinary{
      {"add", BinaryOp::Add},
      {"and", BinaryOp::And},
      {"complex", BinaryOp::Complex},
      {"divide", BinaryOp::Divide},
      {"maximum", BinaryOp::Max},
      {"minimum", BinaryOp::Min},
      {"multiply", BinaryOp::Multiply},
      {"or", BinaryOp::Or},
      {"power", BinaryOp::Power},
      {"remainder", BinaryOp::Remainder},
      {"shift_left", BinaryOp::ShiftLeft},
      {"shift_right_arithmetic", BinaryOp::ShiftRightArithmetic},
      {"shift_right_logical", BinaryOp::ShiftRightLogical},
      {"subtract", BinaryOp::Subtract},
      {"xor", BinaryOp::Xor}};
  for (const auto& [name, op] : kUnary)
    table.ops[name] = single([op](Site& s) { return unary(op, s.operand(0)); });
  for (const auto& [name, op] : kBinary) {
    table.ops[name] = single([op](Site& s) { return binary(op, s.operand(0), s.operand(1)); });
  }
  table.ops.insert({
      {"atan2", single(lower_atan2)},
      {"bitcast_convert", single(lower_bitcast)},
      {"cbrt", single(lower_cbrt)},
      {"chlo.square", single([](Site& s) { return s.operand(0) * s.operand(0); })},
      {"clamp", single([](Site& s) { return minimum(maximum(s.operand(1), s.operand(0)), s.operand(2)); })},
      {"compare", single(lower_compare)},
      {"convert", single([](Site& s) { return convert(s.operand(0), s.result_type().element); })},
      {"imag", single([](Site& s) { return complex_part(UnaryOp::Imag, s.operand(0)); })},
      {"is_finite", single([](Site& s) { return abs(s.operand(0)) < kInfinity; })},
      {"map", [](Site& s) { return ScalarFunction(s, 0).map(s.operands); }},
      {"real", single([](Site& s) { return complex_part(UnaryOp::Real, s.operand(0)); })},
      {"reduce_precision", single(lower_reduce_precision)},
      {"rsqrt", single([](Site& s) { return 1 / sqrt(s.operand(0)); })},
      {"select", single([](Site& s) { return select(s.operand(0), s.operand(1), s.operand(2)); })},
  });
  // Exports wrap in custom calls what their StableHLO version had no op for.
  table.custom_calls.insert({{"mhlo.erf", table.ops.at("erf")}, {"mhlo.tan", table.ops.at("tan")}});
}

}  // namespace ferrule::import::stablehlo
