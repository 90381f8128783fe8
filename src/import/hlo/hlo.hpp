// The readers of XLA's HLO, as text and as a HloModuleProto.
#pragma once

#include <string_view>

#include "import/import.hpp"

namespace ferrule::import::hlo {

bool looks_like_text(std::string_view bytes);
Model read_text(std::string_view bytes, const Options& options = {});

bool looks_like_proto(std::string_view bytes);
Model read_proto(std::string_view bytes, const Options& options = {});

}  // namespace ferrule::import::hlo
