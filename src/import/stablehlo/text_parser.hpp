#pragma once

#include <string_view>

#include "import/stablehlo/module.hpp"

namespace ferrule::import::stablehlo {

/// Parses MLIR text in the pretty syntax, the generic one, or any mix of them.
Module parse_text(std::string_view text);

}  // namespace ferrule::import::stablehlo
