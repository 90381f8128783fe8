#include "serve/grpc/front.hpp"

#include <dlfcn.h>

#include "support/names.hpp"

namespace ferrule::serve::grpc {
namespace {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<double>;

/// Protobuf's limit.
constexpr int64_t kLongestMessage = INT32_MAX;
/// Clients take 8 KiB of trailers, where a byte may need three.
constexpr size_t kLongestError = 2000;

/// The module is never closed, since its library keeps threads.
std::unique_ptr<Transport> open_transport(const TransportOptions& options) {
  void* module = ::dlopen(FERRULE_GRPC_MODULE, RTLD_NOW | RTLD_LOCAL);
  void* make = module != nullptr ? ::dlsym(module, "ferrule_make_grpc_transport") : nullptr;
  if (make == nullptr) fail("cannot serve gRPC: {}; install Ferrule again, with gRPC's library", ::dlerror());
  return std::unique_ptr<Transport>(reinterpret_cast<decltype(&ferrule_make_grpc_transport)>(make)(options));
}

/// The library's report nests errors in each other. The system's own words say the most.
std::string_view gist_of(std::string_view report) {
  if (constexpr std::string_view kKey = "os_error:\""; report.find(kKey) != report.npos) {
    report.remove_prefix(report.find(kKey) + kKey.size());
    return report.substr(0, report.find('"'));
  }
  return report.substr(0, report.find(" {"));
}

}  // namespace

/// It belongs to the front's thread, but for what is atomic and for the answer, which any thread may give.
struct Front::Call {
  enum class Phase : uint8_t { Reading, Working, Watching, Reloading };

  Call(Service& own_service, std::shared_ptr<Stream> own_stream)
      : service(own_service), stream(std::move(own_stream)) {}
  ~Call() { hold(0); }

  void hold(int64_t bytes) { service.hold(bytes - held_bytes.exchange(bytes)); }
  void enter(Phase next) {
    phase = next;
    phase_start = Clock::now();
  }
  void cancel() { __atomic_store_n(&is_cancelled, 1, __ATOMIC_RELAXED); }

  /// Only the first answer counts.
  bool count(Status status, std::optional<Timing> timing = std::nullopt) {
    if (is_answered.exchange(true)) return false;
    service.metrics.count(subject, status, timing);
    return true;
  }

  void answer(Reply reply, std::optional<Timing> timing = std::nullopt) {
    const auto kept = std::make_shared<const Reply>(std::move(reply));
    if (!count(Status::Ok, timing)) return;
    hold(static_cast<int64_t>(kept->message.size()));
    const Outgoing message{kept->message.pieces(), kept};
    stream->finish(0, "", &message);
  }

  void answer(const Refusal& refusal, std::optional<Timing> timing = std::nullopt) {
    if (!count(refusal.status, timing)) return;
    const std::string text = printable(std::string_view(refusal.what()).substr(0, kLongestError));
    stream->finish(code_of(refusal.status).number, std::string_view(text).substr(0, kLongestError), nullptr);
  }

  Service& service;
  const std::shared_ptr<Stream> stream;
  Phase phase = Phase::Reading;
  Clock::time_point phase_start = Clock::now();
  std::optional<Clock::time_point> answer_time;  ///< When it was first seen to have its answer.
  int64_t most_bytes = 0;
  std::string request;
  Subject subject;
  std::string last_sent;  ///< Of a watch.
  int32_t is_cancelled = 0;
  std::atomic<bool> is_answered = false;
  std::atomic<int64_t> held_bytes = 0;
};

Front::Front(Service& service, Keeper& keeper, Post post, std::string host, Log log)
    : service_(service),
      keeper_(keeper),
      post_(std::move(post)),
      host_(std::move(host)),
      log_(std::move(log)),
      port_(service.settings.grpc.port),
      timeout_(std::chrono::round<Clock::duration>(Seconds(service.settings.timeout_seconds))) {
  open();
  thread_ = std::thread([this] { run(); });
}

Front::~Front() {
  service_.is_draining = true;
  thread_.join();
}

void Front::open() {
  const GrpcSettings& settings = service_.settings.grpc;
  transport_ = open_transport({settings, service_.most_held_bytes(),
                               std::chrono::ceil<std::chrono::milliseconds>(timeout_), kIdleTime,
                               [this](std::shared_ptr<Stream> stream) { accept(std::move(stream)); }});
  const std::string_view how = settings.tls ? "gRPC with TLS" : "gRPC";
  if (port_) port_ = listen(fmt::format("{}:{}", host_, *port_), "choose another port");
  if (!settings.socket_path.empty()) {
    listen("unix:" + settings.socket_path, "choose another --grpc_socket_path");
    log_(fmt::format("serving {} on unix:{}", how, settings.socket_path));
  }
  if (port_) log_(fmt::format("serving {} on {}:{}", how, host_, *port_));
  transport_->start();
}

int Front::listen(const std::string& address, std::string_view way_out) {
  std::string cause;
  const int port = transport_->listen(address, cause);
  if (port != 0) return port;
  const bool is_of_tls = service_.settings.grpc.tls && cause.find("os_error") == cause.npos;
  fail("cannot serve gRPC on {}: {}; {}", address, gist_of(cause),
       is_of_tls ? "--ssl_config_file must hold the texts of a key and its certificate, as PEM" : way_out);
}

void Front::run() {
  for (;;) {
    if (transport_) serve_until_closed();
    transport_.reset();
    if (service_.is_draining) return;
    try {
      open();
    } catch (const std::exception& error) {
      log_(error.what());
      transport_.reset();
      std::this_thread::sleep_for(1s);
    }
  }
}

bool Front::is_closing() const { return service_.is_draining || transport_->is_deaf(); }

void Front::serve_until_closed() {
  Clock::time_point next_tick = Clock::now();
  Clock::time_point last_open = Clock::now();
  Clock::time_point last_busy = Clock::now();
  bool is_shut_down = false;
  while (transport_->poll(kTick) || !calls_.empty()) {
    const Clock::time_point now = Clock::now();
    if (now < next_tick) continue;
    next_tick = now + kTick;
    for (const std::shared_ptr<Call>& call : calls_) check_time(*call, now);
    if (!is_shut_down || !calls_.empty()) last_busy = now;
    if (!is_closing()) last_open = now;
    // The library cancels the calls that are still on their way, so wait a while for a gap between them.
    if (!is_shut_down && is_closing() && (now > last_arrival_ + kTick || now > last_open + kLastCall)) {
      transport_->shut_down();
      is_shut_down = true;
    }
    // The library would wait long for idle clients to agree.
    if (now > last_busy + kLastCall) transport_->disconnect();
  }
  if (transport_->is_deaf())
    log_("gRPC ran out of descriptors, and closed its connections; raise `ulimit -n`");
}

void Front::accept(std::shared_ptr<Stream> stream) {
  const auto call = std::make_shared<Call>(service_, std::move(stream));
  calls_.insert(call);
  last_arrival_ = call->phase_start;
  call->stream->await_end([this, call] {
    call->cancel();
    // A client gives up by its own clock, a moment before the server would.
    if (call->stream->is_near_deadline(kTick)) call->count(Status::GatewayTimeout);
    call->is_answered = true;
    calls_.erase(call);
  });
  try {
    call->most_bytes = admit(service_, call->stream->method, call->stream->authorization);
  } catch (const std::exception&) {
    return call->answer(current_refusal());
  }
  call->stream->read(call->most_bytes, [this, call](Incoming incoming) {
    try {
      if (!call->is_answered) dispatch(call, std::move(incoming));
    } catch (const std::exception&) {
      call->answer(current_refusal());
    }
  });
}

void Front::dispatch(const std::shared_ptr<Call>& call, Incoming incoming) {
  if (incoming.kind == Incoming::Kind::TooLong) refuse_long_body(call->most_bytes);
  if (incoming.kind == Incoming::Kind::None) refuse(Status::Unprocessable, "the call has no whole request");
  try {
    inflate_body(incoming.bytes, incoming.encoding, call->most_bytes);
  } catch (const Refusal&) {
    throw;
  } catch (const Error& error) {
    refuse(Status::Unprocessable, "{}", error.what());
  }
  call->request = std::move(incoming.bytes);
  call->hold(std::ssize(call->request));

  Route route;
  try {
    find_route(service_, call->stream->method, Fields(call->request), route);
  } catch (const std::exception&) {
    call->subject = route.subject;
    throw;
  }
  call->subject = route.subject;
  service_.check_held(call->held_bytes);
  if (route.work) return infer(call, std::move(route.work));
  if (route.is_watch) {
    call->enter(Call::Phase::Watching);
    return update_watch(*call);
  }
  if (!route.reload) return call->answer({std::move(route.reply)});
  call->enter(Call::Phase::Reloading);
  keeper_.reload(
      std::move(*route.reload), [call] { return !call->is_answered; },
      [call, reply = route.reply](const std::optional<Refusal>& refusal) {
        refusal ? call->answer(*refusal) : call->answer({reply});
      });
}

void Front::infer(const std::shared_ptr<Call>& call, std::function<Reply(const volatile int32_t*)> work) {
  service_.enter_queue();
  call->enter(Call::Phase::Working);
  post_([call, work = std::move(work), arrival = call->phase_start] {
    const Clock::time_point start = Clock::now();
    const int64_t most_bytes = std::min(call->service.settings.limits.memory_bytes, kLongestMessage);
    Reply reply;
    std::optional<Refusal> refusal;
    try {
      if (__atomic_load_n(&call->is_cancelled, __ATOMIC_RELAXED) == 0) reply = work(&call->is_cancelled);
      if (std::cmp_greater(reply.message.size(), most_bytes)) refuse_long_reply(most_bytes);
    } catch (const std::exception&) {
      refusal = current_refusal();
    }
    std::string().swap(call->request);
    call->service.leave_queue();
    if (__atomic_load_n(&call->is_cancelled, __ATOMIC_RELAXED) != 0) return;
    const Clock::time_point end = Clock::now();
    const Timing timing{Seconds(end - arrival).count(), Seconds(end - start).count()};
    refusal ? call->answer(*refusal, timing) : call->answer(std::move(reply), timing);
  });
}

void Front::check_time(Call& call, Clock::time_point now) {
  const double allowed = service_.settings.call_timeout_seconds;
  if (call.is_answered) {
    if (!call.answer_time) call.answer_time = now;
    if (now > *call.answer_time + timeout_ + 1s * (call.held_bytes / kSlowestRate)) call.stream->cancel();
  } else if (call.phase == Call::Phase::Reading && now > call.phase_start + timeout_) {
    call.answer(
        Refusal(Status::RequestTimeout, "the request came too slowly; send it at once, or raise --timeout"));
  } else if (call.phase == Call::Phase::Working && allowed > 0 && now > call.phase_start + Seconds(allowed)) {
    call.answer(late_call(allowed, "--call-timeout"));
    call.cancel();
  } else if (call.phase == Call::Phase::Watching) {
    update_watch(call);
  }
}

void Front::update_watch(Call& call) {
  const bool is_last = is_closing();
  Route route;
  find_route(service_, call.stream->method, Fields(call.request), route);
  const auto message = std::make_shared<const std::string>(route.reply.joined());
  if (*message != call.last_sent && call.stream->write({{*message}, message})) call.last_sent = *message;
  if (is_last) call.answer(Refusal(Status::Unavailable, "the server is closing its connections"));
}

}  // namespace ferrule::serve::grpc
