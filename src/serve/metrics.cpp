#include "serve/metrics.hpp"

#include <unistd.h>

#include <fstream>

namespace ferrule::serve {
namespace {

std::string label_of(const ServedModel* model) {
  std::string text = "model=\"";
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

  std::string text;

 private:
  std::string_view name_;
};

}  // namespace

void Metrics::time_inference(const ServedModel& model, double seconds) {
  Histogram& histogram = times_[&model];
  ++histogram.counts[std::ranges::lower_bound(kBounds, seconds) - kBounds.begin()];
  histogram.sum += seconds;
}

Response Metrics::report(const Catalog& catalog) const {
  Exposition page;
  page.begin("ferrule_responses_total", "counter", "Responses, by HTTP status.");
  for (const auto& [key, count] : responses_)
    page.add(count, fmt::format("{},code=\"{}\"", label_of(key.first), static_cast<int>(key.second)));

  page.begin("ferrule_inference_seconds", "histogram", "From a whole request to its reply, queue included.");
  for (const auto& [model, histogram] : times_) {
    int64_t total = 0;
    for (size_t i = 0; i < histogram.counts.size(); ++i) {
      const std::string bound = i < kBounds.size() ? fmt::to_string(kBounds[i]) : "+Inf";
      page.add(total += histogram.counts[i], fmt::format("{},le=\"{}\"", label_of(model), bound), "_bucket");
    }
    page.add(histogram.sum, label_of(model), "_sum");
    page.add(total, label_of(model), "_count");
  }

  page.begin("ferrule_live_version", "gauge", "The version that serves requests.");
  for (const ServedModel& model : catalog) {
    if (const auto live = model.standing()->live) page.add(live->number(), label_of(&model));
  }
  page.begin("ferrule_failed_loads_total", "counter", "Attempts to load a version that failed.");
  for (const ServedModel& model : catalog) page.add(model.failed_loads(), label_of(&model));
  page.begin("ferrule_inferences_in_flight", "gauge", "Inferences that are running or in the queue.");
  page.add(inferences);
  page.begin("ferrule_connections", "gauge", "Open connections.");
  page.add(connections);
  page.begin("process_resident_memory_bytes", "gauge", "Resident memory.");
  page.add(resident_bytes());
  return {.body = std::move(page.text), .content_type = "text/plain; version=0.0.4; charset=utf-8"};
}

}  // namespace ferrule::serve
