#include "driver/loading.hpp"

#include <iterator>
#include <sstream>

#include "backend/llvm/cores.hpp"
#include "ir/graph.hpp"
#include "package/interfaces.hpp"
#include "package/stored.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/names.hpp"
#include "support/process.hpp"
#include "support/safetensors.hpp"
#include "support/utility.hpp"

namespace ferrule::driver {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

Words words_in(const char* variable) {
  const char* value = std::getenv(variable);
  std::istringstream text(value != nullptr ? value : "");
  return {std::istream_iterator<std::string>(text), {}};
}

/// `$CC`, our flags, and then `$CFLAGS`.
void run_compiler(const Words& arguments) {
  const Words given = words_in("CC");
  Words command = joined(given.empty() ? Words{"cc"} : given, {"-O2", "-fPIC", "-fno-math-errno"});
#ifdef __x86_64__
  command.emplace_back("-march=native");
#endif
  const std::string advice = "set CC to a C99 compiler, and CFLAGS to any flags that it needs";
  Finished done;
  try {
    done = run_process(joined(joined(command, words_in("CFLAGS")), arguments));
  } catch (const Error& error) {
    fail("{}, or {}", error.what(), advice);
  }
  constexpr size_t kShown = 1500;
  if (done.status != 0)
    fail("{} could not build the source; {}. It said:\n{}", command[0], advice,
         printable(done.errors.substr(0, kShown)));
}

void build(const fs::path& folder, const Words& sources, const fs::path& library) {
  const TemporaryFolder objects;
  const std::vector<int> all = ir::axis_range(0, static_cast<int>(sources.size()));
  const Words paths = map_each(all, [&](int i) { return (objects / fmt::format("{}.o", i)).string(); });
  backend::run_on_cores(
      all, [&](int i) { run_compiler({"-c", fs::absolute(folder / sources[i]), "-o", paths[i]}); });
  run_compiler(joined(paths, {"-shared", "-lm", "-o", library}));
}

}  // namespace

Model load_library(const backend::Library& library) {
  const FileLimitAsError limit;
  const TemporaryFolder folder;
  const fs::path file = folder / ("lib" + library.name + ".so");
  if (library.is_source()) {
    for (const backend::SourceFile& source : library.sources) write_file(folder / source.name, source.text());
    write_file(folder / (library.name + ".h"), package::c_header(library));
    build(folder.path(), package::translation_units(library, true), file);
  } else {
    backend::write_shared_library(library, file);
  }
  if (!library.residents.weights.empty())
    write_safetensors(folder / package::kWeightsName, library.residents.weights);
  return Model::load(file);
}

Model load_package(const fs::path& path) {
  const Words sources = package::listed_sources(path);
  if (sources.empty()) return Model::load(path);
  const TemporaryFolder folder;
  const fs::path file = folder / "library.so";
  try {
    build(path, sources, file);
  } catch (Error& error) {
    add_place(error, path.string());
    throw;
  }
  const bool has_weights = contains(package::listed_files(path), package::kWeightsName);
  return Model::load(file, has_weights ? path / package::kWeightsName : fs::path());
}

}  // namespace ferrule::driver
