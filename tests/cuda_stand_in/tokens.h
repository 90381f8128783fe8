// PTX's text, a token at a time.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "result.h"

namespace stand_in {

[[noreturn]] void refuse_line(int line, const std::string& cause, Result result = INVALID_PTX);

// A token is a word (dots and all), a string, or one other character; at the end it is empty.
class Tokens {
 public:
  explicit Tokens(const char* text) : rest_(text) { take(); }

  std::string_view peek() const { return next_; }
  std::string_view take();
  bool accept(std::string_view token);
  void expect(std::string_view token);
  std::string name();
  bool at_number() const;
  // An integer, or the bits of a float that is written as `0f...` or `0d...`.
  uint64_t number();

  // That of the token last taken.
  int line() const { return line_; }
  [[noreturn]] void refuse(const std::string& cause) const { refuse_line(line_, cause); }
  [[noreturn]] void refuse_next(std::string_view expected);

 private:
  std::string_view rest_, next_;
  int line_ = 1, next_line_ = 1;
};

}  // namespace stand_in
