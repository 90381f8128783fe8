#include "serve/served_model.hpp"

#include <thread>

#include "serve/compile_cache.hpp"
#include "serve/folders.hpp"
#include "serve/http.hpp"
#include "serve/json.hpp"
#include "support/utility.hpp"

namespace ferrule::serve {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

/// A load may also have failed for lack of memory or descriptors, so one that has not changed is tried again.
constexpr auto kRetry = 30s;
constexpr auto kCompileRetry = 600s;

bool has_label(const Labels& labels, int64_t number) {
  return std::ranges::any_of(labels, [&](const auto& label) { return label.second == number; });
}

/// Empty unless the choice names a version, by its number or by a label that there is.
std::optional<int64_t> number_of(const Labels& labels, const Choice& choice) {
  const auto labelled = labels.find(choice.label);
  return labelled != labels.end() ? labelled->second : choice.number;
}

}  // namespace

std::shared_ptr<const Version> Standing::find(const Choice& choice) const {
  if (!choice.number && choice.label.empty()) return newest;
  const auto found = live.find(number_of(labels, choice).value_or(-1));
  return found != live.end() ? found->second.version : nullptr;
}

std::vector<int64_t> Standing::live_numbers() const {
  return map_each(live, [](const auto& entry) { return entry.first; });
}

void refuse_as_unknown(std::string_view model, const Choice& choice) {
  refuse(Status::NotFound, "Servable not found for request: {}",
         choice.number ? fmt::format("Specific({}, {})", excerpt(model), *choice.number)
                       : fmt::format("Latest({})", excerpt(model)));
}

ServedModel::ServedModel(std::string name, CompileCache& cache, Log log)
    : name_(std::move(name)), quoted_name_(json_string(name_)), cache_(cache), log_(std::move(log)) {}

std::shared_ptr<const Standing> ServedModel::standing() const {
  const std::lock_guard lock(mutex_);
  return standing_;
}

void ServedModel::check_label(const Standing& standing, const Choice& choice) const {
  if (choice.label.empty() || standing.labels.contains(choice.label)) return;
  const auto labels = map_each(standing.labels, [](const auto& label) { return label.first; });
  fail("Unrecognized servable version label: {}; {} has {}", excerpt(choice.label), name_,
       labels.empty() ? "no labels" : fmt::format("{}", fmt::join(labels, ", ")));
}

std::shared_ptr<const Version> ServedModel::version(const Choice& choice) const {
  const std::shared_ptr<const Standing> now = standing();
  if (std::shared_ptr<const Version> found = now->find(choice)) return found;
  check_label(*now, choice);
  refuse_as_unknown(name_, {number_of(now->labels, choice)});
}

std::vector<Standing::State> ServedModel::states(const Choice& choice) const {
  using Kind = Standing::State::Kind;
  const std::shared_ptr<const Standing> now = standing();
  check_label(*now, choice);
  std::vector<Standing::State> states;
  for (const int64_t number : now->live_numbers()) states.push_back({number, Kind::Available});
  for (const int64_t number : now->compiling) {
    if (!now->live.contains(number)) states.push_back({number, Kind::Loading});
  }
  for (const auto& [number, cause] : now->ended) states.push_back({number, Kind::End, cause});
  const std::optional<int64_t> wanted = number_of(now->labels, choice);
  std::erase_if(states, [&](const Standing::State& state) { return wanted && state.number != *wanted; });
  if (states.empty()) {
    refuse(Status::NotFound, "Could not find {} of model {}",
           wanted ? fmt::format("version {}", *wanted) : "any versions", name_);
  }
  return states;
}

/// Adds the version to those of `next` that are live or compiling, unless it is being written or is broken.
void ServedModel::take(int64_t number, const fs::path& folder, const Standing& earlier, Standing& next) {
  const std::string stamp = stamp_of(folder);
  // Damage to a live version's files is no reason to give it up.
  if (const auto live = earlier.live.find(number); live != earlier.live.end()) {
    next.live.insert(*live);
    if (live->second.stamp == stamp) return;
  }
  const auto failure = failures_.find(folder);
  const bool is_unchanged = failure != failures_.end() && failure->second.stamp == stamp;
  if (is_unchanged && Clock::now() < failure->second.next_try) return;
  std::optional<fs::path> model;
  try {
    model = model_file_in(folder);
    if (!model && earlier.newest) std::this_thread::sleep_for(kSettling);
    auto version =
        model ? cache_.load(number, folder, *model, stamp) : std::make_shared<Version>(number, folder);
    failures_.erase(folder);
    if (!version) next.compiling.insert(number);
    if (version && stamp_of(folder) == stamp) next.live[number] = {std::move(version), stamp};
  } catch (const std::exception& error) {
    ++failed_loads_;
    if (!is_unchanged) log_(fmt::format("version {} of {} is not loaded: {}", number, name_, error.what()));
    failures_[folder] = {stamp, error.what(), Clock::now() + (model ? kCompileRetry : kRetry)};
  }
}

Standing ServedModel::survey(const Source& source, const Standing& earlier) {
  const Folders folders = versions_in(source.folder);
  const auto& [latest, specific] = source.policy;
  Standing next{.labels = source.labels};
  std::set<int64_t, std::greater<>> chosen;
  for (const auto& [number, folder] : folders) {
    const bool is_chosen = specific.empty() ? std::ssize(chosen) < latest : specific.contains(number);
    if (is_chosen || has_label(source.labels, number)) take(number, folder, earlier, next);
    if (is_chosen && (next.live.contains(number) || next.compiling.contains(number))) chosen.insert(number);
  }
  // What the configuration names stays, even if its folder goes.
  for (const auto& [number, live] : earlier.live) {
    if (specific.contains(number)) chosen.insert(number);
    if (specific.contains(number) || has_label(source.labels, number)) next.live.emplace(number, live);
  }

  const auto is_live = [&](int64_t number) { return next.live.contains(number); };
  const auto newest = std::ranges::find_if(chosen, is_live);
  next.is_held_over = newest == chosen.end();
  next.newest = next.is_held_over ? earlier.newest : next.live.at(*newest).version;
  if (next.is_held_over || !std::ranges::all_of(chosen, is_live))
    next.live.insert(earlier.live.begin(), earlier.live.end());

  std::erase_if(failures_, [](const auto& failure) {
    std::error_code ignored;
    return !fs::exists(failure.first, ignored);
  });
  for (const auto& [number, folder] : folders) {
    if (is_live(number) || next.compiling.contains(number)) continue;
    if (earlier.live.contains(number) || earlier.ended.contains(number)) next.ended[number] = "";
    if (const auto failure = failures_.find(folder); failure != failures_.end())
      next.ended[number] = failure->second.cause;
  }
  return next;
}

void ServedModel::publish(Standing next) {
  const auto now = std::make_shared<const Standing>(std::move(next));
  std::shared_ptr<const Standing> earlier = now;
  {
    const std::lock_guard lock(mutex_);
    standing_.swap(earlier);
  }
  for (const auto& [number, live] : now->live) {
    if (earlier->find({number}) != live.version) log_(fmt::format("version {} of {} is live", number, name_));
  }
  for (const auto& [label, number] : now->labels) {
    if (number_of(earlier->labels, {.label = label}) == number) continue;
    log_(fmt::format("the label '{}' of {} {} version {}", label, name_,
                     now->live.contains(number) ? "names" : "waits for", number));
  }
}

}  // namespace ferrule::serve
