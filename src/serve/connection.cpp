#include "serve/connection.hpp"

#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>

#include <boost/asio/post.hpp>

namespace ferrule::serve {
namespace {

using namespace std::chrono_literals;
using boost::system::error_code;
using Seconds = std::chrono::duration<double>;

/// Only the clients of longer calls are watched, which costs a system call.
constexpr auto kQuickCall = 50ms;
/// A silent connection is probed after this many seconds, so that a client whose host has vanished is
/// noticed.
constexpr int kKeepAliveSeconds = 30;

/// A worker that wakes would otherwise take the core from the thread that woke it, for every request. Two
/// such switches cost more than a small model does.
void stop_preempting() {
  thread_local bool is_done = false;
  const sched_param no_priority{};
  if (!std::exchange(is_done, true) && ::sched_getscheduler(0) == SCHED_OTHER)
    ::sched_setscheduler(0, SCHED_BATCH, &no_priority);
}

}  // namespace

void Hub::post(std::function<void()> work) {
  asio::post(workers, [work = std::move(work)] {
    stop_preempting();
    work();
  });
}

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

void Connection::hold(int64_t bytes) { hub_.service.hold(bytes - std::exchange(held_bytes_, bytes)); }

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
  const Settings& settings = hub_.service.settings;
  const double own = settings.rest_timeout_seconds;
  const bool is_own = own > 0 && (settings.call_timeout_seconds == 0 || own < settings.call_timeout_seconds);
  const double allowed = is_own ? own : settings.call_timeout_seconds;
  const bool is_late = allowed > 0 && Seconds(now - phase_start_).count() >= allowed;
  if (!is_late && (now - phase_start_ < kQuickCall || !has_client_left())) return;
  __atomic_store_n(std::exchange(cancel_, nullptr).get(), 1, __ATOMIC_RELAXED);
  if (!is_late) return close();
  const Refusal late = late_call(allowed, is_own ? "--rest_api_timeout_in_ms" : "--call-timeout");
  respond(error_response(late.status, late.what()), subject_);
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
  hub_.service.check_held(held_bytes_);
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
  if (!route.work) return respond(std::move(route.response), route.subject);
  try {
    hub_.service.enter_queue();
  } catch (const Refusal&) {
    return respond(response_to_exception(), route.subject);
  }
  enter(Phase::Working, {});
  subject_ = route.subject;
  cancel_ = std::make_shared<int32_t>(0);
  request.cancel = cancel_.get();
  asio::post(hub_.workers, [self = shared_from_this(), cancel = cancel_, home = socket_.get_executor(),
                            work = std::move(route.work), whole = std::exchange(request, {})]() mutable {
    stop_preempting();
    const Clock::time_point start = Clock::now();
    Response response =
        __atomic_load_n(cancel.get(), __ATOMIC_RELAXED) == 0 ? work(std::move(whole)) : Response{};
    asio::post(home, [self = std::move(self), cancel = std::move(cancel), response = std::move(response),
                      worked = Seconds(Clock::now() - start)]() mutable {
      self->hub_.service.leave_queue();
      if (self->cancel_ != cancel) return;
      const Timing timing{Seconds(Clock::now() - self->phase_start_).count(), worked.count()};
      self->respond(std::move(response), self->subject_, timing);
    });
  });
}

/// Where the next request begins is not known.
void Connection::refuse_and_close(Response response) {
  keeps_alive_ = false;
  respond(std::move(response), {});
}

void Connection::respond(Response response, const Subject& subject, std::optional<Timing> timing) {
  hub_.service.metrics.count(subject, response.status, timing);
  if (hub_.service.settings.allows_any_origin) response.fields += kAnyOrigin;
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
