// Which version of each model is live.
#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "serve/settings.hpp"
#include "serve/version.hpp"

namespace ferrule::serve {

/// Receives a line for the operator, on any thread.
using Log = std::function<void(const std::string& line)>;

/// What a model's folder held when it was last read.
struct Standing {
  std::shared_ptr<const Version> live;  ///< Null while the folder has had no version.
  /// Versions that were live, with no text, and those that could not be loaded, with the cause.
  std::map<int64_t, std::string, std::greater<>> ended;
};

/// One thread refreshes it, while any others ask.
class ServedModel {
 public:
  /// Unless the source is awaited, it fails if the folder holds something, but no version that loads.
  ServedModel(Source source, Log log);

  const std::string& name() const { return source_.name; }
  const std::string& quoted_name() const { return quoted_name_; }
  std::shared_ptr<const Standing> standing() const;
  int64_t failed_loads() const { return failed_loads_; }

  /// Makes the highest version that loads the live one. If none does, the live one stays.
  void refresh();

 private:
  using Clock = std::chrono::steady_clock;
  struct Failure {
    std::string stamp;
    std::string cause;
    Clock::time_point time;
  };

  /// Null if the folder is being written to, or does not load.
  std::shared_ptr<const Version> try_to_load(int64_t number, const std::filesystem::path& folder,
                                             const std::string& stamp);

  Source source_;
  std::string quoted_name_;
  Log log_;
  std::string live_stamp_;
  std::map<int64_t, Failure> failures_;
  std::atomic<int64_t> failed_loads_ = 0;
  mutable std::mutex mutex_;  ///< Guards `standing_`, the pointer.
  std::shared_ptr<const Standing> standing_ = std::make_shared<Standing>();
};

using Catalog = std::deque<ServedModel>;

}  // namespace ferrule::serve
