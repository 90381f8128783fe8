// JSON from files that may be damaged.
#pragma once

#include <nlohmann/json.hpp>
#include <utility>

#include "support/error.hpp"
#include "support/limits.hpp"

namespace ferrule {

template <class T, class = void>
struct CheckedConversion : nlohmann::adl_serializer<T> {};

/// The library's own conversion casts any number, whether or not it fits.
template <class T>
struct CheckedConversion<T, std::enable_if_t<std::is_integral_v<T> && !std::is_same_v<T, bool>>>
    : nlohmann::adl_serializer<T> {
  template <class Json>
  static void from_json(const Json& json, T& value) {
    int64_t bits = 0;  // Signed and unsigned numbers of 64 bits stand for each other.
    if (!json.is_number_float()) nlohmann::adl_serializer<int64_t>::from_json(json, bits);
    value = static_cast<T>(bits);
    if (json.is_number_float() || static_cast<int64_t>(value) != bits)
      fail("its JSON is damaged, as {} is not a whole number in range; save it again", json.dump());
  }
};

template <template <class, class, class...> class Object>
using CheckedJson = nlohmann::basic_json<Object, std::vector, std::string, bool, int64_t, uint64_t, double,
                                         std::allocator, CheckedConversion>;

/// Without `must_parse`, what is no JSON gives a discarded value.
template <class Json>
Json parse_json(std::string_view text, bool must_parse = true) {
  limits::check_json_depth(text);
  return Json::parse(text, nullptr, must_parse);
}

}  // namespace ferrule
