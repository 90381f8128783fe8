#include "package/package.hpp"

#include <unistd.h>

#include "package/fortran_text.hpp"
#include "package/interfaces.hpp"
#include "package/manifest.hpp"
#include "package/staging.hpp"
#include "package/stored.hpp"
#include "package/structures.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/safetensors.hpp"
#include "support/utility.hpp"

namespace ferrule::package {
namespace {

namespace fs = std::filesystem;

/// With links followed and no slash at its end.
fs::path resolved(const fs::path& folder) {
  const fs::path path = fs::weakly_canonical(fs::absolute(folder));
  return path.has_filename() ? path : path.parent_path();
}

void check_replaceable(const fs::path& folder) {
  if (!fs::is_directory(folder)) fail("a file is in the way; choose another place for the package");
  if (fs::equivalent(folder, fs::current_path())) {
    fail("the package would replace the current folder; give it a folder of its own");
  }
  const std::vector<std::string> own = listed_files(folder);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    const bool is_cache =
        !own.empty() && name.starts_with(kWeightsName) && name.find(".cache") != std::string::npos;
    // A loader finds it beside the source that it was built from, which is about to change.
    const bool is_built = name.starts_with("lib") && name.ends_with(".so") &&
                          contains(own, entry.path().stem().string().substr(3) + "_private.h");
    if (!(contains(own, name) || is_cache || is_built) || entry.is_directory()) {
      fail(
          "the folder holds '{}', which is not part of an earlier package; move that away, or choose another "
          "folder",
          name);
    }
  }
}

void check_place(const fs::path& folder) {
  clear_abandoned_staging(folder.parent_path());
  if (fs::exists(folder)) check_replaceable(folder);
  fs::path parent = folder.parent_path();
  while (!fs::exists(parent)) parent = parent.parent_path();
  if (!fs::is_directory(parent)) fail("{} is a file, not a folder; choose another place", parent.string());
  if (::access(parent.c_str(), W_OK) != 0) {
    fail("cannot write in the folder {}: {}; choose another place", parent.string(), last_system_error());
  }
}

void write_files(const Contents& contents, const fs::path& folder) {
  const backend::Library& library = contents.library;
  std::vector<std::string> files;
  const auto add = [&](const std::string& name) { return folder / files.emplace_back(name); };
  if (library.is_source()) {
    for (const backend::SourceFile& file : library.sources) write_file(add(file.name), file.text());
    write_file(add(library.name + "_inline.h"), inline_header(library));
    write_file(add("CMakeLists.txt"), cmake_lists(library));
  } else {
    if (!library.is_bare_metal) backend::write_shared_library(library, add("lib" + library.name + ".so"));
    backend::write_static_library(library, add("lib" + library.name + ".a"));
  }
  write_file(add(library.name + ".h"), c_header(library));
  write_file(add(library.name + ".hpp"), cpp_header(library));
  const FortranModule fortran = fortran_module(library);
  write_file(add(library.name + ".f90"), fortran.text);
  const Structures structures(library);
  write_file(add(library.name + "_structs.h"), c_structures(library, structures));
  write_file(add(library.name + "_structs.hpp"), cpp_structures(library, structures));
  write_file(add(library.name + "_structs.f90"), fortran_structures(library, structures, fortran));
  write_file(add(library.name + "Config.cmake"), cmake_config(library));
  if (!library.is_source()) write_file(add(library.name + ".pc"), pkg_config(library));
  if (!library.residents.weights.empty()) write_safetensors(add(kWeightsName), library.residents.weights);
  const fs::path manifest = add(kManifestName);
  write_file(manifest, manifest_text(contents, folder, files));
}

/// People know a package's files by their names, not by where they are staged.
std::string without_folder(std::string message, const fs::path& folder) {
  const std::string prefix = (folder / "").string();
  for (size_t at = 0; (at = message.find(prefix)) != std::string::npos;) message.erase(at, prefix.size());
  return message;
}

void at_destination(const fs::path& folder, const std::function<void(const fs::path&)>& action) {
  if (folder.empty()) fail("the package's folder has an empty name");
  try {
    action(resolved(folder));
  } catch (const fs::filesystem_error& error) {
    fail("{}: cannot write the package: {}; choose another place", folder.string(), error.code().message());
  } catch (Error& error) {
    add_place(error, folder.string());
    throw;
  }
}

}  // namespace

void check_destination(const fs::path& folder) { at_destination(folder, check_place); }

void replace_folder(const fs::path& folder, const std::function<void(const fs::path&)>& fill) {
  at_destination(folder, [&](const fs::path& place) {
    const FileLimitAsError limit;
    const Staging staging(place);
    try {
      fill(staging.draft());
    } catch (const Error& error) {
      throw Error(without_folder(error.what(), staging.draft()));
    }
    staging.commit();
  });
}

void write(const Contents& contents, const fs::path& folder) {
  check_destination(folder);
  replace_folder(folder, [&](const fs::path& place) { write_files(contents, place); });
}

}  // namespace ferrule::package
