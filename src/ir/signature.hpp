#pragma once

#include <string>
#include <vector>

#include "ir/graph.hpp"

namespace ferrule::ir {

/// An input or an output.
struct Port {
  std::string name;
  Type type;
};

/// What a caller sees of a function.
struct Signature {
  std::string name;
  std::vector<Size> sizes;  ///< The size variables, in order of first mention by an input.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  Findings findings;
};

Signature signature_of(const Function& function);
/// Without the outputs that carry the findings, which reach a caller through the context and the status.
Signature public_part(Signature signature);

/// Each size variable in terms of `extents`, which stand for all the inputs' extents, one after another.
/// Fails if the inputs' shapes do not determine one.
std::vector<Size> solve_sizes(const Signature& signature, const std::vector<Size>& extents);

/// The values of the size variables at which the inputs have these shapes. Fails, naming the input, if there
/// are none.
SizeBindings bind_sizes(const Signature& signature, const std::vector<Dims>& input_dims);

}  // namespace ferrule::ir
