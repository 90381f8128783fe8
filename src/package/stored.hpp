// Reads a package that lies in a folder. The server uses it, so it includes nothing of the compiler.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace ferrule::package {

constexpr const char* kWeightsName = "params.safetensors";
constexpr const char* kManifestName = "manifest.json";

/// The CRC-32 that a manifest has for its shared library.
uint32_t checksum_of(const std::filesystem::path& library);

/// The text of a package's manifest. Fails if `folder` is no package, or one of a later format.
std::string read_manifest(const std::filesystem::path& folder);
/// The names of the files that belong to the package in `folder`; none if it is no package.
std::vector<std::string> listed_files(const std::filesystem::path& folder);
/// The names of the files that a C compiler has to build; none unless it is a source package.
std::vector<std::string> listed_sources(const std::filesystem::path& folder);

/// A manifest for people to read.
std::string summary(const std::string& manifest);

}  // namespace ferrule::package
