#include "interpreter/elementwise.hpp"

#include <bit>
#include <cmath>
#include <compare>

#include "support/error.hpp"

namespace ferrule::interpreter {
namespace {

using ir::BinaryOp;
using ir::CompareOp;
using ir::UnaryOp;
using Complex = std::complex<double>;

// Integers are handled as 64-bit patterns, extended as their type is; storing one wraps it.

uint64_t own_bits(uint64_t x, ElementType type) { return x & (UINT64_MAX >> (64 - bit_width(type))); }
bool is_negative(uint64_t x, ElementType type) { return is_signed(type) && static_cast<int64_t>(x) < 0; }

std::strong_ordering order(uint64_t a, uint64_t b, ElementType type) {
  return is_signed(type) ? static_cast<int64_t>(a) <=> static_cast<int64_t>(b) : a <=> b;
}

std::partial_ordering order(Complex a, Complex b) {
  return a.real() == b.real() ? a.imag() <=> b.imag() : a.real() <=> b.real();
}

uint64_t integer_unary(UnaryOp op, uint64_t x, ElementType type) {
  switch (op) {
    case UnaryOp::Negate: return -x;
    case UnaryOp::Abs: return is_negative(x, type) ? -x : x;
    case UnaryOp::Sign: return is_negative(x, type) ? UINT64_MAX : std::min<uint64_t>(x, 1);
    case UnaryOp::Not: return type == ElementType::Bool ? x ^ 1 : ~x;
    case UnaryOp::PopCount: return std::popcount(own_bits(x, type));
    case UnaryOp::LeadingZeros: return bit_width(type) - std::bit_width(own_bits(x, type));
    default: FERRULE_BUG("{} of an integer", to_string(op));
  }
}

double float_unary(UnaryOp op, double x) {
  switch (op) {
    case UnaryOp::Negate: return -x;
    case UnaryOp::Abs: return std::abs(x);
    case UnaryOp::Sign: return x == 0 || std::isnan(x) ? x : std::copysign(1.0, x);
    case UnaryOp::Floor: return std::floor(x);
    case UnaryOp::Ceil: return std::ceil(x);
    case UnaryOp::RoundEven: return std::nearbyint(x);
    case UnaryOp::RoundAway: return std::round(x);
    case UnaryOp::Sqrt: return std::sqrt(x);
    case UnaryOp::Cbrt: return std::cbrt(x);
    case UnaryOp::Exp: return std::exp(x);
    case UnaryOp::Expm1: return std::expm1(x);
    case UnaryOp::Log: return std::log(x);
    case UnaryOp::Log1p: return std::log1p(x);
    case UnaryOp::Logistic: return x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x));
    case UnaryOp::Tanh: return std::tanh(x);
    case UnaryOp::Erf: return std::erf(x);
    case UnaryOp::Sin: return std::sin(x);
    case UnaryOp::Cos: return std::cos(x);
    case UnaryOp::Tan: return std::tan(x);
    default: FERRULE_BUG("{} of a float", to_string(op));
  }
}

Complex complex_expm1(Complex z) {
  if (!(std::abs(z) < 1)) return std::exp(z) - 1.0;
  const double half_sine = std::sin(z.imag() / 2);
  return {std::expm1(z.real()) * std::cos(z.imag()) - 2 * half_sine * half_sine,
          std::exp(z.real()) * std::sin(z.imag())};
}

Complex complex_log1p(Complex z) {
  if (!(std::abs(z) < 0.5)) return std::log(1.0 + z);
  return {std::log1p(z.real() * (2 + z.real()) + z.imag() * z.imag()) / 2,
          std::atan2(z.imag(), 1 + z.real())};
}

Complex complex_unary(UnaryOp op, Complex z) {
  switch (op) {
    case UnaryOp::Negate: return -z;
    case UnaryOp::Abs: return std::abs(z);
    case UnaryOp::Sign: return z == 0.0 ? 0.0 : z / std::abs(z);
    case UnaryOp::Sqrt: return std::sqrt(z);
    case UnaryOp::Exp: return std::exp(z);
    case UnaryOp::Expm1: return complex_expm1(z);
    case UnaryOp::Log: return std::log(z);
    case UnaryOp::Log1p: return complex_log1p(z);
    case UnaryOp::Logistic: return 1.0 / (1.0 + std::exp(-z));
    case UnaryOp::Tanh: return std::tanh(z);
    case UnaryOp::Sin: return std::sin(z);
    case UnaryOp::Cos: return std::cos(z);
    case UnaryOp::Tan: return std::tan(z);
    case UnaryOp::Real: return z.real();
    case UnaryOp::Imag: return z.imag();
    default: FERRULE_BUG("{} of a complex number", to_string(op));
  }
}

uint64_t integer_quotient(uint64_t a, uint64_t b, ElementType type) {
  if (b == 0) return UINT64_MAX;
  if (!is_signed(type)) return a / b;
  return b == UINT64_MAX ? -a : static_cast<int64_t>(a) / static_cast<int64_t>(b);
}

uint64_t integer_power(uint64_t base, uint64_t exponent, ElementType type) {
  if (is_negative(exponent, type) && base != 1 && base != UINT64_MAX) return 0;
  uint64_t result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) result *= base;
  }
  return result;
}

uint64_t integer_binary(BinaryOp op, uint64_t a, uint64_t b, ElementType type) {
  const uint64_t width = bit_width(type);
  switch (op) {
    case BinaryOp::Add: return a + b;
    case BinaryOp::Subtract: return a - b;
    case BinaryOp::Multiply: return a * b;
    case BinaryOp::Divide: return integer_quotient(a, b, type);
    case BinaryOp::Remainder: return a - b * integer_quotient(a, b, type);
    case BinaryOp::Power: return integer_power(a, b, type);
    case BinaryOp::Max: return order(a, b, type) > 0 ? a : b;
    case BinaryOp::Min: return order(a, b, type) < 0 ? a : b;
    case BinaryOp::And: return a & b;
    case BinaryOp::Or: return a | b;
    case BinaryOp::Xor: return a ^ b;
    case BinaryOp::ShiftLeft: return b < width ? a << b : 0;
    case BinaryOp::ShiftRightLogical: return b < width ? own_bits(a, type) >> b : 0;
    case BinaryOp::ShiftRightArithmetic:
      return static_cast<int64_t>(a << (64 - width)) >> (64 - width + std::min(b, width - 1));
    default: FERRULE_BUG("{} of integers", to_string(op));
  }
}

double float_maximum(double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return a + b;
  return a > b || (a == b && std::signbit(b)) ? a : b;
}

double float_binary(BinaryOp op, double a, double b) {
  switch (op) {
    case BinaryOp::Add: return a + b;
    case BinaryOp::Subtract: return a - b;
    case BinaryOp::Multiply: return a * b;
    case BinaryOp::Divide: return a / b;
    case BinaryOp::Remainder: return std::fmod(a, b);
    case BinaryOp::Power: return std::pow(a, b);
    case BinaryOp::Atan2: return std::atan2(a, b);
    case BinaryOp::Max: return float_maximum(a, b);
    case BinaryOp::Min: return -float_maximum(-a, -b);
    default: FERRULE_BUG("{} of floats", to_string(op));
  }
}

Complex complex_binary(BinaryOp op, Complex a, Complex b) {
  switch (op) {
    case BinaryOp::Add: return a + b;
    case BinaryOp::Subtract: return a - b;
    case BinaryOp::Multiply: return a * b;
    case BinaryOp::Divide: return a / b;
    case BinaryOp::Power: return b == 0.0 ? 1.0 : std::pow(a, b);
    case BinaryOp::Max: return order(a, b) > 0 ? a : b;
    case BinaryOp::Min: return order(a, b) < 0 ? a : b;
    default: FERRULE_BUG("{} of complex numbers", to_string(op));
  }
}

bool holds(CompareOp op, std::partial_ordering relation) {
  switch (op) {
    case CompareOp::Equal: return relation == 0;
    case CompareOp::NotEqual: return relation != 0;
    case CompareOp::Less: return relation < 0;
    case CompareOp::LessEqual: return relation <= 0;
    case CompareOp::Greater: return relation > 0;
    case CompareOp::GreaterEqual: return relation >= 0;
  }
  FERRULE_BUG("unknown comparison");
}

bool is_exact(ElementType type) { return type == ElementType::Bool || is_integer(type); }

}  // namespace

Tensor unary(UnaryOp op, const Tensor& x, ElementType result_type) {
  Tensor result(result_type, x.dims());
  for (int64_t i = 0; i < x.count(); ++i) {
    if (is_float(x.type())) {
      result.set_double(i, float_unary(op, x.double_at(i)));
    } else if (is_complex(x.type())) {
      result.set_complex(i, complex_unary(op, x.complex_at(i)));
    } else {
      result.set_integer(i, static_cast<int64_t>(integer_unary(op, x.integer_at(i), x.type())));
    }
  }
  return result;
}

void combine(BinaryOp op, const Tensor& a, int64_t i, const Tensor& b, int64_t j, Tensor& result, int64_t k) {
  if (op == BinaryOp::Complex) {
    result.set_complex(k, {a.double_at(i), b.double_at(j)});
  } else if (is_float(a.type())) {
    result.set_double(k, float_binary(op, a.double_at(i), b.double_at(j)));
  } else if (is_complex(a.type())) {
    result.set_complex(k, complex_binary(op, a.complex_at(i), b.complex_at(j)));
  } else {
    result.set_integer(k,
                       static_cast<int64_t>(integer_binary(op, a.integer_at(i), b.integer_at(j), a.type())));
  }
}

Tensor binary(BinaryOp op, const Tensor& a, const Tensor& b, ElementType result_type) {
  Tensor result(result_type, a.dims());
  for (int64_t i = 0; i < a.count(); ++i) combine(op, a, i, b, i, result, i);
  return result;
}

Tensor compare(CompareOp op, const Tensor& a, const Tensor& b) {
  Tensor result(ElementType::Bool, a.dims());
  for (int64_t i = 0; i < a.count(); ++i) {
    const std::partial_ordering relation = is_exact(a.type())
                                               ? order(a.integer_at(i), b.integer_at(i), a.type())
                                               : order(a.complex_at(i), b.complex_at(i));
    result.store<uint8_t>(i, holds(op, relation) ? 1 : 0);
  }
  return result;
}

Tensor convert(const Tensor& x, ElementType to) {
  if (x.type() == to) return x;
  Tensor result(to, x.dims());
  for (int64_t i = 0; i < x.count(); ++i) {
    if (x.type() == ElementType::U64 && !is_integer(to)) {
      // Through a double, an F32 would be rounded twice.
      result.set_double(
          i, real_type(to) == ElementType::F32 ? static_cast<float>(x.load<uint64_t>(i)) : x.double_at(i));
    } else if (is_exact(x.type())) {
      result.set_integer(i, x.integer_at(i));
    } else {
      result.set_complex(i, x.complex_at(i));
    }
  }
  return result;
}

}  // namespace ferrule::interpreter
