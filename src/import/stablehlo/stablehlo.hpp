// The readers of StableHLO.
#pragma once

#include <string_view>

#include "import/import.hpp"

namespace ferrule::import::stablehlo {

bool looks_like_text(std::string_view bytes);
Model read_text(std::string_view bytes, const Options& options = {});

}  // namespace ferrule::import::stablehlo
