// Writing a model's names into source code, where they must stay text or become harmless identifiers.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/signature.hpp"
#include "support/c_text.hpp"

namespace ferrule::package {

/// A usable NAME that resembles `text`: "my-model" gives "my_model".
std::string to_package_name(std::string_view text);
/// Fails unless `name` is usable as it is.
void check_package_name(std::string_view name);

/// Fails unless a function can have this name beside what every package declares.
void check_signature_name(std::string_view name);

/// Fails if one of these functions of the package `name` would have a symbol that is taken.
void check_symbols(const std::string& name, const std::vector<std::string>& functions, bool has_device);
/// Fails unless a safetensors file, and the C strings of a library, can tell all these arrays apart.
void check_weight_names(const std::vector<std::string>& names);

/// That of NAME.hpp. It is NAME, unless the C library has a global of that name.
std::string cpp_namespace(const std::string& name, bool has_residents);

/// An identifier that is no keyword, no common macro, and nothing that the headers themselves use.
std::string to_safe_identifier(std::string_view text, std::string_view fallback);
/// Likewise, for a name that parentheses follow.
std::string to_method_name(std::string_view text, std::string_view fallback);

/// An identifier as a member of a structure. It keeps its capitals, and gains an underscore if it is taken.
std::string to_member_name(const std::string& identifier);

std::string with_commas(const std::vector<std::string>& items);

/// Distinct identifiers for a function's parameters.
struct ParameterNames {
  explicit ParameterNames(const ir::Signature& signature);

  std::vector<std::string> sizes;
  std::vector<std::string> arrays;  ///< The inputs, then the outputs.
};

}  // namespace ferrule::package
