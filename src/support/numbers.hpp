#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace ferrule {

/// Nothing unless all of `text` is one decimal number that the type can hold.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace ferrule
