#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace ferrule::serve {

/// Receives a line for the operator, on any thread.
using Log = std::function<void(const std::string& line)>;

/// Which of a folder's versions are live.
struct Policy {
  int64_t latest = 1;          ///< The highest this many that load.
  std::set<int64_t> specific;  ///< If there are any, these instead.

  bool operator==(const Policy&) const = default;
};

using Labels = std::map<std::string, int64_t, std::less<>>;

/// A package, or a folder of numbered versions, and the name that clients call it by.
struct Source {
  std::string name;
  std::filesystem::path folder;
  bool is_awaited = false;  ///< It may be missing, or hold nothing that loads, at the start.
  Policy policy;
  Labels labels;
  std::string place;  ///< The line that describes it, for messages.
};

/// What one request may cost.
struct Limits {
  /// As sent, and again when inflated. It holds a hundred 224 x 224 colour images as binary tensors.
  int64_t body_bytes = int64_t{64} << 20;
  /// Of a call's outputs and workspace together, and again of the reply.
  int64_t memory_bytes = int64_t{2} << 30;
};

/// The texts are PEM.
struct Tls {
  std::string key;
  std::string certificate;
  std::string authority;
  bool verifies_clients = false;
};

struct GrpcSettings {
  std::optional<int> port;  ///< With 0, the system picks one.
  std::string socket_path;
  std::optional<Tls> tls;
  std::map<std::string, std::string> channel_arguments;
  bool answers_raw = false;  ///< TensorFlow's tensors go out as `tensor_content`, not in typed fields.

  bool is_on() const { return port || !socket_path.empty(); }
};

struct Settings {
  std::vector<Source> sources;
  std::filesystem::path config_file;  ///< If there is one, `sources` came from it.
  std::string config_text;            ///< What it held then.
  /// A reload through gRPC may name these folders, and those below them.
  std::vector<std::filesystem::path> roots;
  bool allows_waiting_labels = false;  ///< A new label may name a version that is not live yet.
  std::string host = "127.0.0.1";
  std::optional<int> port = 8501;  ///< For REST. With 0, the system picks one.
  GrpcSettings grpc;
  std::string token;
  bool allows_any_origin = false;
  std::string metrics_path;  ///< A further route to the metrics.
  int workers = 0;           ///< With 0, one for each CPU.
  int queue = 1024;
  Limits limits;
  double timeout_seconds = 10;
  double call_timeout_seconds = 0;  ///< With 0, a call may take any time.
  double rest_timeout_seconds = 0;  ///< The same, for REST alone.
  double poll_seconds = 1;          ///< With 0, folders are read only at the start.
  double config_poll_seconds = 0;   ///< The same for `config_file`.
};

}  // namespace ferrule::serve
