// The transformations of whole functions: derivatives with their signatures, and batching.
#pragma once

#include <string>
#include <vector>

#include "ir/graph.hpp"

namespace ferrule::derive {

enum class Kind : uint8_t { Jvp, Vjp, Jacobian, BatchJacobian, Hessian, BatchHessian, Hvp };

/// As `--derive` spells them, in the order of `Kind`.
const std::vector<std::string>& kind_names();
/// Each once. Fails if a name is unknown.
std::vector<Kind> find_kinds(const std::vector<std::string>& names);
/// "vjp" for that derivative of "main", and "f_vjp" for that of "f".
std::string name_of(Kind kind, const std::string& function);

/// The function's weights that have one of these names, and no input has, in that order.
std::vector<ir::Weight> find_weights(const ir::Function& function, const std::vector<std::string>& names);
/// Takes these weights as further inputs.
ir::Function with_weights_as_inputs(const ir::Function& function, const std::vector<ir::Weight>& weights);

/// Maps `function` over a new leading axis of the inputs at these positions, and of all outputs.
ir::Function batched(const ir::Function& function, const std::vector<int>& inputs);

struct Request {
  /// Names of inputs or of weights, all of floats or complex numbers.
  std::vector<std::string> wrt;
  /// Positions of inputs over which the function is first `batched`.
  std::vector<int> batched_inputs;
  /// If not 0, the plan fails a call after so many turns of a loop, so a tape needs no more.
  int64_t most_turns = 0;
};

/// Library functions stay whole in it, so it can be derived again.
ir::Function derivative(const ir::Function& function, Kind kind, const Request& request);

}  // namespace ferrule::derive
