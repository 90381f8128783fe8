// Protobuf's text format, with no schema: the reader of each message says which fields it has.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule::serve {

/// A field and its value. Errors name its line.
struct TextField {
  enum class Kind : uint8_t { Message, String, Word };

  std::string_view string() const;
  int64_t count() const;  ///< A whole number that is not negative.
  bool boolean() const;

  /// Fails unless it is a message with none but these fields.
  void allow(std::initializer_list<std::string_view> names) const;
  /// Null if it is missing. Fails if it is repeated.
  const TextField* find(std::string_view field) const;
  const TextField& at(std::string_view field) const;

  /// Empty if it has no line.
  std::string place() const;
  [[noreturn]] void reject(std::string_view fault) const;

  std::string name;
  int line = 0;  ///< 0 if it did not come from a text.
  Kind kind = Kind::Message;
  std::string text;               ///< A string without its escapes, or a number or an identifier.
  std::vector<TextField> fields;  ///< Each item of a list is one.
};

TextField parse_text_format(std::string_view text);

}  // namespace ferrule::serve
