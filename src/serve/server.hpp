#pragma once

#include <functional>
#include <string>

#include "serve/settings.hpp"

namespace ferrule::serve {

/// Serves until SIGTERM or SIGINT, answers the requests that are under way, and returns. `log` receives lines
/// for the operator, on any thread.
void serve(const Settings& settings, const std::function<void(const std::string& line)>& log);

}  // namespace ferrule::serve
