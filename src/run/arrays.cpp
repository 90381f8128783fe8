#include "run/arrays.hpp"

#include <cmath>
#include <set>

#include "driver/port_names.hpp"
#include "support/error.hpp"
#include "support/names.hpp"
#include "support/utility.hpp"

namespace ferrule::run {
namespace {

using driver::is_exact;

double default_tolerance(ElementType type) {
  if (is_half(type)) return 1e-2;
  return real_type(type) == ElementType::F64 ? 1e-9 : 1e-4;
}

}  // namespace

std::vector<Tensor> match_arrays(const NpzContents& file, const std::vector<std::string>& names,
                                 std::string_view role, const driver::Notes& notes) {
  const std::vector<NamedTensor>& arrays = file.arrays;
  const auto given = map_each(arrays, [](const NamedTensor& array) { return array.name; });
  const driver::NameIndex ports(names);
  for (const auto& [name, refusal] : file.others) {
    const bool leaves_a_gap = name.starts_with("arr_") && given.size() < names.size();
    if (leaves_a_gap || ports.find(name)) fail("{}", refusal);
    if (notes) notes(fmt::format("no {} is called {}", role, name));
  }
  std::vector<std::string> wanted;
  while (wanted.size() < given.size()) wanted.push_back(fmt::format("arr_{}", wanted.size()));
  std::set<std::string> unused(given.begin(), given.end());
  if (unused != std::set(wanted.begin(), wanted.end())) {
    UniqueNames unique;  // As write_npz tells equal names apart.
    wanted = map_each(names, [&](const std::string& name) { return unique.claim(name); });
  } else if (given.size() != names.size()) {
    fail("there are {} array(s), but the function has {} {}(s): {}", given.size(), names.size(), role,
         fmt::join(names, ", "));
  }
  const driver::NameIndex index(given);
  std::vector<Tensor> matched;
  for (const std::string& name : wanted) {
    const std::optional<size_t> position = index.find(name);
    if (!position || unused.erase(given[*position]) == 0) {
      fail(
          "there is no array for the {} '{}', only: {}; name the arrays {}, or arr_0, arr_1, ... in that "
          "order",
          role, name, fmt::join(given, ", "), fmt::join(names, ", "));
    }
    matched.push_back(arrays[*position].value);
  }
  if (!unused.empty() && notes) notes(fmt::format("no {} is called {}", role, fmt::join(unused, " or ")));
  return matched;
}

double check_close(const NamedTensor& got, const Tensor& want, const Tolerance& tolerance) {
  const Tensor& value = got.value;
  if (value.dims() != want.dims())
    fail("output '{}' is {}, but {} is expected", got.name, describe(value), describe(want));
  const double fallback = is_exact(value.type()) ? 0 : default_tolerance(value.type());
  const double relative = tolerance.relative.value_or(fallback);
  const double absolute = tolerance.absolute.value_or(fallback / 10);
  const auto is_nan = [](std::complex<double> z) { return std::isnan(z.real()) || std::isnan(z.imag()); };
  double largest = 0;
  int64_t first = 0;
  int64_t misses = 0;
  for (int64_t i = 0; i < value.count(); ++i) {
    const std::complex<double> a = value.complex_at(i);
    const std::complex<double> b = want.complex_at(i);
    const double difference = a == b || (is_nan(a) && is_nan(b)) ? 0 : std::abs(a - b);
    const bool is_close = is_exact(value.type()) && is_exact(want.type())
                              ? driver::same_integer(value, want, i)
                              : difference == 0 || (std::isfinite(difference) &&
                                                    difference <= absolute + relative * std::abs(b));
    if (!is_close && misses++ == 0) first = i;
    largest = std::max(largest, difference);
  }
  if (misses == 0) return largest;
  fail("output '{}' differs in {} of {} elements (rtol {}, atol {}); at {} it is {}, but {} is expected",
       got.name, misses, value.count(), relative, absolute, driver::index_text(value.dims(), first),
       element_text(value, first), element_text(want, first));
}

}  // namespace ferrule::run
