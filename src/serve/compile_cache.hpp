// Packages for the versions that are model files. A child process compiles them, so the compiler's memory,
// and its faults, are not the server's.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "serve/settings.hpp"
#include "serve/version.hpp"
#include "support/files.hpp"
#include "support/process.hpp"

namespace ferrule::serve {

/// For one thread. It compiles one model at a time.
class CompileCache {
 public:
  explicit CompileCache(Log log) : log_(std::move(log)) {}

  /// Null until `model`, which lies in the version's `folder`, is compiled: ask again. Fails if it cannot be.
  std::shared_ptr<const Version> load(int64_t number, const std::filesystem::path& folder,
                                      const std::filesystem::path& model, const std::string& stamp);

  /// Takes the result of a child that has ended, and ends one whose model has changed.
  void collect();

 private:
  struct Job {
    Job(const std::filesystem::path& model, const std::filesystem::path& cache);

    TemporaryFolder staging;
    Process child;
    std::filesystem::path folder;
    std::string stamp;
  };

  const std::filesystem::path& place();
  void store(const Finished& child);
  std::filesystem::path entry_for(const std::string& stamp);

  Log log_;
  std::filesystem::path place_;
  std::optional<TemporaryFolder> stand_in_;  ///< Where there is no cache.
  std::optional<Job> job_;
  std::string last_stamp_;  ///< Of the last job, until its result is asked for.
  std::string last_error_;
};

}  // namespace ferrule::serve
