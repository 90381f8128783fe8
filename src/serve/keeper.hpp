// The thread that changes the catalog: it watches the folders and the model file, and makes reloads.
#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "serve/catalog.hpp"
#include "serve/http.hpp"

namespace ferrule::serve {

class Keeper {
 public:
  Keeper(const Settings& settings, Catalog& catalog, Log log);

  /// Is told once, on any thread, why a reload was not made, or that it was.
  using Done = std::function<void(const std::optional<Refusal>&)>;
  /// It is given up once `is_wanted` says no.
  void reload(std::vector<Source> sources, std::function<bool()> is_wanted, Done done);

  /// Refuses the reloads that wait, and all later ones.
  void stop();

 private:
  struct Reload {
    Change change;
    std::function<bool()> is_wanted;
    Done done;
  };

  void run(const std::stop_token& stop);
  void read_config_file();
  void drop_config_change();
  void advance_config_file();
  void advance_reload();
  void report_config_file(const std::string& fault);

  const Settings& settings_;
  Catalog& catalog_;
  Log log_;
  std::optional<std::string> config_text_;  ///< As it was last read.
  std::string config_fault_;
  std::optional<Change> config_change_;  ///< One that is refused is tried again, as versions may arrive.
  bool is_config_compiling_ = false;
  std::optional<Reload> reload_;

  std::mutex mutex_;  ///< Guards the next two.
  std::deque<Reload> waiting_;
  bool is_stopped_ = false;
  std::condition_variable_any wake_;
  std::jthread thread_;
};

}  // namespace ferrule::serve
