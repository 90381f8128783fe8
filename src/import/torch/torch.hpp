#pragma once

#include <string_view>

#include "import/import.hpp"
#include "support/mapped_file.hpp"

namespace ferrule::import::torch {

/// True for an archive that `torch.export.save` wrote.
bool recognises(std::string_view bytes);
/// For a name such as "aten.add.Tensor".
bool has_operator(const std::string& target);
Model read(const MappedFile& file, const Options& options);

}  // namespace ferrule::import::torch
