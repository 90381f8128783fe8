// Compares a model's compiled derivatives with finite differences, in F64.
#pragma once

#include "run/invoke.hpp"

namespace ferrule::run {

struct DerivativeCheck {
  std::string function;
  double error = 0;  ///< The gap between the next two, as a share of the terms that the first adds up.
  double compiled = 0;
  double finite_difference = 0;

  bool passed() const;
};

/// `request` gives the inputs of one of the model's own functions. Each kind of derivative that it names, or
/// else `jvp` and `vjp`, is tried in seeded random directions.
std::vector<DerivativeCheck> check_derivatives(Request request);

}  // namespace ferrule::run
