#include "cli/serve_command.hpp"

#include <algorithm>
#include <cstdlib>

#include "cli/commands.hpp"
#include "cli/progress.hpp"
#include "serve/server.hpp"
#include "support/error.hpp"

namespace ferrule::cli {
namespace {

std::vector<serve::Source> sources_of(const ServeArguments& arguments) {
  std::vector<std::string> folders = arguments.folders;
  if (!arguments.model_base_path.empty()) folders.push_back(arguments.model_base_path);
  if (folders.empty()) throw UsageError("give the folder of a package, or a folder of numbered packages");
  if (!arguments.model_name.empty() && folders.size() > 1)
    throw UsageError("--model_name names one model; several are named after their folders");
  std::vector<serve::Source> sources;
  for (const std::string& folder : folders) {
    const std::string name = arguments.model_name.empty() ? folder_name(folder) : arguments.model_name;
    if (std::ranges::count(sources, name, &serve::Source::name) > 0)
      throw UsageError(fmt::format("two folders are called '{}'; give one a link of another name", name));
    sources.push_back(
        {name, folder, folder == arguments.model_base_path && arguments.settings.poll_seconds > 0});
  }
  return sources;
}

std::string token_of(const ServeArguments& arguments) {
  const char* from_environment = std::getenv("FERRULE_TOKEN");
  if (!arguments.token && from_environment == nullptr) return "";
  const std::string token = arguments.token ? *arguments.token : from_environment;
  // An empty one is a script's unset variable, and must not open the server.
  if (token.empty() || std::ranges::any_of(token, [](char c) { return c <= ' ' || c > '~'; }))
    throw UsageError("the token must be one or more ASCII characters, with no space or line end");
  return token;
}

}  // namespace

void run_server(const ServeArguments& arguments) {
  if (!arguments.model_config_file.empty())
    throw UsageError("--model_config_file is not read; give the base_path of each model as a DIR");
  serve::Settings settings = arguments.settings;
  settings.sources = sources_of(arguments);
  settings.token = token_of(arguments);
  settings.port = arguments.rest_api_port.value_or(arguments.port.value_or(settings.port));
  if (arguments.port && arguments.rest_api_port)
    print_line("beside --rest_api_port, --port is TensorFlow Serving's port for gRPC, which is not served");
  for (const std::string& flag : arguments.ignored_flags) print_line(flag + " has no effect here");
  serve::serve(settings, print_line);
}

}  // namespace ferrule::cli
