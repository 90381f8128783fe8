// Which versions of one model are live.
#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>

#include "serve/settings.hpp"
#include "serve/version.hpp"

namespace ferrule::serve {

class CompileCache;

/// The version that a request asks for. With neither, the newest.
struct Choice {
  std::optional<int64_t> number;
  std::string label;
};

/// What a model's folder held when it was last read. Versions and labels change together.
struct Standing {
  struct Live {
    std::shared_ptr<const Version> version;
    std::string stamp;
  };
  struct State {
    enum class Kind : uint8_t { Loading, Available, End };

    int64_t number;
    Kind kind;
    std::string cause;  ///< Of a failed load.
  };

  /// Null if there is no such version.
  std::shared_ptr<const Version> find(const Choice& choice) const;
  std::vector<int64_t> live_numbers() const;

  std::map<int64_t, Live, std::greater<>> live;
  std::shared_ptr<const Version> newest;  ///< Null while the folder has had no version.
  bool is_held_over = false;              ///< The policy finds none that loads, so the earlier ones stay.
  Labels labels;
  std::set<int64_t, std::greater<>> compiling;
  /// Versions that were live, with no text, and those that could not be loaded, with the cause.
  std::map<int64_t, std::string, std::greater<>> ended;
};

/// One thread surveys and publishes, while any others ask.
class ServedModel {
 public:
  ServedModel(std::string name, CompileCache& cache, Log log);

  const std::string& name() const { return name_; }
  const std::string& quoted_name() const { return quoted_name_; }
  int64_t failed_loads() const { return failed_loads_; }
  std::shared_ptr<const Standing> standing() const;
  /// These refuse the request if there is none.
  std::shared_ptr<const Version> version(const Choice& choice) const;
  std::vector<Standing::State> states(const Choice& choice) const;

  /// Loads what `source` asks for and `earlier`, of the same folder, lacks. It does not wait for the
  /// compiler.
  Standing survey(const Source& source, const Standing& earlier);
  void publish(Standing next);

 private:
  using Clock = std::chrono::steady_clock;
  struct Failure {
    std::string stamp;
    std::string cause;
    Clock::time_point next_try;
  };

  void take(int64_t number, const std::filesystem::path& folder, const Standing& earlier, Standing& next);
  void check_label(const Standing& standing, const Choice& choice) const;

  std::string name_;
  std::string quoted_name_;
  CompileCache& cache_;
  Log log_;
  std::map<std::filesystem::path, Failure> failures_;
  std::atomic<int64_t> failed_loads_ = 0;
  mutable std::mutex mutex_;  ///< Guards `standing_`, the pointer.
  std::shared_ptr<const Standing> standing_ = std::make_shared<Standing>();
};

/// In TensorFlow Serving's words, which clients look for.
[[noreturn]] void refuse_as_unknown(std::string_view model, const Choice& choice);

}  // namespace ferrule::serve
