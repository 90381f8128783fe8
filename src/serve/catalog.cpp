#include "serve/catalog.hpp"

#include <thread>

#include "serve/folders.hpp"
#include "serve/http.hpp"
#include "support/utility.hpp"

namespace ferrule::serve {
namespace {

std::string first_cause(const Standing& standing) {
  for (const auto& [number, cause] : standing.ended) {
    if (!cause.empty()) return cause;
  }
  return "";
}

}  // namespace

Catalog::Catalog(const std::vector<Source>& sources, Log log, const std::function<bool()>& is_wanted)
    : log_(std::move(log)), cache_(log_) {
  for (const Source& source : sources) {
    if (!source.is_awaited) check_folder(source.folder);
  }
  list(sources);
  for (refresh(); is_compiling(); refresh()) {
    std::this_thread::sleep_for(kCompilerPoll);
    if (!is_wanted()) return;
  }
  for (const Source& source : sources) {
    const std::shared_ptr<const Standing> standing = model_called(source.name).standing();
    if (standing->newest) continue;
    if (!source.is_awaited && !first_cause(*standing).empty())
      fail("{}: no version can be loaded", source.folder.string());
    log_(fmt::format("{} has no version yet; waiting for one in a numbered folder, such as {}", source.name,
                     (source.folder / "1").string()));
  }
}

const ServedModel* Catalog::find(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const auto found = listed_.find(name);
  return found != listed_.end() ? found->second : nullptr;
}

std::vector<const ServedModel*> Catalog::models() const {
  const std::lock_guard lock(mutex_);
  return map_each(listed_, [](const auto& entry) { return entry.second; });
}

bool Catalog::is_ready() const {
  return std::ranges::all_of(models(), [](const ServedModel* model) { return !!model->standing()->newest; });
}

bool Catalog::is_compiling() const {
  return std::ranges::any_of(models(),
                             [](const ServedModel* model) { return !model->standing()->compiling.empty(); });
}

ServedModel& Catalog::model_called(const std::string& name) {
  return all_.try_emplace(name, name, cache_, log_).first->second;
}

const Source* Catalog::running(const std::string& name) const {
  const auto found = std::ranges::find(sources_, name, &Source::name);
  return found != sources_.end() ? &*found : nullptr;
}

void Catalog::list(const std::vector<Source>& sources) {
  sources_ = sources;
  decltype(listed_) listed;
  for (const Source& source : sources) {
    const ServedModel& model = model_called(source.name);
    listed.emplace(model.name(), &model);
  }
  {
    const std::lock_guard lock(mutex_);
    listed_.swap(listed);
  }
  for (const auto& [name, model] : listed) {
    if (running(model->name()) != nullptr) continue;
    model_called(model->name()).publish({});
    log_(fmt::format("{} is no longer served", name));
  }
}

void Catalog::refresh() {
  cache_.collect();
  for (const Source& source : sources_) {
    ServedModel& model = model_called(source.name);
    model.publish(model.survey(source, *model.standing()));
  }
}

/// A change may not take away what clients use, unless it says so. What was amiss before does not stop it.
void Catalog::check(const Source& source, const Standing& staged, bool allows_waiting_labels) {
  const Source* before = running(source.name);
  const std::shared_ptr<const Standing> now = model_called(source.name).standing();
  const bool has_moved = before == nullptr || before->folder != source.folder;
  if (staged.is_held_over && (has_moved || before->policy != source.policy) &&
      (now->newest || !source.is_awaited)) {
    const std::string cause = first_cause(staged);
    if (!cause.empty()) fail("no version of {} can be loaded: {}", source.name, cause);
    refuse(Status::NotFound, "{} holds no version of {} that its policy takes; put one there first",
           source.folder.string(), source.name);
  }
  for (const int64_t number : source.policy.specific) {
    const bool is_new = has_moved || !before->policy.specific.contains(number);
    if (const auto ended = staged.ended.find(number);
        is_new && ended != staged.ended.end() && !ended->second.empty())
      fail("version {} of {} cannot be loaded: {}", number, source.name, ended->second);
  }
  for (const auto& [label, number] : source.labels) {
    const auto earlier = now->labels.find(label);
    const bool is_new = earlier == now->labels.end();
    const bool may_wait =
        !now->find({.label = label}) && (allows_waiting_labels || (!is_new && earlier->second == number));
    if (staged.live.contains(number) || may_wait) continue;
    const auto ended = staged.ended.find(number);
    refuse(Status::PreconditionFailed, "the label '{}' names version {} of {}, which {}", label, number,
           source.name,
           ended != staged.ended.end() && !ended->second.empty()
               ? "cannot be loaded: " + ended->second
               : fmt::format("is not in {}; put it there first", source.folder.string()));
  }
}

bool Catalog::try_to_make(Change& change) {
  cache_.collect();
  bool is_loaded = true;
  for (const Source& source : change.sources) {
    ServedModel& model = model_called(source.name);
    const Source* before = running(source.name);
    const bool is_in_place = before != nullptr && before->folder == source.folder;
    Standing& staged = change.staged[source.name];
    Standing earlier = is_in_place ? *model.standing() : Standing();
    earlier.live.merge(staged.live);
    staged = model.survey(source, earlier);
    // A model that keeps its policy may go on compiling its next version, unless a label moves to that.
    const auto is_held_up = [&](const auto& label) {
      return staged.compiling.contains(label.second) && !contains(before->labels, label);
    };
    const bool stays =
        is_in_place && before->policy == source.policy && std::ranges::none_of(source.labels, is_held_up);
    is_loaded = is_loaded && (stays || staged.compiling.empty());
  }
  if (!is_loaded) return false;
  for (const Source& source : change.sources) {
    try {
      check(source, change.staged.at(source.name), change.allows_waiting_labels);
    } catch (Error& error) {
      add_place(error, source.place);
      throw;
    }
  }
  for (auto& [name, staged] : change.staged) model_called(name).publish(std::move(staged));
  list(change.sources);
  return true;
}

}  // namespace ferrule::serve
