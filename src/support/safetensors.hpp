#pragma once

#include <vector>

#include "support/mapped_file.hpp"
#include "support/npy.hpp"

namespace ferrule {

bool looks_like_safetensors(std::string_view bytes);

/// In order of name. The tensors share the file's mapping.
std::vector<NamedTensor> read_safetensors(const MappedFile& file);
void write_safetensors(const std::filesystem::path& path, std::vector<NamedTensor> arrays);

}  // namespace ferrule
