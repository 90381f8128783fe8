#include "serve/connection.hpp"

#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>

#include <boost/asio/post.hpp>

namespace ferrule::serve {
namespace {

using namespace std::chrono_literals;
using boost::system::error_code;

/// Longer than load balancers keep a connection, so that it is they who close it.
constexpr auto kIdleTime = 15min;
/// In a drain, a request that is already on its way gets this long to arrive, and a reply to be read.
constexpr auto kLastCall = 500ms;
/// Only the clients of longer calls are watched, which costs a system call.
constexpr auto kQuickCall = 50ms;
/// A silent connection is probed after this many seconds, so that a client whose host has vanished is
/// noticed.
constexpr int kKeepAliveSeconds = 30;
/// A body that moves more slowly than this, in bytes a second, uses up its time.
constexpr int64_t kSlowestRate = 8 << 10;
/// All bodies together may take this many times the limit for one, or this many bytes if that is more.
constexpr int64_t kBodiesHeld = 16;
constexpr int64_t kLeastBudget = 64 << 20;
/// Bodies up to this length are bounded by the number of connections, and are taken whatever else is held.
constexpr int64_t kSmallBody = 64 << 10;

/// A worker that wakes would otherwise take the core from the thread that woke it, for every request. Two
/// such switches cost more than a small model does.
void stop_preempting() {
  thread_local bool is_done = false;
  const sched_param no_priority{};
  if (!std::exchange(is_done, true) && ::sched_getscheduler(0) == SCHED_OTHER)
    ::sched_setscheduler(0, SCHED_BATCH, &no_priority);
}

}  // namespace

Connection::Connection(Hub& hub, Socket socket)
    : hub_(hub),
      socket_(std::move(socket)),
      reader_(hub.service.settings.limits.body_bytes),
      timeout_(std::chrono::round<Clock::duration>(
          std::chrono::duration<double>(hub.service.settings.timeout_seconds))) {}

void Connection::start() {
  hub_.connections.insert(shared_from_this());
  hub_.service.metrics.connections = std::ssize(hub_.connections);
  error_code ignored;
  socket_.set_option(asio::ip::tcp::no_delay(true), ignored);
  socket_.non_blocking(true, ignored);
  socket_.set_option(Socket::keep_alive(true), ignored);
  ::setsockopt(socket_.native_handle(), IPPROTO_TCP, TCP_KEEPIDLE, &kKeepAliveSeconds,
               sizeof kKeepAliveSeconds);
  enter(Phase::Idle, timeout_);
  read();
}

void Connection::close() {
  const std::shared_ptr<Connection> self = shared_from_this();
  error_code ignored;
  socket_.close(ignored);
  hold(0);
  hub_.connections.erase(self);
  hub_.service.metrics.connections = std::ssize(hub_.connections);
}

void Connection::enter(Phase phase, Clock::duration time_allowed) {
  phase_ = phase;
  phase_start_ = Clock::now();
  deadline_ = phase_start_ + time_allowed;
}

/// Progress buys time, but never more than the timeout at once.
void Connection::credit(size_t bytes) {
  deadline_ = std::min(deadline_ + Clock::duration(1s) * static_cast<int64_t>(bytes) / kSlowestRate,
                       Clock::now() + timeout_);
}

void Connection::hold(int64_t bytes) { hub_.held_bytes += bytes - std::exchange(held_bytes_, bytes); }

Clock::time_point Connection::waiting_since() const {
  return phase_ == Phase::Working ? Clock::time_point::max() : phase_start_;
}

void Connection::check_time(Clock::time_point now) {
  if (hub_.service.is_draining && (phase_ == Phase::Idle || phase_ == Phase::Closing))
    deadline_ = std::min(deadline_, now + kLastCall);
  if (phase_ == Phase::Working) return watch_call(now);
  if (now < deadline_) return;
  if (phase_ != Phase::Head && phase_ != Phase::Body) return close();
  is_late_ = true;
  error_code ignored;
  socket_.cancel(ignored);
}

void Connection::watch_call(Clock::time_point now) {
  const double allowed = hub_.service.settings.call_timeout_seconds;
  const bool is_late = allowed > 0 && std::chrono::duration<double>(now - phase_start_).count() >= allowed;
  if (!is_late && (now - phase_start_ < kQuickCall || !has_client_left())) return;
  __atomic_store_n(std::exchange(cancel_, nullptr).get(), 1, __ATOMIC_RELAXED);
  if (!is_late) return close();
  respond(
      error_response(Status::GatewayTimeout,
                     fmt::format("the call took more than {} s; raise --call-timeout if it may", allowed)),
      model_);
}

/// A client that has only stopped sending looks like one that has closed, until it is sent something. Every
/// reply begins with the same byte, so that goes ahead; a closed socket answers it with a reset.
bool Connection::has_client_left() {
  pollfd events{.fd = socket_.native_handle(), .events = POLLRDHUP};
  if (::poll(&events, 1, 0) <= 0) return false;
  if ((events.revents & (POLLHUP | POLLERR)) != 0) return true;
  if (is_probed_) return false;
  error_code error;
  is_probed_ = socket_.write_some(asio::buffer("H", 1), error) == 1;
  return error && error != asio::error::would_block;
}

void Connection::read() {
  socket_.async_read_some(
      asio::buffer(received_), [this, self = shared_from_this()](error_code error, size_t count) {
        if (!socket_.is_open()) return;
        if (std::exchange(is_late_, false)) {
          return refuse_and_close(error_response(
              Status::RequestTimeout, "the request came too slowly; send it at once, or raise --timeout"));
        }
        if (error) return close();
        if (phase_ == Phase::Closing) return read();
        if (phase_ == Phase::Body) credit(count);
        reader_.receive({received_.data(), count});
        advance();
      });
}

void Connection::advance() {
  try {
    if (!read_request()) return read();
  } catch (const std::exception&) {
    return refuse_and_close(response_to_exception());
  }
  dispatch();
}

bool Connection::read_request() {
  const Request& request = reader_.request();
  if (phase_ == Phase::Idle && reader_.has_begun()) enter(Phase::Head, timeout_);
  const bool has_new_head = phase_ != Phase::Body;
  if (has_new_head) {
    if (!reader_.read_head()) return false;
    authorize(hub_.service, request);
    enter(Phase::Body, timeout_);
  }
  const bool is_whole = reader_.read_body();
  hold(std::ssize(request.body));
  if (held_bytes_ > kSmallBody &&
      hub_.held_bytes > std::max(kBodiesHeld * hub_.service.settings.limits.body_bytes, kLeastBudget))
    refuse(Status::Unavailable, "the server holds too many large requests; try again");
  if (has_new_head && !is_whole && request.expects_continue) {
    constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";
    error_code error;
    if (socket_.write_some(asio::buffer(kContinue.data(), kContinue.size()), error) != kContinue.size())
      fail("read the earlier replies before you ask to continue");
  }
  return is_whole;
}

void Connection::dispatch() {
  Request& request = reader_.request();
  keeps_alive_ = request.keeps_alive;
  Route route = find_route(hub_.service, request);
  if (!route.work) return respond(std::move(route.response), route.model);
  if (hub_.service.metrics.inferences >= hub_.most_inferences) {
    return respond(error_response(Status::Unavailable, "the queue is full; try again, or raise --queue"),
                   route.model);
  }
  ++hub_.service.metrics.inferences;
  enter(Phase::Working, {});
  model_ = route.model;
  cancel_ = std::make_shared<int32_t>(0);
  request.cancel = cancel_.get();
  asio::post(hub_.workers, [self = shared_from_this(), cancel = cancel_, home = socket_.get_executor(),
                            work = std::move(route.work), whole = std::exchange(request, {})]() mutable {
    stop_preempting();
    Response response =
        __atomic_load_n(cancel.get(), __ATOMIC_RELAXED) == 0 ? work(std::move(whole)) : Response{};
    asio::post(
        home, [self = std::move(self), cancel = std::move(cancel), response = std::move(response)]() mutable {
          Metrics& metrics = self->hub_.service.metrics;
          --metrics.inferences;
          if (self->cancel_ != cancel) return;
          metrics.time_inference(*self->model_,
                                 std::chrono::duration<double>(Clock::now() - self->phase_start_).count());
          self->respond(std::move(response), self->model_);
        });
  });
}

/// Where the next request begins is not known.
void Connection::refuse_and_close(Response response) {
  keeps_alive_ = false;
  respond(std::move(response), nullptr);
}

void Connection::respond(Response response, const ServedModel* model) {
  hub_.service.metrics.count_response(model, response.status);
  keeps_alive_ = keeps_alive_ && !hub_.service.is_draining;
  head_ = head_of(response, keeps_alive_);
  if (reader_.request().method != "HEAD") body_ = std::move(response.body);
  reader_.begin_next();
  hold(std::ssize(body_));
  enter(Phase::Writing, timeout_);
  write(std::exchange(is_probed_, false) ? 1 : 0);
}

void Connection::write(size_t done) {
  const std::array<asio::const_buffer, 2> rest{asio::buffer(head_) + done,
                                               asio::buffer(body_) + (done - std::min(done, head_.size()))};
  socket_.async_write_some(rest, [this, done, self = shared_from_this()](error_code error, size_t count) {
    if (error || !socket_.is_open()) return close();
    if (done + count == head_.size() + body_.size()) return finish_response();
    credit(count);
    write(done + count);
  });
}

void Connection::finish_response() {
  std::string().swap(body_);
  hold(0);
  if (keeps_alive_) {
    enter(Phase::Idle, kIdleTime);
    return advance();
  }
  // Closing with bytes unread would reset the connection, and could destroy the response on its way.
  error_code ignored;
  socket_.shutdown(Socket::shutdown_send, ignored);
  enter(Phase::Closing, timeout_);
  read();
}

}  // namespace ferrule::serve
