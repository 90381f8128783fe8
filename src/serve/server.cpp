// Listening, watching the folders, and shutting down.
#include "serve/server.hpp"

#include <sys/resource.h>

#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <condition_variable>
#include <csignal>
#include <thread>

#include "serve/connection.hpp"

namespace ferrule::serve {
namespace {

using namespace std::chrono_literals;
using asio::ip::tcp;
using boost::system::error_code;

/// One timer for all deadlines costs a request nothing.
constexpr auto kTick = 50ms;

/// Takes the descriptors that the system allows, and keeps some back for loading versions.
size_t most_connections() {
  constexpr rlim_t kWanted = 10'000;
  constexpr rlim_t kKept = 32;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::max(limit.rlim_cur, std::min(limit.rlim_max, kWanted + kKept));
  ::setrlimit(RLIMIT_NOFILE, &limit);
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return std::clamp(limit.rlim_cur, kKept + 1, kWanted + kKept) - kKept;
}

int worker_count(const Settings& settings) {
  return settings.workers > 0 ? settings.workers
                              : std::max(static_cast<int>(std::thread::hardware_concurrency()), 1);
}

class Server {
 public:
  Server(const Settings& settings, const Catalog& catalog, const Log& log)
      : log_(log), hub_(settings, catalog, worker_count(settings)) {
    listen(settings);
  }

  void run() {
    signals_.async_wait([this](error_code, int) { drain(); });
    await_clients();
    tick();
    io_.run();
    hub_.workers.join();
  }

 private:
  void listen(const Settings& settings) {
    try {
      const auto found = tcp::resolver(io_).resolve(settings.host, std::to_string(settings.port));
      // Of the addresses of a name such as localhost, all clients can reach that of IPv4.
      const auto first = std::find_if(found.begin(), found.end(),
                                      [](const auto& entry) { return entry.endpoint().address().is_v4(); });
      acceptor_ = tcp::acceptor(io_, (first != found.end() ? first : found.begin())->endpoint());
      acceptor_.non_blocking(true);
    } catch (const boost::system::system_error& error) {
      fail("cannot listen on {}, port {}: {}; choose another with --host or --port", settings.host,
           settings.port, error.code().message());
    }
    const asio::ip::address address = acceptor_.local_endpoint().address();
    if (!address.is_loopback() && settings.token.empty())
      log_("anyone who reaches this address can call the models; to prevent that, set FERRULE_TOKEN");
    log_(fmt::format("listening on http://{}:{}",
                     address.is_v6() ? "[" + address.to_string() + "]" : address.to_string(),
                     acceptor_.local_endpoint().port()));
  }

  void await_clients() {
    is_awaiting_ = true;
    acceptor_.async_wait(tcp::acceptor::wait_read, [this](error_code error) {
      is_awaiting_ = false;
      if (!error && acceptor_.is_open() && accept_all()) await_clients();
    });
  }

  /// False if there is no room for more; the next tick tries again.
  bool accept_all() {
    for (;;) {
      Socket socket(io_);
      error_code error;
      acceptor_.accept(socket, error);
      if (error) return error == asio::error::would_block;
      if (hub_.connections.size() >= most_connections_) make_room();
      std::make_shared<Connection>(hub_, std::move(socket))->start();
      if (hub_.connections.size() > most_connections_) return false;
    }
  }

  /// So that clients which only hold connections cannot shut others out.
  void make_room() {
    Connection& oldest = **std::ranges::min_element(hub_.connections, {}, &Connection::waiting_since);
    if (oldest.waiting_since() != Clock::time_point::max()) oldest.close();
  }

  void tick() {
    const Clock::time_point now = Clock::now();
    for (auto next = hub_.connections.begin(); next != hub_.connections.end();) (*next++)->check_time(now);
    if (hub_.service.is_draining && hub_.connections.empty()) return;
    if (acceptor_.is_open() && !is_awaiting_ && hub_.connections.size() <= most_connections_) await_clients();
    timer_.expires_after(kTick);
    timer_.async_wait([this](error_code) { tick(); });
  }

  void drain() {
    signals_.clear();  // A second signal ends the process at once.
    hub_.service.is_draining = true;
    accept_all();  // Those that the system has accepted for us would be reset.
    acceptor_.close();
    log_("answering the requests that are under way, then stopping");
  }

  const Log& log_;
  asio::io_context io_{1};
  asio::signal_set signals_{io_, SIGTERM, SIGINT};
  asio::steady_timer timer_{io_};
  tcp::acceptor acceptor_{io_};
  bool is_awaiting_ = false;
  const size_t most_connections_ = most_connections();
  Hub hub_;
};

void watch(const std::stop_token& stop, Catalog& catalog, std::chrono::duration<double> period) {
  std::mutex mutex;
  std::condition_variable_any never;
  std::unique_lock lock(mutex);
  while (!never.wait_for(lock, stop, period, [&] { return stop.stop_requested(); })) {
    for (ServedModel& model : catalog) model.refresh();
  }
}

}  // namespace

void serve(const Settings& settings, const Log& log) {
  std::signal(SIGPIPE, SIG_IGN);  // The log's reader may go away.
  Catalog catalog;
  for (const Source& source : settings.sources) catalog.emplace_back(source, log);
  Server server(settings, catalog, log);
  std::jthread watcher;
  if (settings.poll_seconds > 0)
    watcher = std::jthread(watch, std::ref(catalog), std::chrono::duration<double>(settings.poll_seconds));
  server.run();
}

}  // namespace ferrule::serve
