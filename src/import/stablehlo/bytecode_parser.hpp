#pragma once

#include <string_view>

#include "import/stablehlo/module.hpp"

namespace ferrule::import::stablehlo {

/// Parses a portable artifact: MLIR bytecode in the VHLO dialect.
Module parse_bytecode(std::string_view bytes);

}  // namespace ferrule::import::stablehlo
