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
void expect_near(const Tensor& got, const Tensor& want) {
  ASSERT_EQ(describe(got), describe(want));
  double largest = 0;
  for (int64_t i = 0; i < want.count(); ++i) largest = std::max(largest, std::abs(want.complex_at(i)));
  for (int64_t i = 0; i < want.count(); ++i) {
    ASSERT_LE(std::abs(got.complex_at(i) - want.complex_at(i)), 10 * spacing(largest, real_type(want.type())))
        << describe(want) << ", element " << i;
  }
}

/// All four transforms of one shape, over all its axes but the first.
ir::Function transforms(ElementType real, const ir::Shape& shape) {
  const int axes = static_cast<int>(shape.size()) - 1;
  const ir::Shape halved = joined(subrange(shape, 0, axes), {floor_div(shape.back(), 2) + 1});
  ir::Function function;
  const Value z = function.add_input("z", {complex_type(real), shape});
  const Value spectrum = function.add_input("spectrum", z.type());
  const Value x = function.add_input("x", {real, shape});
  const Value half = function.add_input("half", {complex_type(real), halved});
  function.add_output("to_spectrum", library::fft(z, axes));
  function.add_output("to_z", library::inverse_fft(spectrum, axes));
  function.add_output("to_half", library::real_fft(x, axes));
  function.add_output("to_x", library::inverse_real_fft(half, axes, shape.back()));
  return function;
}

void expect_definition(const std::vector<Model>& models, ElementType real, const Dims& dims) {
  const Tensor z = noise(complex_type(real), dims);
  const Tensor spectrum = defining_sums(z, dims.back());
  const Tensor x = noise(real, dims);
  const Tensor half = defining_sums(x, dims.back() / 2 + 1);
  const std::vector<Tensor> want{spectrum, z, half, x};
  for (const Model& model : models) {
    const std::vector<Tensor> got = run_guarded(model.function("main"), {z, spectrum, x, half});
    for (size_t i = 0; i < want.size(); ++i) expect_near(got[i], want[i]);
  }
}

TEST(Fourier, AgreesWithItsDefinitionAtFixedLengths) {
  // A product; each radix; Bluestein's method; folded lines; columns that are few, many and long.
  const std::vector<Dims> shapes{{2, 1},    {2, 2},      {3, 7},       {3, 60},     {2, 1050},
                                 {2, 37},   {2, 131},    {1, 417},     {2, 5, 6},   {1, 3, 4, 35},
                                 {1, 4096}, {1, 101, 9}, {2, 48, 100}, {1, 4100, 1}};
  const std::vector<std::string> targets = runnable_targets();
  for (size_t i = 0; i < shapes.size(); ++i) {
    const ElementType real = i % 2 == 0 ? ElementType::F64 : ElementType::F32;
    ir::Shape shape(shapes[i].begin(), shapes[i].end());
    shape[0] = ir::Size::variable("batch");
    expect_definition({compile_function(transforms(real, shape), targets[i % targets.size()])}, real,
                      shapes[i]);
  }
}

/// Compiled for each width of vector, with every extent left open.
std::vector<Model> open_transforms(ElementType real, const std::vector<std::string>& names) {
  const ir::Function function =
      transforms(real, map_each(names, [](const std::string& name) { return ir::Size::variable(name); }));
  return map_each(runnable_targets(),
                  [&](const std::string& target) { return compile_function(function, target); });
}

TEST(Fourier, AgreesWithItsDefinitionAtSymbolicLengths) {
  for (const ElementType real : {ElementType::F32, ElementType::F64}) {
    const std::vector<Model> models = open_transforms(real, {"batch", "n"});
    for (int64_t n = 1; n <= 270; ++n) expect_definition(models, real, {n % 7 == 0 ? 19 : 1 + n % 3, n});
    for (const int64_t n : {1009, 1024, 1025, 2018, 2050, 97 * 31}) expect_definition(models, real, {1, n});
  }
}

TEST(Fourier, AgreesWithItsDefinitionOverTwoSymbolicAxes) {
  const ElementType real = ElementType::F32;
  const std::vector<Model> models = open_transforms(real, {"batch", "m", "n"});
  for (const int64_t m : {1, 2, 15, 64, 103}) {
    for (const int64_t n : {1, 2, 5, 16, 33, 70}) expect_definition(models, real, {2, m, n});
  }
}

}  // namespace
}  // namespace ferrule::testing
