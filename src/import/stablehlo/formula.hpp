// Tells which function some ops compute, by running them on a few numbers.
#pragma once

#include <complex>
#include <optional>

#include "ir/graph.hpp"

namespace ferrule::import::stablehlo {

/// A point, and last a function's value there.
using Sample = std::vector<std::complex<double>>;

/// The ops that make `result` of `arguments`, element by element.
class Formula {
 public:
  /// One of more than `most_nodes`, or that uses any other input, has no values.
  Formula(ir::Values arguments, ir::Value result, size_t most_nodes);

  size_t length() const { return nodes_.size(); }
  /// False if it has a loop, a table or a view other than a broadcast.
  bool is_elementwise() const;
  /// To the precision that a special function has in the result's type.
  bool has_values(const std::vector<Sample>& samples);

 private:
  /// A copy in which each extent of the result that is symbolic, or above `largest_kept`, is 1.
  std::optional<ir::Function> shrunk(int64_t largest_kept) const;

  ir::Values arguments_;
  ir::Value result_;
  std::vector<const ir::Node*> nodes_;
  std::vector<std::optional<ir::Function>> copies_;
};

/// `argument` in the shape of `result`, through the views that lie between them; or null. Under `vmap`,
/// shapes alone do not say which axes go together.
ir::Value aligned_with(ir::Value argument, ir::Value result);

}  // namespace ferrule::import::stablehlo
