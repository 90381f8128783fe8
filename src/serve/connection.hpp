// One client's socket. One thread serves all of them, and never runs a model, so it is always quick to answer
// a probe or to say that the queue is full.
#pragma once

#include <array>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/thread_pool.hpp>
#include <chrono>
#include <memory>
#include <set>

#include "serve/request_reader.hpp"
#include "serve/routes.hpp"

namespace ferrule::serve {

namespace asio = boost::asio;
using Clock = std::chrono::steady_clock;
using Socket = asio::basic_stream_socket<asio::ip::tcp, asio::io_context::executor_type>;

class Connection;

/// What all connections share.
struct Hub {
  Hub(const Settings& settings, const Catalog& catalog)
      : service(settings, catalog), workers(service.worker_count) {}

  /// Has a worker do it. For any thread.
  void post(std::function<void()> work);

  Service service;
  asio::thread_pool workers;
  std::set<std::shared_ptr<Connection>> connections;
};

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Hub& hub, Socket socket);

  void start();
  /// Ends it if the client is late, and gives up a call that is late or whose client has left. Call it often.
  void check_time(Clock::time_point now);
  /// Since when it has waited for its client. The end of time, if the client is waiting for us.
  Clock::time_point waiting_since() const;
  void close();

 private:
  enum class Phase : uint8_t { Idle, Head, Body, Working, Writing, Closing };

  void enter(Phase phase, Clock::duration time_allowed);
  void credit(size_t bytes);
  void hold(int64_t bytes);

  void read();
  void advance();
  bool read_request();
  void dispatch();
  void watch_call(Clock::time_point now);
  bool has_client_left();
  void respond(Response response, const Subject& subject, std::optional<Timing> timing = std::nullopt);
  void refuse_and_close(Response response);
  void write(size_t done);
  void finish_response();

  Hub& hub_;
  Socket socket_;
  RequestReader reader_;
  const Clock::duration timeout_;
  Phase phase_ = Phase::Idle;
  Clock::time_point phase_start_;
  Clock::time_point deadline_;
  bool is_late_ = false;
  bool keeps_alive_ = false;
  int64_t held_bytes_ = 0;
  Subject subject_;  ///< Of the last inference.
  /// The flag of the call that it waits for, which the worker shares.
  std::shared_ptr<int32_t> cancel_;
  bool is_probed_ = false;  ///< The first byte of the next reply has been sent.
  std::string head_;
  std::string body_;
  std::array<char, 16 << 10> received_;
};

}  // namespace ferrule::serve
