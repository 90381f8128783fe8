#pragma once

#include <string_view>

#include "import/import.hpp"
#include "support/mapped_file.hpp"

namespace ferrule::import::torch {

/// True for an archive that `torch.export.save` wrote.
bool recognises(std::string_view bytes);
Model read(const MappedFile& file, const Options& options);

}  // namespace ferrule::import::torch
