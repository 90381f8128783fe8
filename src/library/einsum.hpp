#pragma once

#include <string_view>

#include "ir/builder.hpp"

namespace ferrule::library {

/// NumPy's `einsum`, with `...`, implicit results, diagonals and broadcasting. Operands join from the left.
ir::Value einsum(std::string_view equation, const ir::Values& operands);

/// The diagonal `offset` between two axes, which give way to one new last axis.
ir::Value diagonal_of(ir::Value x, int first, int second, int64_t offset);

}  // namespace ferrule::library
