#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace ferrule {

/// False unless all of `text` is one number that the type can hold. Without a `base`, it is decimal.
template <class Number, class... Base>
bool parse_whole(std::string_view text, Number& value, Base... base) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
  return error == std::errc() && end == text.data() + text.size();
}

template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  return parse_whole(text, value) ? std::optional(value) : std::nullopt;
}

}  // namespace ferrule
