#pragma once

#include <optional>
#include <string>
#include <vector>

#include "serve/settings.hpp"

namespace ferrule::cli {

/// The command line of `serve`, parsed.
struct ServeArguments {
  std::vector<std::string> folders;
  std::string model_name;
  std::string model_base_path;
  std::string model_config_file;
  std::vector<std::string> ignored_flags;
  std::optional<int> port;
  std::optional<int> rest_api_port;
  std::optional<std::string> token;
  serve::Settings settings;  ///< All that is not above.
};

void run_server(const ServeArguments& arguments);

}  // namespace ferrule::cli
