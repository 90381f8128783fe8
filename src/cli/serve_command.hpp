#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "serve/settings.hpp"

namespace ferrule::cli {

/// The command line of `serve`, parsed.
struct ServeArguments {
  std::vector<std::string> folders;
  std::optional<std::string> host;
  std::optional<int> port;
  std::optional<int> grpc_port;
  std::optional<std::string> token;

  // TensorFlow Serving's.
  bool has_tensorflow_flags = false;
  std::string model_name;
  std::string model_base_path;
  std::string model_config_file;
  std::optional<double> config_poll_seconds;
  std::optional<int> rest_api_port;
  double rest_timeout_milliseconds = 0;
  std::optional<std::string> ssl_config_file;
  std::string monitoring_config_file;
  std::string grpc_channel_arguments;
  std::string saved_model_tags;
  bool uses_alts = false;
  bool prefers_tflite = false;
  std::vector<std::string> ignored_flags;

  serve::Settings settings;  ///< All that is not above.
};

/// These tune TensorFlow Serving, or ask for what is always so here. None changes an answer or guards
/// anything.
constexpr auto kHarmlessFlags = std::to_array<std::string_view>({
    "--batching_parameters_file",
    "--enable_batching",
    "--enable_grpc_healthcheck_service",
    "--enable_model_warmup",
    "--enable_per_model_batching_parameters",
    "--enable_profiler",
    "--enable_signature_method_name_check",
    "--flush_filesystem_caches",
    "--grpc_max_threads",
    "--load_retry_interval_micros",
    "--max_num_load_retries",
    "--mixed_precision",
    "--num_load_threads",
    "--num_request_iterations_for_warmup",
    "--num_tflite_interpreters_per_pool",
    "--num_tflite_pools",
    "--num_unload_threads",
    "--per_process_gpu_memory_fraction",
    "--platform_config_file",
    "--remove_unused_fields_from_bundle_metagraph",
    "--skip_initialize_tpu",
    "--tensorflow_inter_op_parallelism",
    "--tensorflow_intra_op_parallelism",
    "--tensorflow_session_config_file",
    "--tensorflow_session_parallelism",
    "--thread_pool_factory_config_file",
    "--xla_cpu_compilation_enabled",
    "--xla_gpu_compilation_enabled",
});

void run_server(const ServeArguments& arguments);

}  // namespace ferrule::cli
