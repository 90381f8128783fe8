// The regions of reductions, scatters and sorts, which are functions of scalars.
#pragma once

#include "import/stablehlo/site.hpp"

namespace ferrule::import::stablehlo {

class ScalarFunction {
 public:
  /// Lowers that region of the op once, to see what it does.
  ScalarFunction(const Site& site, size_t position);

  /// `values` converted to the types of the first parameters, which may be wider than an op's inputs.
  ir::Values promoted(ir::Values values) const;
  /// The op, if the function is just `op(first, second)`.
  std::optional<ir::BinaryOp> as_binary() const;
  /// True if it gives back the second of its two arguments.
  bool takes_second() const;

  /// Applies it to each element of arrays of one shape.
  ir::Values map(const ir::Values& arguments) const;
  /// Reduces along `axes`, with the accumulators as its first arguments.
  ir::Values reduce(const ir::Values& inputs, const ir::Values& initial, const ir::Axes& axes) const;

 private:
  ir::Values map_in_loop(const ir::Values& arguments) const;

  ir::RegionBuilder build_;
  const ir::Region* region_;
};

/// True if `value` is a constant that changes nothing in a reduction by `op`.
bool is_identity(ir::Value value, ir::BinaryOp op);

/// As `ir::scatter` with windows that do not fit dropped, for any number of arrays and any way to combine.
ir::Values scatter_with(const ScalarFunction& combine, const ir::Values& inputs, const ir::Axes& axes,
                        const ir::Values& starts, const ir::Values& updates);

}  // namespace ferrule::import::stablehlo
