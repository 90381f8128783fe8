// Seeded random programs, on which a pass or a back end must agree with the interpreter.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.hpp"

namespace ferrule::testing {

/// A program over all primitives and all real element types that succeeds on any `random_inputs`. It is well
/// conditioned, and takes no discrete decision on a float that rounding could change.
ir::Function random_program(uint32_t seed);

/// Inputs for `function`, at sizes that the seed chooses. Floats are multiples of 1/4 from -4 to 4.
std::vector<Tensor> random_inputs(const ir::Function& function, uint32_t seed);

}  // namespace ferrule::testing
