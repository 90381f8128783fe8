// The models that are served, and changes to their list.
#pragma once

#include "serve/compile_cache.hpp"
#include "serve/served_model.hpp"

namespace ferrule::serve {

/// Another list of models, which takes effect as a whole or not at all.
struct Change {
  std::vector<Source> sources;
  bool allows_waiting_labels = false;
  std::map<std::string, Standing> staged;  ///< What has been loaded for it.
};

/// One thread changes it, while any others use what is const.
class Catalog {
 public:
  /// Waits for the compiler, as long as that `is_wanted`. Unless a source is awaited, it fails if that holds
  /// something, but no version that loads.
  Catalog(
      const std::vector<Source>& sources, Log log,
      const std::function<bool()>& is_wanted = [] { return true; });

  /// Null if there is none. A model lasts as long as the catalog, even once it is off the list.
  const ServedModel* find(std::string_view name) const;
  std::vector<const ServedModel*> models() const;
  /// Each model has a version.
  bool is_ready() const;

  /// Reads the folders again. While `is_compiling`, do that every `kCompilerPoll`.
  void refresh();
  bool is_compiling() const;
  static constexpr std::chrono::milliseconds kCompilerPoll{20};

  /// False while the change waits for the compiler: try again. If it cannot be made, it is refused.
  bool try_to_make(Change& change);

 private:
  ServedModel& model_called(const std::string& name);
  const Source* running(const std::string& name) const;
  void check(const Source& source, const Standing& staged, bool allows_waiting_labels);
  void list(const std::vector<Source>& sources);

  Log log_;
  CompileCache cache_;
  std::vector<Source> sources_;
  std::map<std::string, ServedModel> all_;
  mutable std::mutex mutex_;  ///< Guards `listed_`.
  std::map<std::string_view, const ServedModel*> listed_;
};

}  // namespace ferrule::serve
