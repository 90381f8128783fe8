// Complex numbers as compiled code: functions against the C++ library in extended precision, and the other
// primitives against the interpreter, which has complex numbers of its own.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "helpers/compiled.hpp"
#include "helpers/expect_close.hpp"
#include "helpers/random_program.hpp"
#include "helpers/ulps.hpp"
#include "interpreter/interpreter.hpp"
#include "library/elementary.hpp"
#include "library/floats.hpp"
#include "support/error.hpp"

namespace ferrule::testing {
namespace {

using namespace ir;
using Z = std::complex<long double>;

Z exact_expm1(Z z) {
  if (!(std::abs(z) < 1)) return std::exp(z) - 1.0L;
  return 2.0L * std::exp(z / 2.0L) * std::sinh(z / 2.0L);
}

Z exact_log1p(Z z) { return std::abs(z) < 0.5 ? 2.0L * std::atanh(z / (2.0L + z)) : std::log(1.0L + z); }

constexpr double kMostUlps = 6;

long double modulus(Z z) { return std::abs(z); }

struct Case {
  const char* name;
  Value (*function)(Value, Value);
  Z (*exact)(Z, Z);
  /// A part below this is judged in the last place of this, since it comes of terms that cancel.
  long double (*least)(Z exact) = [](Z) { return 0.0L; };
};

#define STANDARD(name, function) \
  #name, [](Value z, Value) { return function; }, [](Z z, Z) { return Z(std::name(z)); }

const std::vector<Case> kCases{
    {STANDARD(abs, convert(abs(z), z.element()))},
    {STANDARD(sqrt, sqrt(z))},
    {STANDARD(exp, exp(z))},
    {STANDARD(log, log(z)), [](Z z) { return std::min(std::abs(z.imag()), 0x1p-50L); }},
    {STANDARD(sin, sin(z))},
    {STANDARD(cos, cos(z))},
    {STANDARD(tan, unary(UnaryOp::Tan, z))},
    {STANDARD(sinh, library::sinh(z))},
    {STANDARD(cosh, library::cosh(z))},
    {STANDARD(tanh, tanh(z))},
    {STANDARD(asin, library::asin(z))},
    {STANDARD(acos, library::acos(z))},
    {STANDARD(atan, library::atan(z))},
    {STANDARD(asinh, library::asinh(z))},
    {STANDARD(acosh, library::acosh(z))},
    {STANDARD(atanh, library::atanh(z))},
    {"expm1", [](Value z, Value) { return expm1(z); }, [](Z z, Z) { return exact_expm1(z); }, modulus},
    {"log1p", [](Value z, Value) { return log1p(z); }, [](Z z, Z) { return exact_log1p(z); }, modulus},
    {"divide", [](Value a, Value b) { return a / b; }, [](Z a, Z b) { return a / b; }, modulus},
};

/// All pairs of special parts, then parts of any size, moderate ones, and points on the unit circle.
Tensor arguments(ElementType type, uint32_t seed) {
  std::vector<double> special{0, 0.5, 1, 2, 89, 710, 1e-40, 1e-310, 3e38, 1e308, INFINITY, NAN};
  for (const double x : std::vector(special)) special.push_back(-x);
  std::mt19937_64 random(seed);
  std::shuffle(special.begin(), special.end(), random);
  const auto uniform = [&](double limit) { return std::uniform_real_distribution(-limit, limit)(random); };
  const auto any = [&] { return uniform(1) * std::exp2(uniform(type == ElementType::C64 ? 127 : 1023)); };
  std::vector<std::complex<double>> all;
  for (const double re : special) {
    for (const double im : special) all.emplace_back(re, im);
  }
  while (all.size() < 8000) {
    all.insert(all.end(), {{any(), any()},
                           {uniform(2), any()},
                           {any(), uniform(2)},
                           {uniform(2), uniform(2)},
                           {uniform(30), uniform(30)},
                           std::polar(1.0, uniform(4))});
  }
  Tensor result(type, {std::ssize(all)});
  for (int64_t i = 0; i < result.count(); ++i) result.set_complex(i, all[i]);
  return result;
}

double error_in(const Case& test, std::complex<double> got, Z exact, ElementType part) {
  if (std::isnan(exact.real()) || std::isnan(exact.imag()))
    return std::isfinite(std::abs(got)) ? INFINITY : 0;
  const long double least = test.least(exact);
  // Where the modulus overflows, so may the parts.
  if (ulp_error(INFINITY, least, part) == 0 && std::isinf(std::abs(got))) return 0;
  const auto error = [&](double a, long double b) {
    if (!std::isfinite(a) || std::abs(b) >= least) return ulp_error(a, b, part);
    return static_cast<double>(std::abs(a - b) / spacing(least, part));
  };
  return std::max(error(got.real(), exact.real()), error(got.imag(), exact.imag()));
}

TEST(ExpandComplex, FunctionsStayWithinTheirStatedError) {
  for (const ElementType type : {ElementType::C64, ElementType::C128}) {
    const std::vector<Tensor> inputs{arguments(type, 1), arguments(type, 2)};
    for (const Case& test : kCases) {
      ir::Function function;
      const Value a = function.add_input("a", type_of(inputs[0]));
      function.add_output("y", test.function(a, function.add_input("b", a.type())));
      const Tensor got = run_compiled(function, inputs)[0];
      std::pair<double, int64_t> worst;
      for (int64_t i = 0; i < got.count(); ++i) {
        const Z exact = test.exact(Z(inputs[0].complex_at(i)), Z(inputs[1].complex_at(i)));
        worst = std::max(worst, {error_in(test, got.complex_at(i), exact, real_type(type)), i});
      }
      const int64_t at = worst.second;
      EXPECT_LE(worst.first, kMostUlps)
          << test.name << " of " << to_string(type) << " " << element_text(inputs[0], at) << ", "
          << element_text(inputs[1], at) << " gives " << element_text(got, at);
    }
  }
}

using Program = Values (*)(Value z, Value w, Value indices);

/// On `z` and `w` of shape [n, 4], and 3 indices.
const std::vector<Program> kPrograms{
    [](Value z, Value w, Value) {
      return Values{z, z, z * w - w, -z + 2, sign(z), logistic(z), pow(z + 5, w * 0.25)};
    },
    [](Value z, Value w, Value) {
      return Values{z < w,         z >= w,        equal(z, w),        not_equal(z, z),
                    maximum(z, w), minimum(z, w), select(z > w, z, 3)};
    },
    [](Value z, Value, Value indices) {
      return Values{convert(z, ElementType::C64),  convert(z, ElementType::I16),
                    convert(z, ElementType::Bool), convert(indices, z.element()),
                    iota(z.graph(), z.type(), 1),  full_like(z, 2)};
    },
    [](Value z, Value, Value) {
      const Value words = bitcast(z, ElementType::U16);
      return Values{words, bitcast(words, z.element()) + z, bitcast(z, ElementType::I64),
                    bitcast(bitcast(z, ElementType::I64), z.element())};
    },
    [](Value z, Value w, Value indices) {
      const Value padded = pad(z, sum(w, {0, 1}), {1, 2}, {0, -1}, {0, 1});
      return Values{padded, transpose(concat({z, reverse(w, {1})}, 1), {1, 0}), take(z, 1, indices),
                    windows(z, {1}, {2}, {1}, {2}), dot(z, w, {{0}, {0}})};
    },
    [](Value z, Value, Value) {
      Values results;
      for (const BinaryOp op : {BinaryOp::Add, BinaryOp::Multiply, BinaryOp::Max})
        results.insert(results.end(),
                       {reduce(op, z, {1}), cumulative(op, z, 1), cumulative(op, z * 0.25, 0, true)});
      return results;
    },
    [](Value z, Value w, Value indices) {
      const Value updates = expand_axes(transpose(slice_axis(w, 1, 0, 3), {1, 0}), {2});
      Values results{scatter(z, {1}, {indices}, updates, std::nullopt, OutOfRange::Drop)};
      for (const BinaryOp op : {BinaryOp::Add, BinaryOp::Multiply, BinaryOp::Min})
        results.push_back(scatter(z, {1}, {indices}, updates, op, OutOfRange::Drop));
      return results;
    },
    [](Value z, Value w, Value indices) {
      const Value first = sum(indices, {0});
      const Value zero = scalar(z.graph(), z.element(), 0);
      const auto step = [&](const Values& s) { return Values{s[0] * 0.5 + w, s[1] + 1}; };
      const auto horner = [](const Values& s) { return Values{s[0] * 0.5 + s[1]}; };
      return Values{
          while_loop(
              {z, first * 0}, [](const Values& s) { return s[1] < 3; }, step)[0],
          repeat(z.graph(), z.extent(0), {z, first}, [&](Value, const Values& s) { return step(s); })[0],
          if_else(
              first > 0, [&] { return Values{z * w}; }, [&] { return Values{w}; })[0],
          fold({z}, {zero}, {1}, horner)[0]};
    },
};

TEST(ExpandComplex, EveryPrimitiveAgreesWithTheInterpreter) {
  for (const ElementType type : {ElementType::C64, ElementType::C128}) {
    for (size_t k = 0; k < kPrograms.size(); ++k) {
      ir::Function function;
      const Value z = function.add_input("z", {type, {Size::variable("n", 1), 4}});
      const Value w = function.add_input("w", z.type());
      for (const Value result : kPrograms[k](z, w, function.add_input("indices", {ElementType::I32, {3}})))
        function.add_output(fmt::format("y{}", function.output_names.size()), result);
      const Model model = compile_function(function);
      for (uint32_t seed = 0; seed < 6; ++seed) {
        const std::vector<Tensor> inputs = random_inputs(function, seed);
        const std::vector<Tensor> want = interpreter::run(function, inputs);
        EXPECT_TRUE(are_close(run_guarded(model, inputs), want)) << "program " << k;
        EXPECT_TRUE(are_close(run_aliased(model, inputs), want)) << "program " << k << ", in place";
      }
    }
  }
}

}  // namespace
}  // namespace ferrule::testing
