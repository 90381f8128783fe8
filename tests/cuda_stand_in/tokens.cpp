#include "tokens.h"

#include <algorithm>
#include <charconv>
#include <utility>

namespace stand_in {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool starts_name(char c) { return ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || c == '$' || c == '%'; }
bool in_word(char c) { return starts_name(c) || is_digit(c) || c == '.'; }

}  // namespace

void refuse_line(int line, const std::string& cause, Result result) {
  throw Failure{result, "line " + std::to_string(line) + ": " + cause};
}

std::string_view Tokens::take() {
  line_ = next_line_;
  for (;;) {
    size_t skipped = rest_.find_first_not_of(" \t\r\n");
    if (rest_.starts_with("//")) skipped = rest_.find('\n');
    if (rest_.starts_with("/*")) skipped = std::min(rest_.find("*/", 2), rest_.size()) + 2;
    skipped = std::min(skipped, rest_.size());
    if (skipped == 0) break;
    next_line_ += std::count(rest_.begin(), rest_.begin() + skipped, '\n');
    rest_.remove_prefix(skipped);
  }
  size_t length = std::find_if_not(rest_.begin(), rest_.end(), in_word) - rest_.begin();
  if (rest_.starts_with('"')) length = rest_.find('"', 1) + 1;
  const std::string_view token = rest_.substr(0, std::max<size_t>(length, 1));
  rest_.remove_prefix(token.size());
  return std::exchange(next_, token);
}

bool Tokens::accept(std::string_view token) {
  if (next_ != token) return false;
  take();
  return true;
}

void Tokens::expect(std::string_view token) {
  if (!accept(token)) refuse_next("'" + std::string(token) + "'");
}

std::string Tokens::name() {
  if (next_.empty() || !starts_name(next_[0]) || next_.find('.') != std::string_view::npos)
    refuse_next("a name");
  return std::string(take());
}

bool Tokens::at_number() const { return next_ == "-" || (!next_.empty() && is_digit(next_[0])); }

uint64_t Tokens::number() {
  const bool negative = accept("-");
  std::string_view digits = next_;
  int base = 10;
  if (digits.size() > 2 && digits[0] == '0' &&
      std::string_view("xXfFdD").find(digits[1]) != std::string_view::npos) {
    base = 16;
    digits.remove_prefix(2);
  } else if (digits.starts_with('0')) {
    base = 8;
  }
  if (digits.ends_with('U')) digits.remove_suffix(1);
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
  if (error != std::errc() || end != digits.data() + digits.size()) refuse_next("a number");
  take();
  return negative ? -value : value;
}

void Tokens::refuse_next(std::string_view expected) {
  const std::string found = next_.empty() ? "the end" : "'" + std::string(next_) + "'";
  refuse_line(next_line_, "expected " + std::string(expected) + ", found " + found);
}

}  // namespace stand_in
