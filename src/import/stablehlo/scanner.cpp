#include "import/stablehlo/scanner.hpp"

#include <charconv>

#include "support/error.hpp"
#include "support/numbers.hpp"

namespace ferrule::import::stablehlo {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }

/// Takes unsigned numbers too, for their bits.
bool parse_integer(std::string_view text, int64_t& value) {
  if (text == "true" || text == "false") return parse_whole(text == "true" ? "1" : "0", value);
  if (text.starts_with('-')) return parse_whole(text, value);
  uint64_t bits = 0;
  const bool parsed =
      text.starts_with("0x") ? parse_whole(text.substr(2), bits, 16) : parse_whole(text, bits);
  value = static_cast<int64_t>(bits);
  return parsed;
}

/// The position after the string that opens at `start`, or npos.
size_t end_of_string(std::string_view text, size_t start) {
  for (size_t end = text.find('"', start + 1); end != std::string_view::npos; end = text.find('"', end + 1)) {
    if ((end - text.find_last_not_of('\\', end - 1)) % 2 == 1) return end + 1;
  }
  return std::string_view::npos;
}

}  // namespace

bool parse_double(std::string_view literal, double& value) { return parse_whole(literal, value); }

Scanner::Scanner(std::string_view text, std::string_view word_symbols)
    : text_(text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text), word_symbols_(word_symbols) {}

size_t Scanner::position() {
  for (;;) {
    while (position_ < text_.size() && is_blank(text_[position_])) ++position_;
    const std::string_view rest = text_.substr(position_);
    if (!rest.starts_with("//") && !rest.starts_with("/*")) return position_;
    const std::string_view close = rest[1] == '/' ? "\n" : "*/";
    position_ += std::min(rest.find(close, 2), rest.size() - close.size()) + close.size();
  }
}

int Scanner::line() {
  const size_t here = position();
  const auto lines = [&](size_t from, size_t to) {
    return static_cast<int>(std::count(text_.begin() + from, text_.begin() + to, '\n'));
  };
  line_ += here >= counted_to_ ? lines(counted_to_, here) : -lines(here, counted_to_);
  counted_to_ = here;
  return line_;
}

bool Scanner::at_new_line() {
  for (size_t i = position(); i > 0 && is_blank(text_[i - 1]); --i) {
    if (text_[i - 1] == '\n') return true;
  }
  return position_ == text_.size();
}

char Scanner::peek() { return position() < text_.size() ? text_[position_] : '\0'; }
bool Scanner::next_is(std::string_view token) { return text_.substr(position()).starts_with(token); }

bool Scanner::accept(std::string_view token) {
  if (!next_is(token)) return false;
  position_ += token.size();
  return true;
}

void Scanner::expect(std::string_view token) {
  if (!accept(token)) expected(fmt::format("'{}'", token));
}

bool Scanner::is_word_character(char c) const {
  return is_letter(c) || is_digit(c) || word_symbols_.find(c) != std::string_view::npos;
}

bool Scanner::next_is_word() { return is_letter(peek()); }
bool Scanner::next_is_number() { return is_digit(peek()) || (peek() == '-' && !next_is("->")); }

bool Scanner::accept_word(std::string_view expected) {
  const size_t end = position() + expected.size();
  return (end >= text_.size() || !is_word_character(text_[end])) && accept(expected);
}

std::string_view Scanner::word() {
  const size_t start = position();
  while (position_ < text_.size() && is_word_character(text_[position_]) &&
         !text_.substr(position_).starts_with("->")) {
    ++position_;
  }
  if (position_ == start) expected("a name");
  return text_.substr(start, position_ - start);
}

std::string_view Scanner::quoted_raw() {
  const size_t start = position();
  const size_t end = peek() == '"' ? end_of_string(text_, start) : std::string_view::npos;
  if (end == std::string_view::npos) expected("a string");
  position_ = end;
  return text_.substr(start + 1, end - start - 2);
}

std::string Scanner::quoted() {
  const std::string_view raw = quoted_raw();
  std::string result;
  for (size_t i = 0; i < raw.size(); ++i) {
    uint8_t code = 0;
    if (raw[i] != '\\') {
      result += raw[i];
    } else if (i + 2 < raw.size() && parse_whole(raw.substr(i + 1, 2), code, 16)) {
      result += static_cast<char>(code);
      i += 2;
    } else {
      ++i;
      result += raw[i] == 'n' || raw[i] == 't' ? ' ' : raw[i];
    }
  }
  return result;
}

int64_t Scanner::integer() {
  int64_t value = 0;
  const char* const start = text_.data() + position();
  const auto [end, error] = std::from_chars(start, text_.data() + text_.size(), value);
  if (error != std::errc()) expected("an integer");
  position_ += end - start;
  return value;
}

std::string_view Scanner::literal() {
  const size_t start = position();
  const auto belongs = [](char c) { return is_letter(c) || is_digit(c) || c == '.' || c == '+' || c == '-'; };
  while (position_ < text_.size() && belongs(text_[position_])) ++position_;
  if (text_.substr(start, position_ - start).ends_with("nan") && peek() == '(') {  // HLO gives a payload.
    const size_t end = position_;
    skip();
    return text_.substr(start, end - start);
  }
  return text_.substr(start, position_ - start);
}

void Scanner::read_element(Tensor& tensor, int64_t index) {
  if (is_complex(tensor.type())) {
    Tensor parts = tensor.viewed_as(real_type(tensor.type()), {2 * tensor.count()});
    expect("(");
    read_element(parts, 2 * index);
    expect(",");
    read_element(parts, 2 * index + 1);
    return expect(")");
  }
  const size_t start = position();
  const std::string_view text = literal();
  int64_t integer = 0;
  double number = 0;
  if (is_float(tensor.type()) && parse_double(text, number)) return tensor.set_double(index, number);
  if (parse_integer(text, integer)) {
    if (!is_float(tensor.type())) return tensor.set_integer(index, integer);
    if (text.starts_with("0x")) {  // The bits of a float.
      const ElementType bits = unsigned_type(byte_width(tensor.type()));
      return tensor.viewed_as(bits, tensor.dims()).set_integer(index, integer);
    }
  }
  position_ = start;
  expected(fmt::format("an element of type {}", to_string(tensor.type())));
}

std::string_view Scanner::skip() {
  const size_t start = position();
  int depth = 0;
  do {
    const char c = peek();
    if (position_ == text_.size()) expected("more");
    if (c == '"') {
      quoted_raw();
    } else if (next_is("->") || next_is("<=")) {
      position_ += 2;
    } else if (is_word_character(c)) {
      word();
    } else {
      depth += c == '(' || c == '[' || c == '{' || c == '<' ? 1 : 0;
      depth -= c == ')' || c == ']' || c == '}' || c == '>' ? 1 : 0;
      ++position_;
    }
  } while (depth > 0);
  return text_.substr(start, position_ - start);
}

bool Scanner::is_cut_short() const {
  int depth = 0;
  for (size_t i = 0; i < text_.size(); ++i) {
    if (text_.substr(i).starts_with("//")) i = std::min(text_.find('\n', i), text_.size() - 1);
    if (text_[i] == '"') {
      i = end_of_string(text_, i);
      if (i-- == std::string_view::npos) return true;
    }
    depth += (text_[i] == '{' || text_[i] == '(' ? 1 : 0) - (text_[i] == '}' || text_[i] == ')' ? 1 : 0);
  }
  // A missing bracket in a file that ends properly is a typing mistake.
  return position_ == text_.size() || (depth > 0 && text_.find('\n', position_) >= text_.size() - 1);
}

void Scanner::expected(std::string_view what) {
  const int number = line();
  if (is_cut_short()) fail("the text is truncated at line {}; export or download the model again", number);
  std::string found(
      text_.substr(position_, std::min<size_t>(text_.find_first_of("\r\n", position_) - position_, 30)));
  std::ranges::replace_if(found, [](char c) { return c < ' ' || c > '~'; }, '?');
  fail("line {}: expected {}, but found '{}'; export the model again", number, what, found);
}

}  // namespace ferrule::import::stablehlo
