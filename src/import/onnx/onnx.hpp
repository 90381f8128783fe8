#pragma once

#include <string_view>

#include "import/import.hpp"
#include "support/mapped_file.hpp"

namespace ferrule::import::onnx {

/// True for a file that begins as an ONNX model does, even if it is cut short.
bool recognises(std::string_view bytes);
Model read(const MappedFile& file, const Options& options);

}  // namespace ferrule::import::onnx
