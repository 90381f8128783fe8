// Each kind of derivative, composed of forward mode, transposition and batching.
#pragma once

#include "derive/forward.hpp"

namespace ferrule::derive {

/// A function at a point. Everything is built at the cursor.
struct Point {
  ir::Graph& graph;
  const ir::Region& function;
  ir::Values arguments;
  std::vector<int> wrt;      ///< Positions among the arguments,
  std::vector<int> outputs;  ///< and among the results.

  ir::Values variables() const;
  ir::Values values() const;
};

/// What the first axis of every array is to a Jacobian.
enum class Rows : uint8_t {
  None,
  Unproved,  ///< Rows, whose independence is then checked.
  Independent,
};

// Each gives all the function's results, and derivatives that are never null.

/// A tangent for each output.
Derived jvp(const Point& point, const ir::Values& tangents);
/// A cotangent for each variable.
Derived vjp(const Point& point, const ir::Values& cotangents);
/// For each output, a block for each variable.
Derived jacobian(const Point& point, Rows rows);
/// For each pair of variables, a block of the Hessian of the outputs' weighted sum.
Derived hessian(const Point& point, const ir::Values& weights, Rows rows);
Derived hvp(const Point& point, const ir::Values& weights, const ir::Values& tangents);

}  // namespace ferrule::derive
