// The tokens that MLIR text and HLO text have in common.
#pragma once

#include <string>
#include <string_view>

#include "support/tensor.hpp"

namespace ferrule::import::stablehlo {

/// A cursor in text. Every method first passes white space and comments.
class Scanner {
 public:
  /// `word_symbols` may stand in a word besides letters, digits and `_`. A byte order mark is passed.
  Scanner(std::string_view text, std::string_view word_symbols);

  std::string_view text() const { return text_; }
  size_t position();
  void move_to(size_t position) { position_ = position; }
  int line();
  /// True if a line ends between the last token and the next.
  bool at_new_line();

  /// 0 at the end.
  char peek();
  bool next_is(std::string_view token);
  bool accept(std::string_view token);
  void expect(std::string_view token);
  bool next_is_word();
  bool next_is_number();
  bool accept_word(std::string_view expected);
  std::string_view word();
  /// A string in double quotes, with its escapes resolved.
  std::string quoted();
  /// The same, as it stands.
  std::string_view quoted_raw();
  int64_t integer();
  /// A number, `true`, `-inf` and the like, as it stands.
  std::string_view literal();
  /// Stores the next literal, or the pair in parentheses for a complex number.
  void read_element(Tensor& tensor, int64_t index);
  /// Passes a string, a word, a group in brackets of any kind, or else one character.
  std::string_view skip();

  /// Calls `item` for each part of a list with commas, up to and including `close`.
  template <class Item>
  void list(std::string_view close, const Item& item) {
    if (accept(close)) return;
    for (item(); accept(",") && !next_is(close);) item();
    expect(close);
  }

  /// Reports that something else was expected here, or that the file is cut short.
  [[noreturn]] void expected(std::string_view what);

 private:
  bool is_word_character(char c) const;
  bool is_cut_short() const;

  std::string_view text_;
  std::string_view word_symbols_;
  size_t position_ = 0;
  size_t counted_to_ = 0;
  int line_ = 1;
};

/// The number that a decimal literal stands for, if it is one.
bool parse_double(std::string_view literal, double& value);

}  // namespace ferrule::import::stablehlo
