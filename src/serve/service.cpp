#include "serve/service.hpp"

#include <strings.h>

#include <thread>

namespace ferrule::serve {
namespace {

/// All bodies together may take this many times the limit for one, or this many bytes if that is more.
constexpr int64_t kBodiesHeld = 16;
constexpr int64_t kLeastBudget = 64 << 20;
/// Bodies up to this length are bounded by the connections and the queue, and are taken whatever else is
/// held.
constexpr int64_t kSmallBody = 64 << 10;

/// Its time does not tell how much of a guess was right.
bool is_token(std::string_view guess, std::string_view token) {
  volatile size_t difference = guess.size() ^ token.size();
  for (size_t i = 0; i < guess.size(); ++i)
    difference = difference | static_cast<unsigned char>(guess[i] ^ token[i % token.size()]);
  return difference == 0;
}

}  // namespace

Service::Service(const Settings& own_settings, const Catalog& own_catalog)
    : settings(own_settings),
      catalog(own_catalog),
      worker_count(settings.workers > 0
                       ? settings.workers
                       : std::max(static_cast<int>(std::thread::hardware_concurrency()), 1)) {}

bool Service::admits(const std::string& authorization) const {
  constexpr std::string_view kScheme = "Bearer ";
  return settings.token.empty() ||
         (::strncasecmp(authorization.c_str(), kScheme.data(), kScheme.size()) == 0 &&
          is_token(std::string_view(authorization).substr(kScheme.size()), settings.token));
}

void Service::enter_queue() {
  int64_t count = metrics.inferences;
  do {
    if (count >= worker_count + int64_t{settings.queue})
      refuse(Status::Unavailable, "the queue is full; try again, or raise --queue");
  } while (!metrics.inferences.compare_exchange_weak(count, count + 1));
}

int64_t Service::most_held_bytes() const {
  return std::max(kBodiesHeld * settings.limits.body_bytes, kLeastBudget);
}

void Service::check_held(int64_t own_bytes) const {
  if (own_bytes > kSmallBody && held_bytes_ > most_held_bytes())
    refuse(Status::Unavailable, "the server holds too many large requests; try again");
}

}  // namespace ferrule::serve
