// What REST and gRPC share: the models, the token, the queue, the budget for bodies, and the metrics.
#pragma once

#include <atomic>

#include "serve/catalog.hpp"
#include "serve/metrics.hpp"

namespace ferrule::serve {

/// For any thread.
class Service {
 public:
  Service(const Settings& own_settings, const Catalog& own_catalog);

  /// Whether the value of an Authorization header lets a client in.
  bool admits(const std::string& authorization) const;
  bool is_ready() const { return !is_draining && catalog.is_ready(); }

  /// Refuses an inference that the queue has no room for. Each other one must leave it again.
  void enter_queue();
  void leave_queue() { --metrics.inferences; }

  /// Counts bytes of requests and replies that are taken, or given back.
  void hold(int64_t change) {
    if (change != 0) held_bytes_ += change;
  }
  /// Refuses a request that holds so many bytes if all together hold too many.
  void check_held(int64_t own_bytes) const;
  int64_t most_held_bytes() const;

  const Settings& settings;
  const Catalog& catalog;
  const int worker_count;
  Metrics metrics;
  std::atomic<bool> is_draining = false;

 private:
  std::atomic<int64_t> held_bytes_ = 0;
};

/// A body that moves more slowly than this, in bytes a second, uses up its time.
constexpr int64_t kSlowestRate = 8 << 10;
/// Longer than load balancers keep a connection, so that it is they who close it.
constexpr std::chrono::minutes kIdleTime{15};
/// In a drain, a request that is already on its way gets this long to arrive, and a reply to be read.
constexpr std::chrono::milliseconds kLastCall{500};
/// One timer for all deadlines costs a request nothing.
constexpr std::chrono::milliseconds kTick{50};

}  // namespace ferrule::serve
