// The routines that the runtime has in a version for each width of vector: Fourier transforms, and most of
// those for real matrices. One call of such a routine takes several problems.
#pragma once

#include <optional>

#include "ir/routines.hpp"

namespace ferrule::ir {

struct VectorCall {
  std::string symbol;  ///< "cholesky_f64_v32"
  int option;
  int64_t problems;  ///< The most that a call should take: enough to repay its start, and to fill its lanes.
  Size scratch_bytes;
};

/// Nothing if `op` is not one of them. `vector_bytes` is 0 for plain scalars. With `same_bits`, those results
/// that `--reproducible` covers depend neither on the width nor on the number of problems.
std::optional<VectorCall> vector_call(const Routine& op, int vector_bytes, bool same_bits);

/// True if it solves a problem in each lane.
bool runs_across(const Routine& op);
/// In each row of its arrays.
int64_t problems_in_row(const Routine& op);

}  // namespace ferrule::ir
