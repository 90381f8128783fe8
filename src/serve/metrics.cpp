#include "serve/metrics.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>

namespace ferrule::serve {
namespace {

constexpr std::array kSecondBounds{2.5e-5, 1e-4, 2.5e-4, 1e-3, 2.5e-3, 0.01,
                                   0.025,  0.1,  0.25,   1.0,  2.5,    10.0};
/// TensorFlow Serving's, so that both servers' histograms add up while one replaces the other.
constexpr auto kMicroBounds = [] {
  std::array<double, 33> bounds{10};
  for (size_t i = 1; i < bounds.size(); ++i) bounds[i] = bounds[i - 1] * 1.8;
  return bounds;
}();

std::string_view labels_of(Api api) {
  switch (api) {
    case Api::RestPredict: return R"(API="predict",entrypoint="REST")";
    case Api::RestInfer: return R"(API="infer",entrypoint="REST")";
    case Api::GrpcPredict: return R"(API="Predict",entrypoint="GRPC")";
    case Api::GrpcInfer: return R"(API="ModelInfer",entrypoint="GRPC")";
  }
  FERRULE_BUG("unknown API");
}

std::string label_of(const ServedModel* model, std::string_view key = "model") {
  std::string text = fmt::format("{}=\"", key);
  for (const char c : model != nullptr ? model->name() : "") {
    if (c == '"' || c == '\\' || c == '\n') text += '\\';
    text += c == '\n' ? 'n' : c;
  }
  return text + '"';
}

int64_t resident_bytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * ::sysconf(_SC_PAGESIZE);
}

class Exposition {
 public:
  void begin(std::string_view name, std::string_view type, std::string_view help) {
    name_ = name;
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
  }
  template <class Number>
  void add(Number value, const std::string& labels = "", std::string_view suffix = "") {
    text += fmt::format("{}{}{} {}\n", name_, suffix, labels.empty() ? "" : "{" + labels + "}", value);
  }
  void add_histogram(const Metrics::Histogram& histogram, std::span<const double> bounds,
                     const std::string& labels) {
    if (histogram.counts.empty()) return;
    int64_t total = 0;
    for (size_t i = 0; i < histogram.counts.size(); ++i) {
      const std::string bound = i < bounds.size() ? fmt::format("{:g}", bounds[i]) : "+Inf";
      add(total += histogram.counts[i], fmt::format("{},le=\"{}\"", labels, bound), "_bucket");
    }
    add(histogram.sum, labels, "_sum");
    add(total, labels, "_count");
  }

  std::string text;

 private:
  std::string_view name_;
};

}  // namespace

void Metrics::Histogram::add(std::span<const double> bounds, double value) {
  counts.resize(bounds.size() + 1);
  ++counts[std::ranges::lower_bound(bounds, value) - bounds.begin()];
  sum += value;
}

void Metrics::count(const Subject& subject, Status status, std::optional<Timing> timing) {
  const std::lock_guard lock(mutex_);
  Tally& tally = tallies_[subject.model];
  ++tally.responses[status];
  if (!subject.inference) return;
  ++tally.inferences[status];
  if (!timing) return;
  tally.seconds.add(kSecondBounds, timing->seconds);
  if (status != Status::Ok) return;
  tally.request_micros[*subject.inference].add(kMicroBounds, timing->seconds * 1e6);
  tally.worker_micros.add(kMicroBounds, timing->worker_seconds * 1e6);
}

Response Metrics::report(const Catalog& catalog) const {
  std::unique_lock lock(mutex_);
  const auto tallies = tallies_;
  lock.unlock();

  Exposition page;
  page.begin("ferrule_responses_total", "counter", "Responses, by HTTP status.");
  for (const auto& [model, tally] : tallies) {
    for (const auto& [status, count] : tally.responses)
      page.add(count, fmt::format("{},code=\"{}\"", label_of(model), static_cast<int>(status)));
  }
  page.begin("ferrule_inference_seconds", "histogram", "From a whole request to its reply, queue included.");
  for (const auto& [model, tally] : tallies)
    page.add_histogram(tally.seconds, kSecondBounds, label_of(model));

  page.begin(":tensorflow:serving:request_count", "counter", "Requests for an inference, by gRPC's status.");
  for (const auto& [model, tally] : tallies) {
    std::map<std::string_view, int64_t> counts;
    for (const auto& [status, count] : tally.inferences) counts[code_of(status).name] += count;
    for (const auto& [name, count] : counts)
      page.add(count, fmt::format("{},status=\"{}\"", label_of(model, "model_name"), name));
  }
  page.begin(":tensorflow:serving:request_latency", "histogram",
             "Microseconds of an inference that succeeded.");
  for (const auto& [model, tally] : tallies) {
    for (const auto& [api, histogram] : tally.request_micros)
      page.add_histogram(histogram, kMicroBounds,
                         fmt::format("{},{}", label_of(model, "model_name"), labels_of(api)));
  }
  page.begin(":tensorflow:serving:runtime_latency", "histogram", "The same without the queue.");
  for (const auto& [model, tally] : tallies) {
    page.add_histogram(tally.worker_micros, kMicroBounds,
                       label_of(model, "model_name") + R"(,API="Predict",runtime="Ferrule")");
  }

  const std::vector<const ServedModel*> models = catalog.models();
  page.begin("ferrule_live_version", "gauge", "The version for requests that name none.");
  for (const ServedModel* model : models) {
    if (const auto newest = model->standing()->newest) page.add(newest->number(), label_of(model));
  }
  page.begin("ferrule_failed_loads_total", "counter", "Attempts to load a version that failed.");
  for (const ServedModel* model : models) page.add(model->failed_loads(), label_of(model));
  page.begin("ferrule_inferences_in_flight", "gauge", "Inferences that are running or in the queue.");
  page.add(inferences.load());
  page.begin("ferrule_connections", "gauge", "Open connections for REST.");
  page.add(connections.load());
  page.begin("process_resident_memory_bytes", "gauge", "Resident memory.");
  page.add(resident_bytes());
  return {.body = std::move(page.text), .content_type = "text/plain; version=0.0.4; charset=utf-8"};
}

}  // namespace ferrule::serve
