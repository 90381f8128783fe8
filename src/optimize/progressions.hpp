// Recognises arrays of indices that only count.
#pragma once

#include <optional>

#include "optimize/folder.hpp"

namespace ferrule::optimize {

/// An array whose element `i` along `axis` is `first + i*step`, at every position along the other axes.
struct Progression {
  int axis;
  ir::Size first;
  ir::Size step;
};

/// For I32 or I64. It holds modulo the type's range, and so exactly wherever it is a valid index.
std::optional<Progression> progression_of(Folder& folder, ir::Value x);

/// The axis along which each element of an array of integers is its own index.
std::optional<int> counted_axis(ir::Value x);

/// True if `x` is known to be the same at every position along `axis`.
bool is_uniform_along(ir::Value x, int axis);

/// `x` without `axis`, at its first position there.
ir::Value first_along(Folder& folder, ir::Value x, int axis);

}  // namespace ferrule::optimize
