#include "support/error.hpp"

namespace ferrule {

void add_place(Error& error, std::string_view place) {
  if (!place.empty()) error = Error(fmt::format("{}: {}", place, error.what()));
}

void report_bug(std::string_view what, const char* file, int line) {
  throw InternalError(fmt::format("{} ({}:{})", what, file, line));
}

}  // namespace ferrule
