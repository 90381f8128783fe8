#include "cli/serve_command.hpp"

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "cli/commands.hpp"
#include "cli/progress.hpp"
#include "serve/config_files.hpp"
#include "serve/folders.hpp"
#include "serve/server.hpp"
#include "support/error.hpp"

namespace ferrule::cli {
namespace {

std::vector<serve::Source> sources_of(const ServeArguments& arguments) {
  std::vector<std::string> folders = arguments.folders;
  if (!arguments.model_base_path.empty()) folders.push_back(arguments.model_base_path);
  if (folders.empty())
    throw UsageError("give the folder of a package, a folder of numbered versions, or --model_config_file");
  if (!arguments.model_name.empty() && folders.size() > 1)
    throw UsageError("--model_name names one model; several are named after their folders");
  std::vector<serve::Source> sources;
  for (const std::string& folder : folders) {
    serve::check_local(folder);
    const std::string name = arguments.model_name.empty() ? folder_name(folder) : arguments.model_name;
    if (std::ranges::count(sources, name, &serve::Source::name) > 0)
      throw UsageError(fmt::format("two folders are called '{}'; give one a link of another name", name));
    sources.push_back(
        {name, folder, folder == arguments.model_base_path && arguments.settings.poll_seconds > 0});
  }
  return sources;
}

void set_models(const ServeArguments& arguments, serve::Settings& settings) {
  if (arguments.model_config_file.empty()) {
    settings.sources = sources_of(arguments);
    if (arguments.config_poll_seconds)
      print_line("--model_config_file_poll_wait_seconds has no file to read");
  } else {
    if (!arguments.folders.empty())
      throw UsageError("--model_config_file lists all the models; add each DIR to it, as a base_path");
    if (!arguments.model_name.empty() || !arguments.model_base_path.empty())
      print_line("beside --model_config_file, --model_name and --model_base_path add no model");
    if (!arguments.model_base_path.empty()) settings.roots.emplace_back(arguments.model_base_path);
    settings.config_file = arguments.model_config_file;
    settings.config_text = serve::read_config_text(settings.config_file);
    settings.config_poll_seconds = arguments.config_poll_seconds.value_or(settings.poll_seconds);
    settings.sources = serve::read_model_config(settings.config_text, settings.config_file);
    for (serve::Source& source : settings.sources) source.is_awaited = settings.poll_seconds > 0;
  }
  for (const serve::Source& source : settings.sources) settings.roots.push_back(source.folder);
}

void set_ports(const ServeArguments& arguments, serve::Settings& settings) {
  const int rest = arguments.rest_api_port.value_or(arguments.port.value_or(*settings.port));
  settings.port = rest;
  settings.grpc.port = arguments.grpc_port;
  if (arguments.rest_api_port && arguments.port) {
    if (arguments.grpc_port)
      throw UsageError("beside --rest_api_port, --port is the port for gRPC; leave out --grpc-port");
    if (arguments.port != rest || rest == 0) settings.grpc.port = arguments.port;
  }
  // TensorFlow Serving has no REST unless it is given a port, and a port here would lead round the guard.
  if (arguments.ssl_config_file && arguments.rest_api_port.value_or(arguments.port ? 1 : 0) == 0)
    settings.port.reset();
  if (settings.port && settings.grpc.port == rest && rest != 0)
    throw UsageError(fmt::format("REST has port {}; choose another for --grpc-port", rest));
}

std::map<std::string, std::string> channel_arguments_of(const std::string& list) {
  std::map<std::string, std::string> values;
  std::istringstream items(list);
  for (std::string item; std::getline(items, item, ',');) {
    const size_t sign = item.find('=');
    if (sign == 0 || sign == std::string::npos)
      throw UsageError(fmt::format("--grpc_channel_arguments takes KEY=VALUE,..., but has '{}'", item));
    values[item.substr(0, sign)] = item.substr(sign + 1);
  }
  return values;
}

/// To pass over any of these would open the server, or serve another model than was asked for.
void set_guards(const ServeArguments& arguments, serve::Settings& settings) {
  if (arguments.uses_alts) throw UsageError("--use_alts_credentials is not supported; use --ssl_config_file");
  if (arguments.prefers_tflite)
    throw UsageError(
        "TensorFlow Lite files are not read; leave out --prefer_tflite_model to serve the SavedModel");
  if (!arguments.saved_model_tags.empty() && arguments.saved_model_tags != "serve")
    throw UsageError(
        "--saved_model_tags can only be 'serve'; save the graph to serve by itself, under that tag");
  if (!arguments.ssl_config_file) return;
  const std::string& file = *arguments.ssl_config_file;
  if (file.empty())
    throw UsageError("--ssl_config_file is empty; name a file, or leave the flag out for no TLS");
  // Whoever gives --port alone, as for TensorFlow Serving, means that port to have TLS.
  if (!settings.grpc.is_on() || (arguments.port && !settings.grpc.port))
    throw UsageError(
        "--ssl_config_file guards gRPC alone, which has no port; give --grpc-port in place of --port");
  settings.grpc.tls = serve::read_ssl_config(serve::read_config_text(file), file);
  print_line(settings.port ? "--ssl_config_file guards gRPC alone; REST has no TLS"
                           : "REST has no TLS, so it is not served unless it is given a port");
}

/// The metrics are served in any case, so a fault of this file stops nothing.
std::string metrics_path_of(const std::string& file) {
  try {
    return file.empty() ? "" : serve::read_metrics_path(serve::read_config_text(file), file);
  } catch (const Error& error) {
    print_line(fmt::format("--monitoring_config_file has no effect: {}", error.what()));
    return "";
  }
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
  serve::Settings settings = arguments.settings;
  settings.host = arguments.host.value_or(settings.host);
  settings.token = token_of(arguments);
  set_ports(arguments, settings);
  set_guards(arguments, settings);
  set_models(arguments, settings);
  settings.grpc.channel_arguments = channel_arguments_of(arguments.grpc_channel_arguments);
  settings.metrics_path = metrics_path_of(arguments.monitoring_config_file);
  settings.rest_timeout_seconds = arguments.rest_timeout_milliseconds / 1000;
  if (arguments.has_tensorflow_flags && !arguments.host)
    print_line(
        "unlike TensorFlow Serving, this listens on 127.0.0.1 alone; a container needs --host 0.0.0.0");
  if (arguments.has_tensorflow_flags && !settings.grpc.is_on())
    print_line("gRPC is not served; for that, give both --port=8500 and --rest_api_port=8501");
  for (const std::string& flag : arguments.ignored_flags) print_line(flag + " has no effect here");
  serve::serve(settings, print_line);
}

}  // namespace ferrule::cli
