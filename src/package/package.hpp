#pragma once

#include <filesystem>
#include <string>

#include "codegen/library.hpp"

namespace ferrule::package {

constexpr const char* kWeightsName = "params.safetensors";

struct Contents {
  codegen::Library library;
  std::string source_format;  ///< For people: "ONNX (opset 17)".
};

/// Fails unless `folder` can be made, is empty, or holds an earlier package and nothing else.
void check_destination(const std::filesystem::path& folder);

/// The folder appears whole or not at all.
void write(const Contents& contents, const std::filesystem::path& folder);

}  // namespace ferrule::package
