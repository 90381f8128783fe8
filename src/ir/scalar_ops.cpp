#include "ir/scalar_ops.hpp"

#include <array>
#include <limits>

#include "support/error.hpp"

namespace ferrule::ir {
namespace {

constexpr int kBool = 1;
constexpr int kInteger = 2;
constexpr int kFloat = 4;
constexpr int kComplex = 8;
constexpr int kInexact = kFloat | kComplex;
constexpr int kNumber = kInteger | kInexact;

struct Description {
  std::string_view name;
  int accepted;
};

Description describe(UnaryOp op) {
  switch (op) {
    case UnaryOp::Negate: return {"negate", kNumber};
    case UnaryOp::Abs: return {"abs", kNumber};
    case UnaryOp::Sign: return {"sign", kNumber};
    case UnaryOp::Not: return {"not", kBool | kInteger};
    case UnaryOp::PopCount: return {"pop_count", kInteger};
    case UnaryOp::LeadingZeros: return {"leading_zeros", kInteger};
    case UnaryOp::Floor: return {"floor", kFloat};
    case UnaryOp::Ceil: return {"ceil", kFloat};
    case UnaryOp::RoundEven: return {"round_even", kFloat};
    case UnaryOp::RoundAway: return {"round_away", kFloat};
    case UnaryOp::Sqrt: return {"sqrt", kInexact};
    case UnaryOp::Cbrt: return {"cbrt", kFloat};
    case UnaryOp::Exp: return {"exp", kInexact};
    case UnaryOp::Expm1: return {"expm1", kInexact};
    case UnaryOp::Log: return {"log", kInexact};
    case UnaryOp::Log1p: return {"log1p", kInexact};
    case UnaryOp::Logistic: return {"logistic", kInexact};
    case UnaryOp::Tanh: return {"tanh", kInexact};
    case UnaryOp::Erf: return {"erf", kFloat};
    case UnaryOp::Sin: return {"sin", kInexact};
    case UnaryOp::Cos: return {"cos", kInexact};
    case UnaryOp::Tan: return {"tan", kInexact};
    case UnaryOp::Real: return {"real", kComplex};
    case UnaryOp::Imag: return {"imag", kComplex};
  }
  FERRULE_BUG("unknown unary op");
}

Description describe(BinaryOp op) {
  switch (op) {
    case BinaryOp::Add: return {"add", kNumber};
    case BinaryOp::Subtract: return {"subtract", kNumber};
    case BinaryOp::Multiply: return {"multiply", kNumber};
    case BinaryOp::Divide: return {"divide", kNumber};
    case BinaryOp::Remainder: return {"remainder", kInteger | kFloat};
    case BinaryOp::Power: return {"power", kNumber};
    case BinaryOp::Atan2: return {"atan2", kFloat};
    case BinaryOp::Max: return {"max", kNumber};
    case BinaryOp::Min: return {"min", kNumber};
    case BinaryOp::And: return {"and", kBool | kInteger};
    case BinaryOp::Or: return {"or", kBool | kInteger};
    case BinaryOp::Xor: return {"xor", kBool | kInteger};
    case BinaryOp::ShiftLeft: return {"shift_left", kInteger};
    case BinaryOp::ShiftRightLogical: return {"shift_right_logical", kInteger};
    case BinaryOp::ShiftRightArithmetic: return {"shift_right_arithmetic", kInteger};
    case BinaryOp::Complex: return {"complex", kFloat};
  }
  FERRULE_BUG("unknown binary op");
}

int family(ElementType type) {
  if (type == ElementType::Bool) return kBool;
  if (is_integer(type)) return kInteger;
  return is_float(type) ? kFloat : kComplex;
}

}  // namespace

std::string_view to_string(UnaryOp op) { return describe(op).name; }
std::string_view to_string(BinaryOp op) { return describe(op).name; }

std::string_view to_string(CompareOp op) {
  static constexpr std::array kNames{"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"};
  return kNames.at(static_cast<int>(op));
}

bool accepts(UnaryOp op, ElementType type) { return (describe(op).accepted & family(type)) != 0; }

bool accepts(BinaryOp op, ElementType type) {
  return (describe(op).accepted & family(type)) != 0 && !(op == BinaryOp::Complex && is_half(type));
}

BinaryOp for_type(BinaryOp op, ElementType type) {
  if (type != ElementType::Bool) return op;
  if (op == BinaryOp::Add || op == BinaryOp::Max) return BinaryOp::Or;
  return op == BinaryOp::Multiply || op == BinaryOp::Min ? BinaryOp::And : op;
}

bool is_reducer(BinaryOp op) {
  return op == BinaryOp::Add || op == BinaryOp::Multiply || op == BinaryOp::Max || op == BinaryOp::Min ||
         op == BinaryOp::And || op == BinaryOp::Or || op == BinaryOp::Xor;
}

Tensor identity_of(BinaryOp reducer, ElementType type) {
  FERRULE_CHECK(is_reducer(reducer));
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Tensor identity(type, {});
  if (reducer == BinaryOp::Multiply) identity.set_integer(0, 1);
  if (reducer == BinaryOp::And) identity.set_integer(0, -1);
  if (reducer == BinaryOp::Max) identity.set_complex(0, {-kInfinity, -kInfinity});
  if (reducer == BinaryOp::Min) identity.set_complex(0, {kInfinity, kInfinity});
  return identity;
}

}  // namespace ferrule::ir
