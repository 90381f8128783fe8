// What CasADi must be told of a function, beside its code.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ferrule::casadi {

/// In CasADi's compressed form: the rows, the columns, where each column starts, and each entry's row.
using Sparsity = std::vector<int64_t>;

/// A matrix of doubles. The compiled function has a vector of the entries for each port that has any.
struct Port {
  std::string name;
  Sparsity sparsity;

  int64_t rows() const { return sparsity[0]; }
  int64_t columns() const { return sparsity[1]; }
  int64_t entries() const { return sparsity[2 + columns()]; }
};

struct External {
  std::string prefix;    ///< Before the package's name, in its symbols: "" or "jac_adj1_".
  std::string function;  ///< The compiled one.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Port> jacobian;  ///< For each output, for each input; or none.
};

}  // namespace ferrule::casadi
