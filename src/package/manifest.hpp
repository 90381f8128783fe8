// Writes manifest.json, whose format docs/calling.md gives.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "import/import.hpp"
#include "package/package.hpp"

namespace ferrule::package {

/// For a library that is not written.
std::string manifest_text(const Contents& contents);
/// For a package whose other `files` are in `folder`.
std::string manifest_text(const Contents& contents, const std::filesystem::path& folder,
                          const std::vector<std::string>& files);
/// The JSON that stands in for the manifest of a model that cannot be compiled.
std::string unsupported_text(const import::Unsupported& unsupported);

}  // namespace ferrule::package
