#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "backend/library.hpp"

namespace ferrule::package {

struct Contents {
  backend::Library library;
  std::string source_format;                      ///< For people: "ONNX (opset 17)".
  std::map<std::string, std::string> signatures;  ///< As in `import::Model`.
};

/// Fails unless `folder` can be made, is empty, or holds an earlier package and nothing else.
void check_destination(const std::filesystem::path& folder);

/// `fill` writes into a new folder, which then takes the place of whatever `folder` is, in one step.
void replace_folder(const std::filesystem::path& folder,
                    const std::function<void(const std::filesystem::path&)>& fill);

/// The folder appears whole or not at all.
void write(const Contents& contents, const std::filesystem::path& folder);

}  // namespace ferrule::package
