#pragma once

#include <string>
#include <vector>

#include "ir/ops.hpp"

namespace ferrule::ir {

/// For one problem of the batch. Each array is flat, and holds a complex number as two reals.
struct RoutineForm {
  std::string_view name;
  std::vector<Type> operands;
  std::vector<Type> results;
  std::vector<Type> scratch;
};

RoutineForm form_of(const Routine& op);

/// "cholesky_f64"
std::string symbol_of(const Routine& op);

}  // namespace ferrule::ir
