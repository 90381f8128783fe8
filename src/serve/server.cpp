// Listening, watching the folders, and shutting down.
#include "serve/server.hpp"

#include <sys/resource.h>

#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <csignal>

#include "serve/connection.hpp"
#include "serve/grpc/front.hpp"

namespace ferrule::serve {
namespace {

using asio::ip::tcp;
using boost::system::error_code;

/// Takes the descriptors that the system allows, and keeps some back for loading versions. gRPC's library
/// does not count its connections, so it gets all that are left.
size_t most_connections(bool serves_grpc) {
  constexpr rlim_t kWanted = 10'000;
  constexpr rlim_t kKept = 32;
  constexpr rlim_t kWithGrpc = 1 << 20;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur =
      std::max(limit.rlim_cur, std::min(limit.rlim_max, serves_grpc ? kWithGrpc : kWanted + kKept));
  ::setrlimit(RLIMIT_NOFILE, &limit);
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return std::clamp(limit.rlim_cur / (serves_grpc ? 2 : 1), kKept + 1, kWanted + kKept) - kKept;
}

class Server {
 public:
  Server(const Settings& settings, Catalog& catalog, asio::io_context& io, const Log& log)
      : log_(log),
        io_(io),
        most_connections_(most_connections(settings.grpc.is_on())),
        hub_(settings, catalog),
        keeper_(settings, catalog, log) {
    const asio::ip::address address = listen(settings);
    const std::string host = address.is_v6() ? "[" + address.to_string() + "]" : address.to_string();
    const bool is_open = settings.port || !settings.grpc.tls || !settings.grpc.tls->verifies_clients;
    if (!address.is_loopback() && settings.token.empty() && is_open) {
      log_(fmt::format(
          "anyone who reaches this address can call the models{}; to prevent that, set FERRULE_TOKEN",
          settings.grpc.port ? ", and change their list" : ""));
    }
    if (settings.grpc.is_on())
      grpc_.emplace(hub_.service, keeper_, [this](auto work) { hub_.post(std::move(work)); }, host, log);
    if (settings.port)
      log_(fmt::format("listening on http://{}:{}", host, acceptor_.local_endpoint().port()));
  }

  void run() {
    await_clients();
    tick();
    io_.run();
    keeper_.stop();
    grpc_.reset();
    hub_.workers.join();
  }

  void drain() {
    hub_.service.is_draining = true;
    accept_all();  // Those that the system has accepted for us would be reset.
    acceptor_.close();
    log_("answering the requests that are under way, then stopping");
  }

 private:
  /// Gives the address of the host.
  asio::ip::address listen(const Settings& settings) {
    const int port = settings.port.value_or(0);
    try {
      const auto found = tcp::resolver(io_).resolve(settings.host, std::to_string(port));
      // Of the addresses of a name such as localhost, all clients can reach that of IPv4.
      const auto first = std::find_if(found.begin(), found.end(),
                                      [](const auto& entry) { return entry.endpoint().address().is_v4(); });
      const tcp::endpoint endpoint = (first != found.end() ? first : found.begin())->endpoint();
      if (settings.port) {
        acceptor_ = tcp::acceptor(io_, endpoint);
        acceptor_.non_blocking(true);
      }
      return endpoint.address();
    } catch (const boost::system::system_error& error) {
      fail("cannot listen on {}, port {}: {}; choose another with --host or --port", settings.host, port,
           error.code().message());
    }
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

  const Log& log_;
  asio::io_context& io_;
  asio::steady_timer timer_{io_};
  tcp::acceptor acceptor_{io_};
  bool is_awaiting_ = false;
  const size_t most_connections_;
  Hub hub_;
  Keeper keeper_;
  std::optional<grpc::Front> grpc_;
};

}  // namespace

void serve(const Settings& settings, const Log& log) {
  std::signal(SIGPIPE, SIG_IGN);  // The log's reader may go away.
  std::signal(SIGCHLD, SIG_DFL);  // If a parent had it ignored, the compiler's status would be lost.
  asio::io_context io(1);
  asio::signal_set signals(io, SIGTERM, SIGINT);
  Server* running = nullptr;
  signals.async_wait([&](error_code, int) {
    signals.clear();  // A second signal ends the process at once.
    if (running != nullptr) running->drain();
  });
  // Until the server runs, a signal is all that `io` has to wait for.
  Catalog catalog(settings.sources, log, [&] { return io.poll() == 0; });
  if (io.stopped()) return log("stopping before the models are compiled");
  Server server(settings, catalog, io, log);
  running = &server;
  server.run();
}

}  // namespace ferrule::serve
