#include "helpers/files.hpp"

#include <cstdlib>

#include "ferrule/error.hpp"
#include "support/mapped_file.hpp"

namespace ferrule::testing {

std::filesystem::path source_path(const std::filesystem::path& relative) {
  return FERRULE_SOURCE_DIR / relative;
}

std::filesystem::path shared_path(const std::filesystem::path& relative) {
  const char* place = std::getenv("FERRULE_SHARED");
  return (place != nullptr ? place : source_path("../shared")) / relative;
}

std::string read_file(const std::filesystem::path& path) { return std::string(MappedFile(path).bytes()); }

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace ferrule::testing
