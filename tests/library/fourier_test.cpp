// Each transform as compiled code, against its defining sum in extended precision.
#include "library/fourier.hpp"

#include <numbers>
#include <random>

#include "helpers/compiled.hpp"
#include "helpers/files.hpp"
#include "helpers/ulps.hpp"
#include "support/utility.hpp"

namespace ferrule::testing {
namespace {

using ir::Value;
using Complex = std::complex<long double>;

Tensor noise(ElementType type, const Dims& dims) {
  std::mt19937 random(5);
  std::normal_distribution<double> normal;
  Tensor x(type, dims);
  for (int64_t i = 0; i < x.count(); ++i) x.set_complex(i, {normal(random), normal(random)});
  return x;
}

/// Over all axes but the first, keeping that many frequencies of the last.
Tensor defining_sums(const Tensor& x, int64_t kept) {
  std::vector<Complex> values;
  for (int64_t i = 0; i < x.count(); ++i) values.emplace_back(x.complex_at(i));
  int64_t stride = 1;
  for (int axis = x.rank() - 1; axis > 0; stride *= x.dims()[axis--]) {
    const int64_t n = x.dims()[axis];
    std::vector<Complex> roots;
    for (int64_t k = 0; k < n; ++k)
      roots.push_back(std::polar(1.0L, -2 * std::numbers::pi_v<long double> * k / n));
    std::vector<Complex> sums(values.size());
    for (int64_t i = 0; i < x.count(); ++i) {
      const int64_t k = i / stride % n;
      for (int64_t j = 0; j < n; ++j) sums[i] += values[i + (j - k) * stride] * roots[j * k % n];
    }
    values = sums;
  }
  Tensor result(complex_type(real_type(x.type())), joined(subrange(x.dims(), 0, x.rank() - 1), {kept}));
  for (int64_t i = 0; i < result.count(); ++i)
    result.set_complex(i, std::complex<double>(values[i / kept * x.dims().back() + i % kept]));
  return result;
}

/// The error counts in the last place of the largest element.
void expect_transform(const Tensor& x, const Tensor& want, const std::function<Value(Value)>& transform) {
  ir::Function function;
  ir::Type type = ir::type_of(x);
  type.shape[0] = ir::Size::variable("batch");
  function.add_output("y", transform(function.add_input("x", type)));
  const Tensor got = run_compiled(function, {x})[0];
  ASSERT_EQ(describe(got), describe(want));
  double largest = 0;
  for (int64_t i = 0; i < want.count(); ++i) largest = std::max(largest, std::abs(want.complex_at(i)));
  for (int64_t i = 0; i < want.count(); ++i) {
    ASSERT_LE(std::abs(got.complex_at(i) - want.complex_at(i)), 10 * spacing(largest, real_type(x.type())))
        << describe(x) << " to " << describe(want) << ", element " << i;
  }
}

TEST(Fourier, AgreesWithItsDefinition) {
  // One matrix, two and three stages, a prime as a matrix, Bluestein alone and as a stage, several axes.
  const std::vector<Dims> shapes{{2, 1},  {2, 2},   {3, 7},   {3, 60},   {2, 1050},
                                 {2, 37}, {2, 131}, {1, 417}, {2, 5, 6}, {1, 3, 4, 35}};
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Dims& dims = shapes[i];
    const int axes = static_cast<int>(dims.size()) - 1;
    const Tensor z = noise(i % 2 == 0 ? ElementType::C128 : ElementType::C64, dims);
    const Tensor spectrum = defining_sums(z, dims.back());
    expect_transform(z, spectrum, [&](Value a) { return library::fft(a, axes); });
    expect_transform(spectrum, z, [&](Value a) { return library::inverse_fft(a, axes); });
    const Tensor x = noise(i % 2 == 0 ? ElementType::F32 : ElementType::F64, dims);
    const Tensor half = defining_sums(x, dims.back() / 2 + 1);
    expect_transform(x, half, [&](Value a) { return library::real_fft(a, axes); });
    expect_transform(half, x, [&](Value a) { return library::inverse_real_fft(a, axes, dims.back()); });
  }
}

TEST(Fourier, RefusesALengthThatVaries) {
  ir::Function function;
  const Value z = function.add_input("z", {ElementType::C64, {ir::Size::variable("n")}});
  EXPECT_THAT(error_of([&] { library::fft(z, 1); }), ::testing::HasSubstr("needs fixed lengths"));
}

}  // namespace
}  // namespace ferrule::testing
