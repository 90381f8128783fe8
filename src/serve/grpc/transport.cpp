#include "serve/grpc/transport.hpp"

#include <grpc/byte_buffer.h>
#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#include <grpc/support/log.h>

#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "support/numbers.hpp"

namespace ferrule::serve::grpc {
namespace {

/// A smaller piece costs less to copy than to share.
constexpr size_t kLeastShared = 4 << 10;
/// A silent connection is probed after this time, so that a client whose host has vanished is noticed.
constexpr int kKeepAliveMilliseconds = 120'000;

std::string_view text_of(const grpc_slice& slice) {
  return {reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)), GRPC_SLICE_LENGTH(slice)};
}

gpr_timespec from_now(std::chrono::milliseconds time) {
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_millis(time.count(), GPR_TIMESPAN));
}

grpc_byte_buffer* buffer_of(const Outgoing& message) {
  using Owner = std::shared_ptr<const void>;
  grpc_byte_buffer* buffer = grpc_raw_byte_buffer_create(nullptr, 0);
  for (const std::string_view piece : message.pieces) {
    if (piece.empty()) continue;
    grpc_slice_buffer_add(
        &buffer->data.raw.slice_buffer,
        piece.size() < kLeastShared
            ? grpc_slice_from_copied_buffer(piece.data(), piece.size())
            : grpc_slice_new_with_user_data(
                  const_cast<char*>(piece.data()), piece.size(),
                  [](void* owner) { delete static_cast<Owner*>(owner); }, new Owner(message.owner)));
  }
  return buffer;
}

Incoming incoming_of(const grpc_byte_buffer* buffer, int64_t most_bytes) {
  if (buffer == nullptr) return {Incoming::Kind::None};
  const auto& [compression, slices] = buffer->data.raw;
  if (std::cmp_greater(slices.length, most_bytes)) return {Incoming::Kind::TooLong};
  Incoming incoming{Incoming::Kind::Message};
  if (compression != GRPC_COMPRESS_NONE)
    incoming.encoding = compression == GRPC_COMPRESS_GZIP ? "gzip" : "deflate";
  try {
    incoming.bytes.reserve(slices.length);
  } catch (const std::bad_alloc&) {
    return {Incoming::Kind::TooLong};
  }
  for (size_t i = 0; i < slices.count; ++i) incoming.bytes += text_of(slices.slices[i]);
  return incoming;
}

class CoreStream;

/// The tag of a batch of operations. The lock of its stream hands it from one thread to another.
struct Batch {
  ~Batch() { grpc_byte_buffer_destroy(buffer); }

  std::shared_ptr<CoreStream> stream;
  std::function<void(Batch&)> done;
  grpc_byte_buffer* buffer = nullptr;
  int was_cancelled = 0;
  bool is_write = false;
  bool is_end = false;
};

class CoreStream final : public Stream, public std::enable_shared_from_this<CoreStream> {
 public:
  CoreStream() {
    grpc_call_details_init(&details_);
    grpc_metadata_array_init(&metadata_);
  }
  ~CoreStream() override {
    grpc_call_details_destroy(&details_);
    if (call_ != nullptr) grpc_call_unref(call_);
    grpc_metadata_array_destroy(&metadata_);
  }

  /// Becomes the next call that arrives, unless the server is shut down first.
  void request(grpc_server* server, grpc_completion_queue* queue, std::function<void(Batch&)> done) {
    auto* batch = new Batch{shared_from_this(), std::move(done)};
    grpc_server_request_call(server, &call_, &details_, &metadata_, queue, queue, batch);
  }

  /// False if no call came.
  bool read_head() {
    if (call_ == nullptr) return false;
    method = text_of(details_.method);
    for (size_t i = 0; i < metadata_.count; ++i) {
      if (text_of(metadata_.metadata[i].key) == "authorization")
        authorization = text_of(metadata_.metadata[i].value);
    }
    return true;
  }

  void complete(Batch& batch) {
    {
      const std::lock_guard lock(mutex_);
      if (batch.is_write) is_writing_ = false;
      if (batch.is_end) has_ended_ = true;
    }
    if (batch.done) batch.done(batch);
  }

  void await_end(std::function<void()> done) override {
    const std::lock_guard lock(mutex_);
    auto* batch = new Batch{shared_from_this(), [done = std::move(done)](Batch&) { done(); }};
    batch->is_end = true;
    grpc_op op{GRPC_OP_RECV_CLOSE_ON_SERVER};
    op.data.recv_close_on_server.cancelled = &batch->was_cancelled;
    start({op}, batch);
  }

  void read(int64_t most_bytes, std::function<void(Incoming)> done) override {
    const std::lock_guard lock(mutex_);
    auto* batch = new Batch{shared_from_this(), [most_bytes, done = std::move(done)](Batch& own) {
                              done(incoming_of(own.buffer, most_bytes));
                            }};
    grpc_op op{GRPC_OP_RECV_MESSAGE};
    op.data.recv_message.recv_message = &batch->buffer;
    start({op}, batch);
  }

  bool write(const Outgoing& message) override {
    const std::lock_guard lock(mutex_);
    if (std::exchange(is_writing_, true)) return false;
    auto* batch = new Batch{.stream = shared_from_this(), .is_write = true};
    start(sending(&message, *batch), batch);
    return true;
  }

  void finish(int code, std::string_view error, const Outgoing* message) override {
    const std::lock_guard lock(mutex_);
    auto* batch = new Batch{shared_from_this()};
    std::vector<grpc_op> ops = sending(message, *batch);
    grpc_slice details = grpc_slice_from_copied_buffer(error.data(), error.size());
    auto& status = ops.emplace_back(grpc_op{GRPC_OP_SEND_STATUS_FROM_SERVER}).data.send_status_from_server;
    status.status = static_cast<grpc_status_code>(code);
    status.status_details = error.empty() ? nullptr : &details;
    start(ops, batch);
    grpc_slice_unref(details);
  }

  void cancel() override { grpc_call_cancel(call_, nullptr); }

  bool is_near_deadline(std::chrono::milliseconds margin) const override {
    return gpr_time_cmp(gpr_convert_clock_type(details_.deadline, GPR_CLOCK_MONOTONIC), from_now(margin)) <=
           0;
  }

 private:
  std::vector<grpc_op> sending(const Outgoing* message, Batch& batch) {
    std::vector<grpc_op> ops;
    ops.reserve(3);
    if (!std::exchange(has_sent_head_, true)) ops.push_back({GRPC_OP_SEND_INITIAL_METADATA});
    if (message != nullptr) {
      batch.buffer = buffer_of(*message);
      ops.emplace_back(grpc_op{GRPC_OP_SEND_MESSAGE}).data.send_message.send_message = batch.buffer;
    }
    return ops;
  }

  void start(const std::vector<grpc_op>& ops, Batch* batch) {
    // After the end, the queue may be gone.
    if (!has_ended_ && grpc_call_start_batch(call_, ops.data(), ops.size(), batch, nullptr) == GRPC_CALL_OK)
      return;
    delete batch;
    cancel();
  }

  grpc_call* call_ = nullptr;
  grpc_call_details details_{};
  grpc_metadata_array metadata_{};
  std::mutex mutex_;
  bool has_sent_head_ = false;
  bool is_writing_ = false;
  bool has_ended_ = false;
};

/// While it is set, this thread's errors are written here.
thread_local std::string* noted_error = nullptr;
std::atomic<bool> has_failed_to_accept = false;

/// A client's mistakes are not for the operator's log, unless gRPC's own variable asks for them.
void note_error(gpr_log_func_args* entry) {
  static const bool kIsVerbose = std::getenv("GRPC_VERBOSITY") != nullptr;
  if (kIsVerbose) std::fprintf(stderr, "grpc: %s\n", entry->message);
  if (entry->severity != GPR_LOG_SEVERITY_ERROR) return;
  if (std::string_view(entry->message).starts_with("Failed accept4")) has_failed_to_accept = true;
  if (noted_error != nullptr && noted_error->empty()) *noted_error = entry->message;
}

grpc_server* make_server(const TransportOptions& options) {
  const auto milliseconds = [](std::chrono::milliseconds time) {
    return std::to_string(std::min<int64_t>(time.count(), INT_MAX));
  };
  std::map<std::string, std::string> values = options.settings.channel_arguments;
  values.insert({{GRPC_ARG_ALLOW_REUSEPORT, "0"},
                 {GRPC_ARG_ENABLE_CHANNELZ, "0"},
                 // The library checks a length only once the message is whole, and so can `Stream::read`.
                 {GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, "-1"},
                 {GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, milliseconds(options.handshake_time)},
                 {GRPC_ARG_MAX_CONNECTION_IDLE_MS, milliseconds(options.idle_time)},
                 {GRPC_ARG_KEEPALIVE_TIME_MS, std::to_string(kKeepAliveMilliseconds)}});
  // The library would inflate a message to any length.
  values[GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION] = "0";
  values.erase(GRPC_ARG_RESOURCE_QUOTA);

  std::vector<grpc_arg> arguments;
  for (auto& [key, value] : values) {
    const std::optional<int> number = parse_number<int>(value);
    grpc_arg& argument = arguments.emplace_back(
        grpc_arg{number ? GRPC_ARG_INTEGER : GRPC_ARG_STRING, const_cast<char*>(key.c_str())});
    argument.value.string = value.data();
    if (number) argument.value.integer = *number;
  }
  grpc_resource_quota* quota = grpc_resource_quota_create("ferrule");
  grpc_resource_quota_resize(quota, options.most_held_bytes);
  arguments.emplace_back(grpc_arg{GRPC_ARG_POINTER, const_cast<char*>(GRPC_ARG_RESOURCE_QUOTA)})
      .value.pointer = {quota, grpc_resource_quota_arg_vtable()};
  const grpc_channel_args all{arguments.size(), arguments.data()};
  grpc_server* server = grpc_server_create(&all, nullptr);
  grpc_resource_quota_unref(quota);
  return server;
}

grpc_server_credentials* make_credentials(const std::optional<Tls>& tls) {
  if (!tls) return grpc_insecure_server_credentials_create();
  grpc_ssl_pem_key_cert_pair pair{tls->key.c_str(), tls->certificate.c_str()};
  return grpc_ssl_server_credentials_create_ex(
      tls->verifies_clients ? tls->authority.c_str() : nullptr, &pair, 1,
      tls->verifies_clients ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                            : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE,
      nullptr);
}

class CoreTransport final : public Transport {
 public:
  explicit CoreTransport(const TransportOptions& options) : accept_(options.accept) {
    // It is never undone, since a worker may let go of a call at any time.
    static std::once_flag once;
    std::call_once(once, [] {
      gpr_set_log_function(note_error);
      grpc_init();
    });
    has_failed_to_accept = false;
    credentials_ = make_credentials(options.settings.tls);
    queue_ = grpc_completion_queue_create_for_next(nullptr);
    server_ = make_server(options);
    grpc_server_register_completion_queue(server_, queue_, nullptr);
  }

  ~CoreTransport() override {
    if (!is_shut_down_) {
      start();
      shut_down();
      while (poll(std::chrono::seconds(1))) disconnect();
    }
    grpc_server_destroy(server_);
    grpc_completion_queue_shutdown(queue_);
    // Calls that were cancelled may have batches left.
    while (poll_once(gpr_inf_future(GPR_CLOCK_MONOTONIC)) != GRPC_QUEUE_SHUTDOWN) {
    }
    grpc_completion_queue_destroy(queue_);
    grpc_server_credentials_release(credentials_);
  }

  int listen(const std::string& address, std::string& cause) override {
    noted_error = &cause;
    const int port = grpc_server_add_http2_port(server_, address.c_str(), credentials_);
    noted_error = nullptr;
    return port;
  }

  void start() override {
    grpc_server_start(server_);
    // A call that finds no request waits in the library, which costs it more.
    constexpr int kRequests = 16;
    for (int i = 0; i < kRequests; ++i) request_call();
  }

  bool poll(std::chrono::milliseconds longest) override {
    poll_once(from_now(longest));
    return !is_over_;
  }

  bool is_deaf() const override { return has_failed_to_accept; }

  void shut_down() override {
    if (std::exchange(is_shut_down_, true)) return;
    // Calls that wait in the library would be cancelled, unless a request takes each first.
    constexpr int kLastRequests = 1024;
    for (int i = 0; i < kLastRequests; ++i) request_call();
    grpc_server_shutdown_and_notify(server_, queue_, this);
  }

  void disconnect() override { grpc_server_cancel_all_calls(server_); }

 private:
  void request_call() {
    std::make_shared<CoreStream>()->request(server_, queue_, [this](Batch& batch) {
      if (!batch.stream->read_head() || is_over_) return;
      if (!is_shut_down_) request_call();
      accept_(batch.stream);
    });
  }

  grpc_completion_type poll_once(gpr_timespec deadline) {
    const grpc_event event = grpc_completion_queue_next(queue_, deadline, nullptr);
    if (event.type == GRPC_OP_COMPLETE && event.tag == this) {
      is_over_ = true;
    } else if (event.type == GRPC_OP_COMPLETE) {
      const std::unique_ptr<Batch> batch(static_cast<Batch*>(event.tag));
      batch->stream->complete(*batch);
    }
    return event.type;
  }

  std::function<void(std::shared_ptr<Stream>)> accept_;
  grpc_server_credentials* credentials_;
  grpc_completion_queue* queue_;
  grpc_server* server_;
  bool is_shut_down_ = false;
  bool is_over_ = false;
};

}  // namespace
}  // namespace ferrule::serve::grpc

ferrule::serve::grpc::Transport* ferrule_make_grpc_transport(
    const ferrule::serve::grpc::TransportOptions& options) {
  return new ferrule::serve::grpc::CoreTransport(options);
}
