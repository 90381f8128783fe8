// The types, attributes and locations of MLIR text.
#pragma once

#include <unordered_map>

#include "import/stablehlo/module.hpp"
#include "import/stablehlo/scanner.hpp"
#include "support/limits.hpp"

namespace ferrule::import::stablehlo {

struct Location {
  std::string name;
  std::string source;  ///< "policy.py:40"
};

class AttributeParser {
 public:
  explicit AttributeParser(Scanner& scanner);

  ValueType type();
  /// One type, or any number in parentheses.
  std::vector<ValueType> types();
  Attribute attribute();
  /// `dense<...> : type` or `dense_resource<...> : type`. It is empty if the type is unsupported.
  Attribute typed_elements(ValueType& declared);
  /// Adds the entries of `{...}`, with the fields of dimension numbers in place of the whole.
  void dictionary(Dictionary& entries);
  /// Adds the fields that `[b, 0, f]x[0, i, o]->[b, 0, f]` stands for.
  void convolution_axes(Dictionary& entries);
  /// The name after an `@`.
  std::string symbol();
  /// Reads `loc(...)` if that comes next.
  Location optional_location();

 private:
  ValueType tensor_type();
  ValueType element_type();
  Attribute number();
  Attribute dense(ValueType& declared);
  Attribute resource(ValueType& declared);
  Attribute dialect_attribute();
  void elements(Tensor& tensor, int axis, int64_t& next);
  Location location();
  Location aliased_location(std::string_view alias);

  Scanner& scanner_;
  std::unordered_map<std::string_view, size_t> aliases_;  ///< Where each `#name = ` goes on.
  std::unordered_map<std::string_view, Location> locations_;
  int depth_ = 0;
  limits::Unfolding unfolding_;  ///< Each use of an alias or a resource is a copy.
};

}  // namespace ferrule::import::stablehlo
