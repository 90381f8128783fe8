// The readers of StableHLO.
#pragma once

#include <string_view>

#include "import/import.hpp"
#include "import/stablehlo/module.hpp"

namespace ferrule::import::stablehlo {

bool looks_like_text(std::string_view bytes);
Model read_text(std::string_view bytes, const Options& options = {});

bool looks_like_bytecode(std::string_view bytes);
Model read_bytecode(std::string_view bytes, const Options& options = {});

/// The model of a decoded module's entry point.
Model model_of(std::string format, const Module& module, const Options& options);

}  // namespace ferrule::import::stablehlo
