#pragma once

#include <string>

namespace ferrule::backend::c {

/// Makes text of the runtime, or of helpers, fit to stand in a user's file. All that it defines outside a
/// function begins with `prefix`, each function is marked `device`, and it includes nothing. It must be
/// formatted as runtime/ is, with only definitions at the start of a line.
std::string local_text(const std::string& text, const std::string& prefix, const std::string& device,
                       bool uses_extensions);

}  // namespace ferrule::backend::c
