// Calls over gRPC's library, as bytes. That library is slow to load, so it is linked to a module of its own,
// which is opened only if gRPC is served. Nothing else includes its headers.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string_view>

#include "serve/settings.hpp"

namespace ferrule::serve::grpc {

struct Incoming {
  enum class Kind : uint8_t { Message, TooLong, None };

  Kind kind;
  std::string bytes;
  std::string_view encoding;  ///< "gzip", "deflate" or nothing.
};

/// A message whose pieces lie in what `owner` keeps alive.
struct Outgoing {
  std::vector<std::string_view> pieces;
  std::shared_ptr<const void> owner;
};

/// One call. Any thread may use it; its callbacks run within `Transport::poll`.
class Stream {
 public:
  virtual ~Stream() = default;

  /// `done` is told when the status has gone, or else that the call was cancelled.
  virtual void await_end(std::function<void()> done) = 0;
  virtual void read(int64_t most_bytes, std::function<void(Incoming)> done) = 0;
  /// False while the last one is still on its way.
  virtual bool write(const Outgoing& message) = 0;
  /// The last thing to be sent. No write may be on its way if there is a `message`.
  virtual void finish(int code, std::string_view error, const Outgoing* message) = 0;
  /// Ends it without waiting for the client to read.
  virtual void cancel() = 0;
  virtual bool is_near_deadline(std::chrono::milliseconds margin) const = 0;

  std::string method;
  std::string authorization;
};

struct TransportOptions {
  const GrpcSettings& settings;
  int64_t most_held_bytes;
  std::chrono::milliseconds handshake_time;
  std::chrono::milliseconds idle_time;
  std::function<void(std::shared_ptr<Stream>)> accept;
};

/// For one thread at a time. Once started, it must be shut down, and polled until that is done and each call
/// has ended.
class Transport {
 public:
  virtual ~Transport() = default;

  /// `HOST:PORT` or `unix:PATH`. Gives the port, or 0 and then what the library says is wrong.
  virtual int listen(const std::string& address, std::string& cause) = 0;
  virtual void start() = 0;
  /// Handles one event, if it comes in time. False once all is shut down.
  virtual bool poll(std::chrono::milliseconds longest) = 0;
  /// The library stops listening for good once it has found no descriptor for a connection.
  virtual bool is_deaf() const = 0;
  /// Takes no more calls.
  virtual void shut_down() = 0;
  /// Closes the connections that are left after that.
  virtual void disconnect() = 0;
};

}  // namespace ferrule::serve::grpc

/// The module's one symbol. The caller owns the result.
extern "C" [[gnu::visibility("default")]] ferrule::serve::grpc::Transport* ferrule_make_grpc_transport(
    const ferrule::serve::grpc::TransportOptions& options);
