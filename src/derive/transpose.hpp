// Transposition of linear programs, and so reverse mode.
//
// Cotangents of complex values follow JAX: the pairing is `real(sum(cotangent * tangent))`, with no
// conjugate.
#pragma once

#include "derive/forward.hpp"
#include "ferrule/error.hpp"

namespace ferrule::derive {

/// A cotangent reached a node that is not linear, or a loop whose turns cannot be counted.
class NotTransposable : public Error {
 public:
  using Error::Error;
};

/// `region` is linear in the parameters whose `arguments` are null. Builds the results that do not depend on
/// those, and then the cotangent of each parameter, given one, or null, for each result.
Derived transpose(ir::Graph& graph, const ir::Region& region, const ir::Values& arguments,
                  const ir::Values& cotangents);

/// Builds `region` on `arguments`, and the cotangents of those at the positions `wrt`.
Derived pull_back(ir::Graph& graph, const ir::Region& region, const ir::Values& arguments,
                  const std::vector<int>& wrt, const ir::Values& cotangents);

}  // namespace ferrule::derive
