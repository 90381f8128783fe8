#include "serve/catalog.hpp"

#include <sys/stat.h>

#include <thread>

#include "package/stored.hpp"
#include "serve/json.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/numbers.hpp"

namespace ferrule::serve {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

/// Files that change within this time are still being copied, and could be a mix of two packages.
constexpr auto kSettling = 100ms;
/// A load may also have failed for lack of memory or descriptors, so one that has not changed is tried again.
constexpr auto kRetry = 30s;

using Folders = std::map<int64_t, fs::path, std::greater<>>;

/// A package by itself is version 1.
Folders versions_in(const fs::path& folder) {
  std::error_code ignored;
  if (fs::exists(folder / package::kManifestName, ignored)) return {{1, folder}};
  Folders folders;
  for (const fs::path& entry : entries_of(folder)) {
    const int64_t number = parse_number<int64_t>(entry.filename().string()).value_or(-1);
    if (number >= 0 && fs::is_directory(entry, ignored)) folders.emplace(number, entry);
  }
  return folders;
}

void check_folder(const fs::path& folder) {
  if (!fs::exists(folder)) fail("{}: there is no such folder; check the path", folder.string());
  // A fresh volume has these, and so does a folder whose first package is being compiled.
  const auto is_clutter = [](const fs::path& entry) {
    return entry.filename() == "lost+found" || entry.filename().native().starts_with('.');
  };
  if (!fs::is_directory(folder) ||
      (versions_in(folder).empty() && !std::ranges::all_of(entries_of(folder), is_clutter))) {
    fail("{}: this is neither a package nor a folder of numbered packages; make one with `ferrule compile`",
         folder.string());
  }
}

/// It changes whenever a file that a load reads does.
std::string stamp_of(const fs::path& folder) {
  std::string stamp;
  for (const fs::path& file : entries_of(folder)) {
    const bool is_read = file.extension() == ".so" || file.filename() == package::kManifestName ||
                         file.filename() == package::kWeightsName;
    if (struct stat status{}; is_read && ::stat(file.c_str(), &status) == 0) {
      stamp += fmt::format("{} {} {} {}.{}\n", file.string(), status.st_ino, status.st_size,
                           status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
    }
  }
  return stamp;
}

}  // namespace

ServedModel::ServedModel(Source source, Log log)
    : source_(std::move(source)), quoted_name_(json_string(source_.name)), log_(std::move(log)) {
  const fs::path& folder = source_.folder;
  if (!source_.is_awaited) check_folder(folder);
  refresh();
  if (standing_->live) return;
  if (!source_.is_awaited && !failures_.empty()) fail("{}: no version can be loaded", folder.string());
  log_(fmt::format("{} has no version yet; waiting for one in {}", name(), folder.string()));
}

std::shared_ptr<const Standing> ServedModel::standing() const {
  const std::lock_guard lock(mutex_);
  return standing_;
}

std::shared_ptr<const Version> ServedModel::try_to_load(int64_t number, const fs::path& folder,
                                                        const std::string& stamp) {
  const auto earlier = failures_.find(number);
  const bool is_unchanged = earlier != failures_.end() && earlier->second.stamp == stamp;
  if (is_unchanged && Clock::now() < earlier->second.time + kRetry) return nullptr;
  if (standing()->live) std::this_thread::sleep_for(kSettling);
  try {
    auto version = std::make_shared<const Version>(number, folder);
    failures_.erase(number);
    return stamp_of(folder) == stamp ? version : nullptr;
  } catch (const std::exception& error) {
    ++failed_loads_;
    if (!is_unchanged) log_(fmt::format("version {} of {} is not loaded: {}", number, name(), error.what()));
    failures_[number] = {stamp, error.what(), Clock::now()};
    return nullptr;
  }
}

void ServedModel::refresh() {
  const Folders folders = versions_in(source_.folder);
  const std::shared_ptr<const Standing> earlier = standing();
  auto next = std::make_shared<Standing>(*earlier);
  for (const auto& [number, folder] : folders) {
    const std::string stamp = stamp_of(folder);
    const bool is_live = earlier->live && earlier->live->number() == number;
    if (is_live && stamp == live_stamp_) break;
    if (std::shared_ptr<const Version> version = try_to_load(number, folder, stamp)) {
      next->live = std::move(version);
      live_stamp_ = stamp;
      break;
    }
    // Damage to the live version's files is no reason to go back to an older one.
    if (is_live) break;
  }

  const auto is_gone = [&](const auto& entry) { return !folders.contains(entry.first); };
  std::erase_if(failures_, is_gone);
  if (earlier->live) next->ended[earlier->live->number()] = "";
  for (const auto& [number, failure] : failures_) next->ended[number] = failure.cause;
  std::erase_if(next->ended, is_gone);
  if (next->live) next->ended.erase(next->live->number());
  {
    const std::lock_guard lock(mutex_);
    standing_ = next;
  }
  if (next->live != earlier->live)
    log_(fmt::format("version {} of {} is live", next->live->number(), name()));
}

}  // namespace ferrule::serve
