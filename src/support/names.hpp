// Turning a model's names, which may be any bytes, into identifiers.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace ferrule {

/// ASCII letters and digits with single underscores between them, beginning with a letter:
/// "params['a']['b']" gives "params_a_b". `fallback` stands in, or in front, where `text` has no such start.
std::string to_identifier(std::string_view text, std::string_view fallback);

/// True if `word` stands in `list`, whose words spaces or newlines divide.
bool has_word(std::string_view list, std::string_view word);

/// Of ASCII letters alone.
std::string to_lower(std::string text);

/// `text` with all that could steer a terminal spelled out: controls other than newlines, those that turn the
/// direction of writing, and bytes that are no UTF-8.
std::string printable(std::string_view text);

/// Hands out names that differ from each other: `x`, `x_2`, `x_3`.
class UniqueNames {
 public:
  std::string claim(const std::string& wanted);

 private:
  std::map<std::string, int> taken_;  ///< With the last number that was tried after each.
};

}  // namespace ferrule
