#include "serve/folders.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "package/stored.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/numbers.hpp"

namespace ferrule::serve {
namespace {

namespace fs = std::filesystem;

bool is_package(const fs::path& folder) {
  std::error_code ignored;
  return fs::exists(folder / package::kManifestName, ignored);
}

bool is_hidden(const fs::path& entry) { return entry.filename().native().starts_with('.'); }

std::vector<fs::path> model_files_in(const fs::path& folder) {
  if (is_package(folder)) return {};
  std::error_code ignored;
  // The second is where Triton keeps one.
  for (const fs::path& saved : {folder, folder / "model.savedmodel"}) {
    if (fs::exists(saved / "saved_model.pb", ignored)) return {saved};
  }
  if (fs::exists(folder / "model.onnx", ignored)) return {folder / "model.onnx"};
  std::vector<fs::path> files = entries_of(folder);
  std::erase_if(files, [](const fs::path& file) { return file.extension() != ".onnx" || is_hidden(file); });
  return files;
}

void add_to_stamp(std::string& stamp, const fs::path& file) {
  if (struct stat status{}; ::stat(file.c_str(), &status) == 0 && !S_ISDIR(status.st_mode)) {
    stamp += fmt::format("{} {} {} {}.{}\n", file.string(), status.st_ino, status.st_size,
                         status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  }
}

/// Variables and external data lie in folders of their own. Links may lead in a circle.
void add_tree_to_stamp(std::string& stamp, const fs::path& folder, std::set<fs::path>& seen) {
  std::error_code ignored;
  if (!seen.insert(fs::canonical(folder, ignored)).second) return;
  for (const fs::path& entry : entries_of(folder)) {
    if (is_hidden(entry)) continue;  // What a copying tool or a file system keeps for itself.
    add_to_stamp(stamp, entry);
    if (fs::is_directory(entry, ignored)) add_tree_to_stamp(stamp, entry, seen);
  }
}

}  // namespace

Folders versions_in(const fs::path& folder) {
  if (is_package(folder)) return {{1, folder}};
  Folders folders;
  for (const fs::path& entry : entries_of(folder)) {
    const int64_t number = parse_number<int64_t>(entry.filename().string()).value_or(-1);
    if (std::error_code ignored; number >= 0 && fs::is_directory(entry, ignored))
      folders.emplace(number, entry);
  }
  return folders;
}

std::optional<fs::path> model_file_in(const fs::path& folder) {
  const std::vector<fs::path> files = model_files_in(folder);
  if (files.size() > 1)
    fail("{}: there are several ONNX files; call the one to serve model.onnx", folder.string());
  if (files.empty() && !is_package(folder)) {
    fail(
        "{}: there is no saved_model.pb, ONNX file or package's {}; finish the copy, or make a package here "
        "with `ferrule compile`",
        folder.string(), package::kManifestName);
  }
  return files.empty() ? std::nullopt : std::optional(files[0]);
}

std::string stamp_of(const fs::path& folder) {
  std::string stamp;
  if (std::set<fs::path> seen; !model_files_in(folder).empty()) {
    add_tree_to_stamp(stamp, folder, seen);
    return stamp;
  }
  for (const fs::path& file : entries_of(folder)) {
    if (file.extension() == ".so" || file.filename() == package::kManifestName ||
        file.filename() == package::kWeightsName)
      add_to_stamp(stamp, file);
  }
  return stamp;
}

void check_folder(const fs::path& folder) {
  if (!fs::exists(folder)) fail("{}: there is no such folder; check the path", folder.string());
  // A fresh volume has these, and so does a folder whose first package is being compiled.
  const auto is_clutter = [](const fs::path& entry) {
    return entry.filename() == "lost+found" || is_hidden(entry);
  };
  if (!fs::is_directory(folder) ||
      (versions_in(folder).empty() && !std::ranges::all_of(entries_of(folder), is_clutter))) {
    fail(
        "{}: this is neither a package nor a folder of numbered versions; make a package with `ferrule "
        "compile`, or put a SavedModel or an ONNX file into a folder called 1",
        folder.string());
  }
}

void check_local(const std::string& path) {
  if (const size_t slash = path.find('/'); slash != 0 && slash != path.npos && path.find("://") == slash - 1)
    fail("{}: only local paths are read; mount or copy this, and give the path of that", path);
  if (path.find('\0') != path.npos) fail("a path may not hold a zero byte");
}

bool is_within(const fs::path& path, const fs::path& root) {
  const auto resolved = [](const fs::path& any) {
    std::error_code error;
    // Twice, since `missing/../link` first gives `link`.
    const fs::path whole = fs::weakly_canonical(fs::weakly_canonical(fs::absolute(any), error), error);
    return error || whole.empty() ? std::string() : (whole / "").native();
  };
  const std::string top = resolved(root);
  return !top.empty() && resolved(path).starts_with(top);
}

}  // namespace ferrule::serve
