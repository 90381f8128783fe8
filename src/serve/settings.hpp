#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace ferrule::serve {

/// A package, or a folder of numbered packages, and the name that clients call it by.
struct Source {
  std::string name;
  std::filesystem::path folder;
  bool is_awaited = false;  ///< It may be missing, or hold nothing that loads, at the start.
};

/// What one request may cost.
struct Limits {
  /// As sent, and again when inflated. It holds a hundred 224 x 224 colour images as binary tensors.
  int64_t body_bytes = int64_t{64} << 20;
  /// Of a call's outputs and workspace together, and again of the reply.
  int64_t memory_bytes = int64_t{2} << 30;
};

struct Settings {
  std::vector<Source> sources;
  std::string host = "127.0.0.1";
  int port = 8501;  ///< TensorFlow Serving's. With 0, the system picks one.
  std::string token;
  int workers = 0;  ///< With 0, one for each CPU.
  int queue = 1024;
  Limits limits;
  double timeout_seconds = 10;
  double call_timeout_seconds = 0;  ///< With 0, a call may take any time.
  double poll_seconds = 1;          ///< With 0, folders are read only at the start.
};

}  // namespace ferrule::serve
