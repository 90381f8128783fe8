// The error of each inline math function, against the C library in extended precision.
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <numbers>
#include <random>

#include "helpers/compiled.hpp"
#include "interpreter/interpreter.hpp"
#include "ir/builder.hpp"
#include "support/error.hpp"

namespace ferrule::testing {
namespace {

using ir::BinaryOp;
using ir::UnaryOp;
using Real = long double;

struct MathCase {
  std::variant<UnaryOp, BinaryOp> op;
  Real (*exact)(Real, Real);
  double f32_ulps;  ///< The bounds that docs/numerics.md states.
  double f64_ulps;
};

const std::vector<MathCase> kCases{
    {UnaryOp::Exp, [](Real x, Real) { return std::exp(x); }, 1, 1},
    {UnaryOp::Expm1, [](Real x, Real) { return std::expm1(x); }, 2, 2},
    {UnaryOp::Log, [](Real x, Real) { return std::log(x); }, 1.5, 1.5},
    {UnaryOp::Log1p, [](Real x, Real) { return std::log1p(x); }, 1.5, 1.5},
    {UnaryOp::Logistic, [](Real x, Real) { return 1 / (1 + std::exp(-x)); }, 3, 3},
    {UnaryOp::Tanh, [](Real x, Real) { return std::tanh(x); }, 6, 3},
    {UnaryOp::Erf, [](Real x, Real) { return std::erf(x); }, 1.5, 1.5},
    {UnaryOp::Sin, [](Real x, Real) { return std::sin(x); }, 2.5, 2.5},
    {UnaryOp::Cos, [](Real x, Real) { return std::cos(x); }, 2.5, 2.5},
    {UnaryOp::Tan, [](Real x, Real) { return std::tan(x); }, 4, 4},
    {UnaryOp::Cbrt, [](Real x, Real) { return std::cbrt(x); }, 1, 1},
    {UnaryOp::Sqrt, [](Real x, Real) { return std::sqrt(x); }, 0.501, 0.501},
    {UnaryOp::RoundAway, [](Real x, Real) { return std::round(x); }, 0, 0},
    {BinaryOp::Power, [](Real x, Real y) { return std::pow(x, y); }, 0.501, 1.5},
    {BinaryOp::Atan2, [](Real x, Real y) { return std::atan2(x, y); }, 2.5, 2.5},
    {BinaryOp::Remainder, [](Real x, Real y) { return std::fmod(x, y); }, 0, 0},
};

/// All pairs of special values, then any bit pattern, moderate values, and values beside multiples of pi/2.
std::vector<Tensor> arguments(ElementType type) {
  std::vector<double> special{0,      1,    2,     3,     0.5, 2.5,    1e-45,   1e-38,    5e-324,
                              2e-308, 88.7, 103.9, 709.7, 745, 3.4e38, 1.7e308, INFINITY, NAN};
  for (const double value : std::vector(special)) special.push_back(-value);
  std::vector<double> xs;
  std::vector<double> ys;
  for (const double x : special) {
    xs.insert(xs.end(), special.size(), x);
    ys.insert(ys.end(), special.begin(), special.end());
  }
  std::mt19937_64 random(7);
  const auto uniform = [&](double low, double high) {
    return std::uniform_real_distribution(low, high)(random);
  };
  const auto draw = [&]() -> double {
    switch (random() % 6) {
      case 0:
        return type == ElementType::F32 ? std::bit_cast<float>(static_cast<uint32_t>(random()))
                                        : std::bit_cast<double>(random());
      case 1: return std::ldexp(uniform(-1, 1), static_cast<int>(uniform(-12, 12)));
      case 2: return std::round(std::exp2(uniform(0, 44))) * std::numbers::pi / 2;
      case 3: return uniform(-10, 10);
      case 4: return uniform(0.5, 2);
      default: return uniform(-1000, 1000);
    }
  };
  while (xs.size() < 200003) {
    xs.push_back(draw());
    ys.push_back(draw());
  }
  return {Tensor::from_doubles(type, {std::ssize(xs)}, xs), Tensor::from_doubles(type, {std::ssize(ys)}, ys)};
}

double ulps(double got, Real exact, bool single) {
  const double rounded = single ? static_cast<float>(exact) : static_cast<double>(exact);
  if (std::isnan(rounded) || std::isnan(got)) return std::isnan(rounded) == std::isnan(got) ? 0 : INFINITY;
  if (std::signbit(rounded) != std::signbit(got)) return INFINITY;
  if (std::isinf(rounded) || exact == 0) return got == rounded ? 0 : INFINITY;
  const int exponent = std::max(std::ilogb(exact), single ? -126 : -1022);
  return static_cast<double>(std::ldexp(std::abs(got - exact), (single ? 23 : 52) - exponent));
}

ir::Function function_of(const MathCase& math, ElementType type) {
  ir::Function function;
  const ir::Type vector{type, {ir::Size::variable("n")}};
  const ir::Value x = function.add_input("x", vector);
  const ir::Value y = function.add_input("y", vector);
  const auto* op = std::get_if<UnaryOp>(&math.op);
  function.add_output("result", op ? unary(*op, x) : binary(std::get<BinaryOp>(math.op), x, y));
  return function;
}

TEST(InlineMath, StaysWithinItsStatedError) {
  for (const ElementType type : {ElementType::F32, ElementType::F64}) {
    const std::vector<Tensor> inputs = arguments(type);
    const bool single = type == ElementType::F32;
    for (const MathCase& math : kCases) {
      const std::string name =
          fmt::format("{} {}", std::visit([](auto op) { return to_string(op); }, math.op), to_string(type));
      std::vector<Real> exact(inputs[0].count());
      for (int64_t i = 0; i < exact.size(); ++i)
        exact[i] = math.exact(inputs[0].double_at(i), inputs[1].double_at(i));
      for (const std::string& target : runnable_targets()) {
        const Tensor got = run_compiled(function_of(math, type), inputs, target)[0];
        std::pair<double, int64_t> worst;
        for (int64_t i = 0; i < got.count(); ++i)
          worst = std::max(worst, {ulps(got.double_at(i), exact[i], single), i});
        RecordProperty(name, fmt::format("{:.2f}", worst.first));
        EXPECT_LE(worst.first, single ? math.f32_ulps : math.f64_ulps)
            << name << " on " << target << " at " << element_text(inputs[0], worst.second) << ", "
            << element_text(inputs[1], worst.second) << " gives " << element_text(got, worst.second);
      }
    }
  }
}

TEST(InlineMath, MergedBitsSurviveASelection) {
  ir::Function function;
  const ir::Type type{ElementType::U32, {400}};
  const ir::Value a = function.add_input("a", type);
  const ir::Value x = function.add_input("x", type);
  function.add_output("y", select(a < x, (a & 0x7fffffff) | (x & 0x80000000), x));
  function.add_output("z", select(x < a, (x & 0xff00ff00) | (a & 0x00ff00ff), x));
  std::vector<Tensor> inputs{Tensor(type.element, {400}), Tensor(type.element, {400})};
  std::mt19937 random(1);
  for (Tensor& input : inputs) {
    for (int i = 0; i < 400; ++i) input.set_double(i, static_cast<double>(random()));
  }
  for (const std::string& target : runnable_targets())
    EXPECT_EQ(run_compiled(function, inputs, target), interpreter::run(function, inputs)) << target;
}

TEST(InlineMath, TanhSaturatesAtExactlyOne) {
  std::vector<double> xs;
  for (auto bits = std::bit_cast<uint32_t>(6.0F); bits < std::bit_cast<uint32_t>(10.0F); ++bits)
    xs.push_back(std::bit_cast<float>(bits));
  const Tensor x = Tensor::from_doubles(ElementType::F32, {std::ssize(xs)}, xs);
  const std::vector<double> got =
      run_compiled(function_of({UnaryOp::Tanh}, ElementType::F32), {x, x})[0].doubles();
  EXPECT_EQ(std::ranges::max(got), 1.0);
  EXPECT_EQ(got.back(), 1.0);
}

/// Every F16 and BF16, and the numbers at and beside the midpoints between them.
TEST(InlineMath, ConvertsHalvesExactly) {
  for (const ElementType half : {ElementType::F16, ElementType::BF16}) {
    for (const ElementType wide : {ElementType::F32, ElementType::F64}) {
      Tensor halves(half, {65536});
      for (int bits = 0; bits < 65536; ++bits) halves.store(bits, static_cast<uint16_t>(bits));
      std::vector<double> probes{1e300, -1e300, 1e-300, 65519.9, 65520, 3.4e38};
      for (int bits = 0; bits + 1 < 65536; ++bits) {
        const double middle = (halves.double_at(bits) + halves.double_at(bits + 1)) / 2;
        probes.insert(probes.end(),
                      {middle, middle * (1 + 1e-7), middle * (1 - 1e-12), middle * (1 + 1e-12)});
      }
      const Tensor wides = Tensor::from_doubles(wide, {std::ssize(probes)}, probes);
      ir::Function function;
      function.add_output("widened", convert(function.add_input("halves", ir::type_of(halves)), wide));
      function.add_output("narrowed", convert(function.add_input("wides", ir::type_of(wides)), half));
      const std::vector<Tensor> got = run_compiled(function, {halves, wides});
      const auto same = [](double a, double b) {
        return std::isnan(a) ? std::isnan(b) : std::bit_cast<int64_t>(a) == std::bit_cast<int64_t>(b);
      };
      EXPECT_TRUE(std::ranges::equal(got[0].doubles(), halves.doubles(), same));
      EXPECT_TRUE(std::ranges::equal(
          got[1].doubles(), Tensor::from_doubles(half, wides.dims(), wides.doubles()).doubles(), same));
    }
  }
}

/// At and beside midpoints of every size, where rounding twice would show.
TEST(InlineMath, RoundsIntegersToHalvesOnce) {
  using enum ElementType;
  for (const ElementType type : {I32, U32, I64, U64}) {
    std::vector<double> probes;
    for (int shift = 0; shift + 9 <= bit_width(type) - (is_signed(type) ? 1 : 0); ++shift) {
      for (const double middle : {257, 259, 511}) {
        for (const int side : {-1, 0, 1}) {
          probes.push_back(std::ldexp(middle, shift) + std::ldexp(side, std::max(shift - 44, 0)));
          if (is_signed(type)) probes.push_back(-probes.back());
        }
      }
    }
    const Tensor integers = Tensor::from_doubles(type, {std::ssize(probes)}, probes);
    for (const ElementType half : {F16, BF16}) {
      ir::Function function;
      function.add_output("y", convert(function.add_input("x", ir::type_of(integers)), half));
      EXPECT_EQ(run_compiled(function, {integers})[0].doubles(),
                Tensor::from_doubles(half, integers.dims(), probes).doubles());
    }
  }
}

}  // namespace
}  // namespace ferrule::testing
