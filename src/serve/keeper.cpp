#include "serve/keeper.hpp"

#include <algorithm>

#include "serve/config_files.hpp"
#include "serve/folders.hpp"

namespace ferrule::serve {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kMostWaiting = 16;

/// Something to do every so many seconds, or never.
class Period {
 public:
  explicit Period(double seconds) : seconds_(seconds) { restart(); }

  Clock::time_point next() const { return next_; }
  bool is_due() const { return Clock::now() >= next_; }
  void restart() {
    if (seconds_.count() > 0) next_ = Clock::now() + std::chrono::round<Clock::duration>(seconds_);
  }

 private:
  std::chrono::duration<double> seconds_;
  Clock::time_point next_ = Clock::time_point::max();
};

Refusal stopping() { return {Status::Unavailable, "the server is shutting down"}; }

/// A package is native code, so a client may not point the server at any folder that it can write to.
void check_roots(const std::vector<Source>& sources, const std::vector<std::filesystem::path>& roots) {
  for (const Source& source : sources) {
    if (std::ranges::any_of(roots, [&](const auto& root) { return is_within(source.folder, root); }))
      continue;
    refuse(Status::Forbidden,
           "{} is not within a folder that the server started with; move it there, or start the server with "
           "--model_config_file and a --model_base_path that holds it",
           source.folder.string());
  }
}

}  // namespace

Keeper::Keeper(const Settings& settings, Catalog& catalog, Log log)
    : settings_(settings),
      catalog_(catalog),
      log_(std::move(log)),
      config_text_(settings.config_text),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Keeper::reload(std::vector<Source> sources, std::function<bool()> is_wanted, Done done) {
  std::unique_lock lock(mutex_);
  if (!is_stopped_ && waiting_.size() < kMostWaiting) {
    waiting_.push_back(
        {{std::move(sources), settings_.allows_waiting_labels}, std::move(is_wanted), std::move(done)});
    return wake_.notify_one();
  }
  const Refusal refusal = is_stopped_ ? stopping() : Refusal(Status::Unavailable, "too many reloads wait");
  lock.unlock();
  done(refusal);
}

void Keeper::stop() {
  {
    const std::lock_guard lock(mutex_);
    is_stopped_ = true;
  }
  thread_ = {};
  if (reload_) reload_->done(stopping());
  for (const Reload& reload : waiting_) reload.done(stopping());
}

void Keeper::run(const std::stop_token& stop) {
  Period folders(settings_.poll_seconds);
  Period config(settings_.config_poll_seconds);
  for (;;) {
    const bool is_busy = reload_ || is_config_compiling_ || catalog_.is_compiling();
    const Clock::duration longest = is_busy ? Catalog::kCompilerPoll : std::chrono::hours(1);
    {
      std::unique_lock lock(mutex_);
      const auto has_reload = [&] { return !reload_ && !waiting_.empty(); };
      if (wake_.wait_until(lock, stop, std::min({folders.next(), config.next(), Clock::now() + longest}),
                           has_reload)) {
        reload_ = std::move(waiting_.front());
        waiting_.pop_front();
      }
    }
    if (stop.stop_requested()) return;
    if (folders.is_due() || catalog_.is_compiling()) {
      catalog_.refresh();
      folders.restart();
    }
    const bool is_config_due = config.is_due();
    if (is_config_due) read_config_file();
    if (config_change_ && (is_config_due || is_config_compiling_)) advance_config_file();
    if (is_config_due) config.restart();
    if (reload_) advance_reload();
  }
}

void Keeper::read_config_file() {
  try {
    const std::string text = read_config_text(settings_.config_file);
    if (text == config_text_) return;
    config_text_ = text;
    config_fault_.clear();
    drop_config_change();
    config_change_ = {read_model_config(text, settings_.config_file), settings_.allows_waiting_labels};
  } catch (const std::exception& error) {
    // A file that comes back as it was has not changed, unless it had yet to take effect.
    if (config_change_) config_text_.reset();
    drop_config_change();
    report_config_file(error.what());
  }
}

void Keeper::drop_config_change() {
  config_change_.reset();
  is_config_compiling_ = false;
}

void Keeper::advance_config_file() {
  try {
    is_config_compiling_ = !catalog_.try_to_make(*config_change_);
    if (is_config_compiling_) return;
    config_change_.reset();
    log_(fmt::format("{} is in effect", settings_.config_file.string()));
  } catch (const std::exception& error) {
    is_config_compiling_ = false;
    report_config_file(error.what());
  }
}

void Keeper::report_config_file(const std::string& fault) {
  if (std::exchange(config_fault_, fault) != fault) log_("the running configuration stays: " + fault);
}

void Keeper::advance_reload() {
  if (!reload_->is_wanted()) return reload_.reset();
  std::optional<Refusal> refusal;
  try {
    check_roots(reload_->change.sources, settings_.roots);
    if (!catalog_.try_to_make(reload_->change)) return;
    // What the file asked for before may not undo this.
    drop_config_change();
    log_("a reload through gRPC is in effect");
  } catch (const std::exception&) {
    refusal = current_refusal();
  }
  std::exchange(reload_, std::nullopt)->done(refusal);
}

}  // namespace ferrule::serve
