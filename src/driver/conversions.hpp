// Gives a user's numbers the element types that a model has.
#pragma once

#include <functional>
#include <string>

#include "support/tensor.hpp"

namespace ferrule::driver {

/// Receives a one-line remark for the user. It may be empty.
using Notes = std::function<void(const std::string& note)>;

/// Floats may round, with a note. A value that an integer or a real type cannot hold is an error.
Tensor convert_input(const Tensor& given, const std::string& name, ElementType type, const Notes& notes);

/// `3`, `true`, `2,-1` or `[[0.5, 1], [2, 3]]`, in the widest type of its kind.
Tensor parse_literal(std::string_view text);

/// True for Bool and the integers.
bool is_exact(ElementType type);
/// Of two such tensors, whatever their signedness.
bool same_integer(const Tensor& a, const Tensor& b, int64_t position);
/// "[1,0]" for a row-major position.
std::string index_text(const Dims& dims, int64_t position);

}  // namespace ferrule::driver
