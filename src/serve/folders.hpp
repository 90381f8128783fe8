// What a model's folder holds.
#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

namespace ferrule::serve {

using Folders = std::map<int64_t, std::filesystem::path, std::greater<>>;

/// A package by itself is version 1.
Folders versions_in(const std::filesystem::path& folder);

/// The SavedModel or the ONNX file of a version that is not a package. Fails if there is none, or several.
std::optional<std::filesystem::path> model_file_in(const std::filesystem::path& folder);

/// It changes whenever a file that a load or a compilation of this version reads does.
std::string stamp_of(const std::filesystem::path& folder);

/// Files that change within this time are still being copied, and could be a mix of two versions.
constexpr std::chrono::milliseconds kSettling{100};

/// Fails unless the folder holds versions, or nothing yet.
void check_folder(const std::filesystem::path& folder);
/// Fails for an address such as `gs://bucket/model`, which no amount of waiting makes a folder.
void check_local(const std::string& path);

/// Links are followed. Neither needs to exist.
bool is_within(const std::filesystem::path& path, const std::filesystem::path& root);

}  // namespace ferrule::serve
