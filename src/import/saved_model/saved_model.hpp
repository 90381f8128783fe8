// The reader of a TensorFlow SavedModel that jax2tf wrote with its native serialisation.
#pragma once

#include <filesystem>

#include "import/import.hpp"

namespace ferrule::import::saved_model {

/// True for a SavedModel's folder, and for the saved_model.pb in it.
bool recognises(const std::filesystem::path& path);
Model read(const std::filesystem::path& path, const Options& options);

}  // namespace ferrule::import::saved_model
