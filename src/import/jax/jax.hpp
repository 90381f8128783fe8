// The reader of the bytes that `jax.export.export(...)(...).serialize()` gives.
#pragma once

#include <string_view>

#include "import/import.hpp"
#include "import/jax/exported.hpp"

namespace ferrule::import::jax {

Model read_export(std::string_view bytes, const Options& options = {});

/// The function of an export, or of its stored `vjp`.
ir::Function lower_export(Exported exported, const Options& options = {});

}  // namespace ferrule::import::jax
