// Arrays as nested JSON lists.
#pragma once

#include <span>
#include <string>

#include "serve/json.hpp"
#include "serve/signature.hpp"

namespace ferrule::serve {

/// The lengths of `value`, of its first item, and so on down. Empty lists hide the extents after them, which
/// are then those of `declared`.
Dims nested_dims(Json value, std::span<const int64_t> declared);

/// Appends the elements of `value`, which must be nested as `dims` says. Floats round to nearest; a number
/// that an integer type cannot hold is an error. Errors name the port.
void read_elements(Json value, std::span<const int64_t> dims, const Port& port,
                   std::vector<std::byte>& bytes);

/// The text of a response, which is refused if it grows too long.
class Reply {
 public:
  explicit Reply(int64_t most_bytes) : most_bytes_(most_bytes) {}

  Reply& operator<<(std::string_view piece) {
    if (std::ssize(text_) + std::ssize(piece) > most_bytes_) refuse_length();
    text_ += piece;
    return *this;
  }
  /// Nested as `dims` says, each float in the fewest digits that give it back. Returns the elements' end.
  const char* add_elements(ElementType type, const char* elements, std::span<const int64_t> dims);

  size_t size() const { return text_.size(); }
  std::string take() { return std::move(text_); }

 private:
  void add_element(ElementType type, const char* element);
  template <class Number>
  void add_number(Number number);
  [[noreturn]] void refuse_length() const;

  int64_t most_bytes_;
  std::string text_;
};

}  // namespace ferrule::serve
