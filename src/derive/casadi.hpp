// A function and its derivatives in the form of CasADi's `external`: column-major doubles, and sparse
// Jacobians.
#pragma once

#include "derive/casadi_external.hpp"
#include "ir/graph.hpp"

namespace ferrule::derive {

struct CasadiFunctions {
  std::vector<ir::Function> functions;
  std::vector<casadi::External> externals;  ///< One for each.
};

/// For fixed sizes. Fails unless all inputs and outputs are floats with at most two axes. `most_turns` is
/// that of a Request.
CasadiFunctions for_casadi(const ir::Function& function, int64_t most_turns);

}  // namespace ferrule::derive
