// Pieces of C source.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "support/element_type.hpp"

namespace ferrule {

/// ASCII that is safe inside a C string literal and inside any C comment.
std::string escaped(std::string_view text);

/// Replaces each `@KEY@` of `pattern`. The values are not searched in turn.
std::string fill(std::string_view pattern, const std::map<std::string_view, std::string>& values);

/// What an array of `type` is an array of in C. A complex number is two of them.
std::string_view c_type(ElementType type);

/// `head(a, b)`, with a parameter on each line if that would be long.
std::string declaration(std::string_view head, const std::vector<std::string>& parameters);

}  // namespace ferrule
