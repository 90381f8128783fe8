#include "serve/compile_cache.hpp"

#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <thread>

#include "serve/folders.hpp"
#include "support/error.hpp"

namespace ferrule::serve {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr uintmax_t kMostBytes = uintmax_t{2} << 30;
/// Each compilation lists them all.
constexpr int kMostEntries = 1000;
/// What a killed server left half-made is removed after this time.
constexpr auto kAbandoned = 24h;

/// The Python package has its cache in the same place. Empty if there is to be none.
fs::path users_cache() {
  if (const char* chosen = std::getenv("FERRULE_CACHE_DIR")) return chosen;
  if (const char* all = std::getenv("XDG_CACHE_HOME"); all != nullptr && *all != '\0')
    return fs::path(all) / "ferrule";
  const char* home = std::getenv("HOME");
  return home != nullptr ? fs::path(home) / ".cache/ferrule" : fs::path();
}

/// All that decides a package, besides its model. The compiler is in the library that has `report_bug`.
std::string compiler_and_cpu() {
  Dl_info library{};
  struct stat status{};
  if (::dladdr(reinterpret_cast<void*>(&report_bug), &library) != 0) ::stat(library.dli_fname, &status);
  std::string text = fmt::format("{} {} {}\n", FERRULE_VERSION, status.st_size, status.st_mtim.tv_sec);
  std::ifstream processors("/proc/cpuinfo");
  for (std::string line; std::getline(processors, line) && !line.empty();) {
    for (const std::string_view trait : {"model", "flags", "Features", "CPU part"}) {
      if (line.starts_with(trait)) text += line;
    }
  }
  return text;
}

/// Removes the entries that were used longest ago.
void trim(const fs::path& cache) {
  std::error_code error;
  std::multimap<fs::file_time_type, fs::path, std::greater<>> entries;
  for (const fs::path& entry : entries_of(cache)) {
    const fs::file_time_type used = fs::last_write_time(entry, error);
    if (!entry.filename().native().starts_with('.')) {
      entries.emplace(used, entry);
    } else if (!error && used + kAbandoned < fs::file_time_type::clock::now()) {
      fs::remove_all(entry, error);
    }
  }
  uintmax_t total = 0;
  int count = 0;
  for (const auto& [used, entry] : entries) {
    for (const fs::path& file : entries_of(entry)) {
      if (const uintmax_t bytes = fs::file_size(file, error); !error) total += bytes;
    }
    if (++count >= kMostEntries || total > kMostBytes) fs::remove_all(entry, error);
  }
}

std::string what_it_said(const Finished& child) {
  std::string_view text = child.errors;
  if (constexpr std::string_view kName = "ferrule: "; text.starts_with(kName))
    text.remove_prefix(kName.size());
  return std::string(text.substr(0, text.find_last_not_of('\n') + 1));
}

}  // namespace

CompileCache::Job::Job(const fs::path& model, const fs::path& cache)
    : staging(cache),
      child({"/proc/self/exe", "compile", fs::absolute(model), "-o", staging / "served"}, "/dev/null", true) {
}

const fs::path& CompileCache::place() {
  std::error_code ignored;
  if (!place_.empty() && fs::is_directory(place_, ignored)) return place_;
  if (const fs::path shared = users_cache(); !shared.empty()) {
    place_ = fs::absolute(shared / "served");
    fs::create_directories(place_.parent_path().parent_path(), ignored);
    for (const fs::path& folder : {place_.parent_path(), place_}) ::mkdir(folder.c_str(), S_IRWXU);
    if (::access(place_.c_str(), W_OK) == 0) return place_;
    log_(fmt::format("{} cannot be written, so each start compiles again; set FERRULE_CACHE_DIR",
                     place_.string()));
  }
  return place_ = fs::absolute(stand_in_.emplace().path());
}

fs::path CompileCache::entry_for(const std::string& stamp) {
  static const std::string kCompiler = compiler_and_cpu();
  return place() / fmt::format("{:016x}", std::hash<std::string>()(kCompiler + stamp));
}

void CompileCache::store(const Finished& child) {
  if (child.status != 0 && child.errors.empty())
    fail("{}: the compiler ended with status {}; it may lack memory", job_->folder.string(), child.status);
  if (child.status != 0) throw Error(what_it_said(child));
  if (!child.errors.empty()) log_(fmt::format("{}: {}", job_->folder.string(), what_it_said(child)));
  const fs::path entry = entry_for(job_->stamp);
  trim(place());
  std::error_code error;
  fs::rename(job_->staging / "served", entry, error);
  // Another server may have been quicker.
  if (!fs::exists(entry)) fail("cannot write {}: {}", entry.string(), error.message());
}

void CompileCache::collect() {
  if (!job_) return;
  std::string cause;
  try {
    const std::optional<Finished> child = job_->child.result();
    if (stamp_of(job_->folder) != job_->stamp) return job_.reset();
    if (!child) return;
    store(*child);
  } catch (const std::exception& error) {
    cause = error.what();
  }
  last_stamp_ = job_->stamp;
  last_error_ = cause;
  job_.reset();
}

std::shared_ptr<const Version> CompileCache::load(int64_t number, const fs::path& folder,
                                                  const fs::path& model, const std::string& stamp) {
  const bool is_fresh = last_stamp_ == stamp;
  if (is_fresh) last_stamp_.clear();
  if (is_fresh && !last_error_.empty()) throw Error(last_error_);
  std::error_code ignored;
  if (const fs::path entry = entry_for(stamp); fs::exists(entry, ignored)) {
    try {
      fs::last_write_time(entry, fs::file_time_type::clock::now(), ignored);
      return std::make_shared<const Version>(number, entry);
    } catch (const Error&) {
      if (is_fresh) throw;
      fs::remove_all(entry, ignored);  // It was damaged as it lay there.
    }
  }
  if (job_) return nullptr;
  std::this_thread::sleep_for(kSettling);
  if (stamp_of(folder) != stamp) return nullptr;
  job_.emplace(model, place());
  job_->folder = folder;
  job_->stamp = stamp;
  log_(fmt::format("compiling {}", model.string()));
  return nullptr;
}

}  // namespace ferrule::serve
