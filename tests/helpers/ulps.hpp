#pragma once

#include "support/element_type.hpp"

namespace ferrule::testing {

/// The distance between neighbouring numbers of a float type, at `value`.
double spacing(long double value, ElementType type);

/// The error in units of the last place. Where `exact` is NaN or rounds to an infinity, `got` must too.
double ulp_error(double got, long double exact, ElementType type);

}  // namespace ferrule::testing
