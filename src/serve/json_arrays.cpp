#include "serve/json_arrays.hpp"

#include <array>
#include <cmath>

#include "serve/http.hpp"
#include "support/numbers.hpp"

namespace ferrule::serve {
namespace {

using enum ElementType;

template <class Number>
void append(std::vector<std::byte>& bytes, Number number) {
  const auto* start = reinterpret_cast<const std::byte*>(&number);
  bytes.insert(bytes.end(), start, start + sizeof number);
}

template <class Number>
Number load(const char* element) {
  Number number;
  std::memcpy(&number, element, sizeof number);
  return number;
}

[[noreturn]] void reject(Json value, ElementType type) {
  fail("expected a value of the type {}, but found {}", to_string(type), value.describe());
}

template <class Float>
Float to_float(Json value, ElementType type) {
  if (value.kind() != Json::Kind::Number) reject(value, type);
  if (const std::optional<Float> number = parse_number<Float>(value.text())) return *number;
  // Beyond the type's range, where it rounds to an infinity or a zero.
  const std::string text(value.text());
  char* end = nullptr;
  const Float number =
      std::is_same_v<Float, float> ? std::strtof(text.c_str(), &end) : std::strtod(text.c_str(), &end);
  if (*end != '\0') reject(value, type);
  return number;
}

/// Clients that hold all numbers as floats write 3 as 3.0, or 1000 as 1e3. Empty unless the number is whole.
std::string whole_digits(std::string_view text) {
  constexpr int64_t kMostZeros = 20;
  const size_t end = std::min(text.find_first_of("eE"), text.size());
  int32_t exponent = 0;
  if (end < text.size() && !parse_whole(text.substr(end + (text[end + 1] == '+' ? 2 : 1)), exponent))
    return "";
  std::string digits(text.substr(0, end));
  int64_t zeros = exponent;
  if (const size_t point = digits.find('.'); point != std::string::npos)
    zeros -= static_cast<int64_t>(digits.erase(point, 1).size() - point);
  if (digits.find_first_not_of("-0") == std::string::npos) return "0";
  for (; zeros < 0 && digits.back() == '0'; ++zeros) digits.pop_back();
  return zeros < 0 || zeros > kMostZeros ? "" : digits.append(zeros, '0');
}

template <class Integer>
Integer to_integer(Json value, ElementType type) {
  if (value.kind() != Json::Kind::Number) reject(value, type);
  std::optional<Integer> number = parse_number<Integer>(value.text());
  if (!number) number = parse_number<Integer>(whole_digits(value.text()));
  if (!number) reject(value, type);
  return *number;
}

void read_element(Json value, ElementType type, std::vector<std::byte>& bytes) {
  switch (type) {
    case Bool: return append<uint8_t>(bytes, value.boolean("an element") ? 1 : 0);
    case I8: return append(bytes, to_integer<int8_t>(value, type));
    case I16: return append(bytes, to_integer<int16_t>(value, type));
    case I32: return append(bytes, to_integer<int32_t>(value, type));
    case I64: return append(bytes, to_integer<int64_t>(value, type));
    case U8: return append(bytes, to_integer<uint8_t>(value, type));
    case U16: return append(bytes, to_integer<uint16_t>(value, type));
    case U32: return append(bytes, to_integer<uint32_t>(value, type));
    case U64: return append(bytes, to_integer<uint64_t>(value, type));
    case F16:
    case BF16: return append(bytes, encode_half(type, to_float<double>(value, type)));
    case F32: return append(bytes, to_float<float>(value, type));
    case F64: return append(bytes, to_float<double>(value, type));
    case C64:
    case C128: FERRULE_BUG("a port is complex");
  }
}

/// After an error, `index` is that of the value at fault.
void read_nested(Json value, std::span<const int64_t> dims, ElementType type, std::vector<std::byte>& bytes,
                 Dims& index) {
  if (dims.empty() && !value.is_list()) return read_element(value, type, bytes);
  if (dims.empty() || !value.is_list() || std::ssize(value) != dims[0]) {
    fail("the array is ragged: expected {}, like the first, but found {}",
         dims.empty() ? "one element" : fmt::format("a list of {}", dims[0]), value.describe());
  }
  index.push_back(0);
  for (const Json item : value) {
    read_nested(item, dims.subspan(1), type, bytes, index);
    ++index.back();
  }
  index.pop_back();
}

}  // namespace

Dims nested_dims(Json value, std::span<const int64_t> declared) {
  Dims dims;
  for (; value.is_list(); value = *value.begin()) {
    dims.push_back(std::ssize(value));
    if (value.size() > 0) continue;
    while (dims.size() < declared.size()) dims.push_back(std::max<int64_t>(declared[dims.size()], 0));
    break;
  }
  return dims;
}

void read_elements(Json value, std::span<const int64_t> dims, const Port& port,
                   std::vector<std::byte>& bytes) {
  Dims index;
  try {
    read_nested(value, dims, port.type, bytes, index);
  } catch (Error& error) {
    add_place(error, fmt::format("input '{}'{}", port.name,
                                 index.empty() ? "" : fmt::format(" at [{}]", fmt::join(index, ","))));
    throw;
  }
}

template <class Number>
void Reply::add_number(Number number) {
  if constexpr (std::is_floating_point_v<Number>) {
    if (!std::isfinite(number)) {
      *this << (std::isnan(number) ? "NaN" : (number > 0 ? "Infinity" : "-Infinity"));
      return;
    }
  }
  std::array<char, 32> buffer;
  const std::string_view digits(buffer.data(), std::to_chars(buffer.begin(), buffer.end(), number).ptr);
  *this << digits;
  // Without a point, a client would read an integer, and lose the sign of a zero.
  if (std::is_floating_point_v<Number> && digits.find('.') == std::string_view::npos &&
      digits.find('e') == std::string_view::npos)
    *this << ".0";
}

void Reply::add_element(ElementType type, const char* element) {
  switch (type) {
    case Bool: *this << (*element != 0 ? "true" : "false"); return;
    case I8: return add_number(load<int8_t>(element));
    case I16: return add_number(load<int16_t>(element));
    case I32: return add_number(load<int32_t>(element));
    case I64: return add_number(load<int64_t>(element));
    case U8: return add_number(load<uint8_t>(element));
    case U16: return add_number(load<uint16_t>(element));
    case U32: return add_number(load<uint32_t>(element));
    case U64: return add_number(load<uint64_t>(element));
    case F16:
    case BF16: return add_number(static_cast<float>(decode_half(type, load<uint16_t>(element))));
    case F32: return add_number(load<float>(element));
    case F64: return add_number(load<double>(element));
    case C64:
    case C128: FERRULE_BUG("a port is complex");
  }
}

const char* Reply::add_elements(ElementType type, const char* elements, std::span<const int64_t> dims) {
  if (dims.empty()) {
    add_element(type, elements);
    return elements + byte_width(type);
  }
  // Each item takes two bytes at least, so a long axis of empty lists is refused before it is written.
  if (dims[0] > most_bytes_ / 2) refuse_length();
  *this << "[";
  for (int64_t i = 0; i < dims[0]; ++i) {
    if (i > 0) *this << ",";
    elements = add_elements(type, elements, dims.subspan(1));
  }
  *this << "]";
  return elements;
}

void Reply::refuse_length() const { refuse_long_reply(most_bytes_); }

}  // namespace ferrule::serve
