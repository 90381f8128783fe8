#pragma once

#include "import/import.hpp"
#include "import/stablehlo/module.hpp"

namespace ferrule::import::stablehlo {

/// Takes from a function the results that the options do not need, and the unsupported ops that only those
/// need. `names` has one for each leaf of the results. Gives the positions of the leaves that stay.
std::vector<int> keep_needed_results(Module& module, std::string_view function_name,
                                     const std::vector<std::string>& names, const Options& options);

}  // namespace ferrule::import::stablehlo
