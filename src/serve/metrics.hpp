#pragma once

#include <array>
#include <map>
#include <string>

#include "serve/catalog.hpp"
#include "serve/http.hpp"

namespace ferrule::serve {

/// For the thread that serves the sockets alone.
class Metrics {
 public:
  /// `model` is null for a request that reached none, so that no client can add a label.
  void count_response(const ServedModel* model, Status status) { ++responses_[{model, status}]; }
  void time_inference(const ServedModel& model, double seconds);

  /// In Prometheus's text format.
  Response report(const Catalog& catalog) const;

  int64_t connections = 0;
  int64_t inferences = 0;  ///< Running or waiting.

 private:
  static constexpr std::array kBounds{2.5e-5, 1e-4, 2.5e-4, 1e-3, 2.5e-3, 0.01,
                                      0.025,  0.1,  0.25,   1.0,  2.5,    10.0};
  struct Histogram {
    std::array<int64_t, kBounds.size() + 1> counts{};
    double sum = 0;
  };

  std::map<std::pair<const ServedModel*, Status>, int64_t> responses_;
  std::map<const ServedModel*, Histogram> times_;
};

}  // namespace ferrule::serve
