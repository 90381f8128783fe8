#include "serve/text_format.hpp"

#include <rapidjson/encodings.h>

#include <utility>

#include "serve/json.hpp"
#include "support/error.hpp"
#include "support/numbers.hpp"
#include "support/utility.hpp"

namespace ferrule::serve {
namespace {

using Kind = TextField::Kind;

constexpr int kMostDepth = 32;
constexpr std::string_view kWordLetters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.+-";

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  TextField parse() {
    TextField root{"the file", 1};
    while (skip_space()) read_field(root, 0);
    return root;
  }

 private:
  /// False at the end.
  bool skip_space() {
    while (!rest_.empty() && contains(std::string_view(" \t\r\n\v\f#"), rest_[0])) {
      line_ += rest_[0] == '\n' ? 1 : 0;
      rest_.remove_prefix(rest_[0] == '#' ? std::min(rest_.find_first_of("\r\n"), rest_.size()) : 1);
    }
    return !rest_.empty();
  }

  bool take(char sign) {
    if (!skip_space() || rest_[0] != sign) return false;
    rest_.remove_prefix(1);
    return true;
  }

  /// The longest start that has only these letters, and at most so many.
  std::string_view take_run(std::string_view letters, size_t most = SIZE_MAX) {
    const std::string_view run =
        rest_.substr(0, std::min(most, rest_.substr(0, most).find_first_not_of(letters)));
    rest_.remove_prefix(run.size());
    return run;
  }

  [[noreturn]] void expected(std::string_view what) const {
    if (rest_.empty()) fail("line {}: expected {}, but the file ends", line_, what);
    if (const auto byte = static_cast<unsigned char>(rest_[0]); byte < ' ' || byte > '~') {
      fail(
          "line {}: expected {}, but found the byte {:#04x}; save the file as UTF-8, with plain quotes and "
          "spaces",
          line_, what, byte);
    }
    fail("line {}: expected {}, but found '{}'", line_, what,
         excerpt(rest_.substr(0, rest_.find_first_of("\r\n"))));
  }

  void read_field(TextField& owner, int depth) {
    const TextField head{std::string(take_run(kWordLetters)), line_};
    if (head.name.empty()) expected("the name of a field");
    if (head.name != excerpt(head.name))
      head.reject(fmt::format("there is no field '{}'", excerpt(head.name)));
    const bool has_colon = take(':');
    if (!take('[')) {
      owner.fields.push_back(read_value(head, has_colon, depth));
    } else if (!take(']')) {
      do {
        owner.fields.push_back(read_value(head, has_colon, depth));
      } while (take(','));
      if (!take(']')) expected("',' or ']'");
    }
    if (!take(',')) take(';');
  }

  TextField read_value(TextField field, bool has_colon, int depth) {
    if (const char end = take('{') ? '}' : take('<') ? '>' : '\0') {
      if (depth == kMostDepth) field.reject("the messages are nested too deeply");
      while (!take(end)) {
        if (rest_.empty()) field.reject(fmt::format("'{}' is never closed; add a '{}'", field.name, end));
        read_field(field, depth + 1);
      }
      return field;
    }
    if (!has_colon) expected(fmt::format("':' or '{{' after '{}'", field.name));
    field.kind = Kind::Word;
    // Strings that follow each other are one.
    while (skip_space() && (rest_[0] == '"' || rest_[0] == '\'')) {
      field.kind = Kind::String;
      read_string(field.text);
    }
    if (field.kind == Kind::Word) field.text = take_run(kWordLetters);
    if (field.kind == Kind::Word && field.text.empty())
      expected(fmt::format("a number, a string in quotes or a message for '{}'", field.name));
    return field;
  }

  char next_in_string() {
    if (rest_.empty() || rest_[0] == '\n') fail("line {}: a string is not closed on its line", line_);
    return std::exchange(rest_, rest_.substr(1))[0];
  }

  void read_string(std::string& text) {
    const char quote = next_in_string();
    for (char letter = next_in_string(); letter != quote; letter = next_in_string()) {
      if (letter == '\\') {
        read_escape(text);
      } else {
        text += letter;
      }
    }
  }

  void read_escape(std::string& text) {
    constexpr std::string_view kNames = "abfnrtv?\\'\"";
    constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v?\\'\"";
    constexpr std::string_view kHex = "0123456789abcdefABCDEF";
    unsigned char byte = 0;
    const std::string_view octal = take_run(kHex.substr(0, 8), 3);
    const char name = octal.empty() ? next_in_string() : '\0';
    const size_t length = name == 'u' ? 4 : name == 'U' ? 8 : 0;
    const std::string_view digits = take_run(kHex, length);
    if (contains(kNames, name)) {
      text += kMeanings[kNames.find(name)];
    } else if (parse_whole(octal, byte, 8) || (name == 'x' && parse_whole(take_run(kHex, 2), byte, 16))) {
      text += static_cast<char>(byte);
    } else if (unsigned point = 0; digits.size() == length && parse_whole(digits, point, 16) &&
                                   point <= 0x10ffff && (point < 0xd800 || point > 0xdfff)) {
      struct {
        void Put(char part) { text += part; }
        std::string& text;
      } output{text};
      rapidjson::UTF8<>::Encode(output, point);
    } else {
      fail(R"(line {}: a string has an unknown escape; write a backslash as \\)", line_);
    }
  }

  std::string_view rest_;
  int line_ = 1;
};

}  // namespace

std::string TextField::place() const { return line > 0 ? fmt::format("line {}", line) : ""; }

void TextField::reject(std::string_view fault) const { fail("{}{}{}", place(), line > 0 ? ": " : "", fault); }

std::string_view TextField::string() const {
  if (kind != Kind::String) reject(fmt::format("'{}' must be a string in quotes", name));
  return text;
}

int64_t TextField::count() const {
  const std::string_view digits = text;
  const bool is_hex = digits.starts_with("0x") || digits.starts_with("0X");
  const int base = is_hex ? 16 : digits.starts_with('0') ? 8 : 10;
  int64_t number = -1;
  if (kind != Kind::Word || !parse_whole(digits.substr(is_hex ? 2 : 0), number, base) || number < 0)
    reject(fmt::format("'{}' must be a whole number, with no sign, quotes or leading zeros", name));
  return number;
}

bool TextField::boolean() const {
  const bool is_true = text == "true" || text == "True" || text == "t" || text == "1";
  const bool is_false = text == "false" || text == "False" || text == "f" || text == "0";
  if (kind != Kind::Word || is_true == is_false) reject(fmt::format("'{}' must be true or false", name));
  return is_true;
}

void TextField::allow(std::initializer_list<std::string_view> names) const {
  if (kind != Kind::Message) reject(fmt::format("'{}' must be a message in braces", name));
  for (const TextField& field : fields) {
    if (contains(names, field.name)) continue;
    field.reject(fmt::format("{} has no field '{}'{}{}", name, field.name,
                             names.size() > 0 ? "; it has: " : "", fmt::join(names, ", ")));
  }
}

const TextField* TextField::find(std::string_view field) const {
  const TextField* found = nullptr;
  for (const TextField& each : fields) {
    if (each.name == field && std::exchange(found, &each) != nullptr)
      each.reject(fmt::format("'{}' is given twice; keep one", field));
  }
  return found;
}

const TextField& TextField::at(std::string_view field) const {
  const TextField* found = find(field);
  if (found == nullptr) reject(fmt::format("{} lacks '{}'", name, field));
  return *found;
}

TextField parse_text_format(std::string_view text) {
  if (constexpr std::string_view kMark = "\xef\xbb\xbf"; text.starts_with(kMark))
    text.remove_prefix(kMark.size());
  return Parser(text).parse();
}

}  // namespace ferrule::serve
