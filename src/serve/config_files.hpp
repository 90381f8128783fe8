// TensorFlow Serving's configuration files. Errors name the file and the line.
#pragma once

#include "serve/settings.hpp"
#include "serve/text_format.hpp"

namespace ferrule::serve {

/// Room for ten thousand models.
constexpr int64_t kMostConfigBytes = 4 << 20;

std::string read_config_text(const std::filesystem::path& file);

/// Of a ModelServerConfig.
std::vector<Source> sources_in(const TextField& config);
/// The same from its text. The folders are awaited.
std::vector<Source> read_model_config(std::string_view text, const std::filesystem::path& file);

/// Of an SSLConfig.
Tls read_ssl_config(std::string_view text, const std::filesystem::path& file);
/// Of a MonitoringConfig. Empty if it names none.
std::string read_metrics_path(std::string_view text, const std::filesystem::path& file);

}  // namespace ferrule::serve
