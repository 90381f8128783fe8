#pragma once

#include "serve/settings.hpp"

namespace ferrule::serve {

/// Serves until SIGTERM or SIGINT, answers the requests that are under way, and returns.
void serve(const Settings& settings, const Log& log);

}  // namespace ferrule::serve
