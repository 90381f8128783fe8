#include "driver/conversions.hpp"

#include "support/error.hpp"
#include "support/limits.hpp"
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

}  // namespace

bool is_exact(ElementType type) { return type == Bool || is_integer(type); }

bool same_integer(const Tensor& a, const Tensor& b, int64_t position) {
  return a.integer_at(position) == b.integer_at(position) &&
         (a.double_at(position) < 0) == (b.double_at(position) < 0);
}

std::string index_text(const Dims& dims, int64_t position) {
  Dims index(dims.size());
  for (size_t k = dims.size(); k-- > 0; position /= dims[k]) index[k] = position % dims[k];
  return fmt::format("[{}]", fmt::join(index, ","));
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

}  // namespace ferrule::driver
