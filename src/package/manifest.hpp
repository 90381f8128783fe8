// manifest.json, whose format docs/calling.md gives.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "import/import.hpp"
#include "package/package.hpp"

namespace ferrule::package {

constexpr const char* kManifestName = "manifest.json";

/// The CRC-32 that a manifest has for its shared library.
uint32_t checksum_of(const std::filesystem::path& library);

/// For a library that is not written.
std::string manifest_text(const Contents& contents);
/// For a package whose other `files` are in `folder`.
std::string manifest_text(const Contents& contents, const std::filesystem::path& folder,
                          const std::vector<std::string>& files);
/// The JSON that stands in for the manifest of a model that cannot be compiled.
std::string unsupported_text(const import::Unsupported& unsupported);

/// The text of a package's manifest. Fails if `folder` is no package, or one of a later format.
std::string read_manifest(const std::filesystem::path& folder);
/// The names of the files that belong to the package in `folder`; none if it is no package.
std::vector<std::string> listed_files(const std::filesystem::path& folder);

/// A manifest for people to read.
std::string summary(const std::string& manifest);

}  // namespace ferrule::package
