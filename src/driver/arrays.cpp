#include "driver/arrays.hpp"

#include <cmath>

#include "support/error.hpp"
#include "support/limits.hpp"
#include "support/names.hpp"
#include "support/numbers.hpp"
#include "support/utility.hpp"

namespace ferrule::driver {
namespace {

using enum ElementType;

/// The bits of a value's magnitude that the type keeps.
int precision_bits(ElementType type) {
  switch (real_type(type)) {
    case Bool: return 1;
    case BF16: return 8;
    case F16: return 11;
    case F32: return 24;
    case F64: return 53;
    default: return bit_width(type) - (is_signed(type) ? 1 : 0);
  }
}

bool is_exact(ElementType type) { return type == Bool || is_integer(type); }

bool same_integer(const Tensor& a, const Tensor& b, int64_t i) {
  return a.integer_at(i) == b.integer_at(i) && (a.double_at(i) < 0) == (b.double_at(i) < 0);
}

class LiteralParser {
 public:
  explicit LiteralParser(std::string_view text) : whole_(text), rest_(text) {}

  Tensor parse() {
    Dims dims = list(0);
    if (!rest_.empty()) reject();
    if (dims[0] == 1) dims.erase(dims.begin());  // No comma at the top: one number or one bracketed list.
    return integers_.size() == numbers_.size() ? Tensor::from_integers(I64, dims, integers_)
                                               : Tensor::from_doubles(F64, dims, numbers_);
  }

 private:
  [[noreturn]] void reject() const {
    fail("'{}' is not a number, a list such as [1,2], or the path of an .npy file", whole_);
  }

  bool accept(char sign) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(sign)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  Dims list(int depth) {
    const Dims inner = item(depth);
    int64_t count = 1;
    for (; accept(','); ++count) {
      if (item(depth) != inner) reject();
    }
    return joined({count}, inner);
  }

  Dims item(int depth) {
    if (!accept('[')) {
      number();
      return {};
    }
    if (accept(']')) return {0};
    limits::check_rank(depth + 1);
    Dims dims = list(depth + 1);
    if (!accept(']')) reject();
    return dims;
  }

  void number() {
    std::string_view word = rest_.substr(0, rest_.find_first_of(",] "));
    rest_.remove_prefix(word.size());
    if (word == "true" || word == "True") word = "1";
    if (word == "false" || word == "False") word = "0";
    if (!parse_whole(word, numbers_.emplace_back())) reject();
    if (int64_t integer = 0; parse_whole(word, integer)) integers_.push_back(integer);
  }

  std::string_view whole_;
  std::string_view rest_;
  std::vector<double> numbers_;
  std::vector<int64_t> integers_;
};

std::string index_text(const Dims& dims, int64_t position) {
  Dims index(dims.size());
  for (size_t k = dims.size(); k-- > 0; position /= dims[k]) index[k] = position % dims[k];
  return fmt::format("[{}]", fmt::join(index, ","));
}

double default_tolerance(ElementType type) {
  if (is_half(type)) return 1e-2;
  return real_type(type) == F64 ? 1e-9 : 1e-4;
}

}  // namespace

std::string path_of(const std::string& name) {
  std::string path = name;
  std::erase_if(path, [](char c) { return c == ']' || c == '\'' || c == '"'; });
  std::ranges::replace_if(path, [](char c) { return c == '[' || c == '.'; }, '/');
  return path;
}

std::optional<size_t> find_name(const std::vector<std::string>& names, const std::string& wanted) {
  if (const auto exact = std::ranges::find(names, wanted); exact != names.end()) return exact - names.begin();
  const auto alike = std::ranges::find(names, path_of(wanted), path_of);
  return alike == names.end() ? std::nullopt : std::optional<size_t>(alike - names.begin());
}

std::string some_of(const std::vector<std::string>& names) {
  constexpr size_t kShown = 12;
  return fmt::format("{}{}", fmt::join(subrange(names, 0, kShown), ", "),
                     names.size() > kShown ? ", ..." : "");
}

std::vector<Tensor> match_arrays(const NpzContents& file, const std::vector<std::string>& names,
                                 std::string_view role, const Notes& notes) {
  const std::vector<NamedTensor>& arrays = file.arrays;
  const auto given = map_each(arrays, [](const NamedTensor& array) { return array.name; });
  for (const auto& [name, refusal] : file.others) {
    const bool leaves_a_gap = name.starts_with("arr_") && given.size() < names.size();
    if (leaves_a_gap || find_name(names, name)) fail("{}", refusal);
    if (notes) notes(fmt::format("no {} is called {}", role, name));
  }
  std::vector<std::string> wanted;
  while (wanted.size() < given.size()) wanted.push_back(fmt::format("arr_{}", wanted.size()));
  if (!std::ranges::is_permutation(given, wanted)) {
    UniqueNames unique;  // As write_npz tells equal names apart.
    wanted = map_each(names, [&](const std::string& name) { return unique.claim(name); });
  } else if (given.size() != names.size()) {
    fail("there are {} array(s), but the function has {} {}(s): {}", given.size(), names.size(), role,
         fmt::join(names, ", "));
  }
  std::set<std::string> unused(given.begin(), given.end());
  std::vector<Tensor> matched;
  for (const std::string& name : wanted) {
    const std::optional<size_t> position = find_name(given, name);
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

Tensor convert_input(const Tensor& given, const std::string& name, ElementType type, const Notes& notes) {
  if (given.type() == type) return given;
  Tensor converted(type, given.dims());
  for (int64_t i = 0; i < given.count(); ++i) {
    const bool from_integer = is_exact(given.type()) && (given.type() != U64 || is_exact(type));
    if (from_integer) {
      converted.set_integer(i, given.integer_at(i));
    } else {
      converted.set_complex(i, given.complex_at(i));
    }
    bool kept = is_complex(type) || given.complex_at(i).imag() == 0;
    if (is_exact(type))
      kept &= from_integer ? same_integer(given, converted, i) : given.double_at(i) == converted.double_at(i);
    if (!kept) {
      fail("input '{}' is {}, which cannot hold the value {} at {}", name, to_string(type),
           element_text(given, i), index_text(given.dims(), i));
    }
  }
  if (notes && !is_exact(type) &&
      (precision_bits(given.type()) > precision_bits(type) || given.type() == BF16)) {
    notes(fmt::format("input '{}' is converted from {} to {}, which can lose precision", name,
                      to_string(given.type()), to_string(type)));
  }
  return converted;
}

Tensor parse_literal(std::string_view text) { return LiteralParser(text).parse(); }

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
                              ? same_integer(value, want, i)
                              : difference == 0 || (std::isfinite(difference) &&
                                                    difference <= absolute + relative * std::abs(b));
    if (!is_close && misses++ == 0) first = i;
    largest = std::max(largest, difference);
  }
  if (misses == 0) return largest;
  fail("output '{}' differs in {} of {} elements (rtol {}, atol {}); at {} it is {}, but {} is expected",
       got.name, misses, value.count(), relative, absolute, index_text(value.dims(), first),
       element_text(value, first), element_text(want, first));
}

}  // namespace ferrule::driver
