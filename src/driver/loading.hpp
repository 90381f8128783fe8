// Loads what has been compiled into this process. Source is built first, with the user's C compiler.
#pragma once

#include "backend/library.hpp"
#include "ferrule/model.hpp"

namespace ferrule::driver {

/// Links a real shared library, as a package has it, and loads that.
Model load_library(const backend::Library& library);
/// `path` is a package's folder, or a shared library.
Model load_package(const std::filesystem::path& path);

}  // namespace ferrule::driver
