// The slopes of special functions by their parameters. Those of the loops that give the values will not do:
// such a loop ends when the value has settled, which at a whole parameter is long before the slope has.
#pragma once

#include "ir/builder.hpp"

namespace ferrule::import::stablehlo {

/// A parameter of a series, and its slope by the variable in question.
struct SeriesParameter {
  ir::Value value;
  double slope = 0;
};

struct SumAndSlope {
  ir::Value sum;
  ir::Value slope;
};

/// The hypergeometric series with these parameters above and below. NaN where it does not settle.
SumAndSlope hypergeometric(const std::vector<SeriesParameter>& upper,
                           const std::vector<SeriesParameter>& lower, ir::Value x);
/// Of the regularised lower incomplete gamma function.
ir::Value incomplete_gamma_slope(ir::Value a, ir::Value x);
/// Of the regularised incomplete beta function, by `a` or else by `b`.
ir::Value incomplete_beta_slope(ir::Value a, ir::Value b, ir::Value x, bool by_a);

}  // namespace ferrule::import::stablehlo
