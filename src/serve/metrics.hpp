#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "serve/catalog.hpp"
#include "serve/http.hpp"

namespace ferrule::serve {

/// The ways to ask for an inference.
enum class Api : uint8_t { RestPredict, RestInfer, GrpcPredict, GrpcInfer };

/// What a request was for.
struct Subject {
  const ServedModel* model = nullptr;  ///< Null if it reached none, so that no client can add a label.
  std::optional<Api> inference;
};

/// Of an inference that a worker finished.
struct Timing {
  double seconds;  ///< With the queue.
  double worker_seconds;
};

/// For any thread.
class Metrics {
 public:
  void count(const Subject& subject, Status status, std::optional<Timing> timing = std::nullopt);

  /// In Prometheus's text format.
  Response report(const Catalog& catalog) const;

  std::atomic<int64_t> connections = 0;
  std::atomic<int64_t> inferences = 0;  ///< Running or waiting.

  struct Histogram {
    void add(std::span<const double> bounds, double value);

    std::vector<int64_t> counts;
    double sum = 0;
  };

 private:
  struct Tally {
    std::map<Status, int64_t> responses;
    std::map<Status, int64_t> inferences;
    Histogram seconds;
    std::map<Api, Histogram> request_micros;
    Histogram worker_micros;
  };

  mutable std::mutex mutex_;
  std::map<const ServedModel*, Tally> tallies_;
};

}  // namespace ferrule::serve
