#include "helpers/expect_close.hpp"

#include <cmath>

namespace ferrule::testing {
namespace {

double default_tolerance(ElementType type) {
  if (is_half(type)) return type == ElementType::F16 ? 2e-3 : 2e-2;
  return real_type(type) == ElementType::F32 ? 1e-4 : 1e-12;
}

bool is_close(const Tensor& got, const Tensor& want, int64_t i, double tolerance) {
  if (!is_float(want.type()) && !is_complex(want.type())) return got.integer_at(i) == want.integer_at(i);
  const std::complex<double> a = got.complex_at(i);
  const std::complex<double> b = want.complex_at(i);
  if (std::isfinite(std::abs(b))) return std::abs(a - b) <= tolerance * (1 + std::abs(b));
  const auto same = [](double x, double y) { return x == y || (std::isnan(x) && std::isnan(y)); };
  return same(a.real(), b.real()) && same(a.imag(), b.imag());
}

}  // namespace

::testing::AssertionResult are_close(const std::vector<Tensor>& got, const std::vector<Tensor>& want,
                                     std::optional<double> tolerance) {
  if (got.size() != want.size()) {
    return ::testing::AssertionFailure() << got.size() << " outputs, not " << want.size();
  }
  for (size_t k = 0; k < want.size(); ++k) {
    if (describe(got[k]) != describe(want[k])) {
      return ::testing::AssertionFailure()
             << "output " << k << " is " << describe(got[k]) << ", not " << describe(want[k]);
    }
    for (int64_t i = 0; i < want[k].count(); ++i) {
      if (is_close(got[k], want[k], i, tolerance.value_or(default_tolerance(want[k].type())))) continue;
      return ::testing::AssertionFailure()
             << "element " << i << " of output " << k << " (" << describe(want[k]) << ") is "
             << element_text(got[k], i) << ", not " << element_text(want[k], i);
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace ferrule::testing
