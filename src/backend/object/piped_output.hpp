#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace ferrule::backend {

/// The bytes that `write` puts in the file whose path it is given. That is a pipe, which no disk and no limit
/// on files can fill; only where /proc is missing or no thread can start is it `fallback`.
std::string piped_output(const std::filesystem::path& fallback,
                         const std::function<void(const std::string& path)>& write);

}  // namespace ferrule::backend
