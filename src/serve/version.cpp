#include "serve/version.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "package/stored.hpp"
#include "serve/http.hpp"
#include "serve/json.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/names.hpp"
#include "support/utility.hpp"

namespace ferrule::serve {
namespace {

namespace fs = std::filesystem;

/// Copies `file` into `memory`, and gives the copy's path. Writing into a mapped file, as `cp` does, would
/// change results or end the process. Where the system has no such memory, the file itself has to do.
fs::path private_copy(const fs::path& file, const Descriptor& memory) {
  const fs::path copy = fmt::format("/proc/self/fd/{}", memory.get());
  if (memory.get() < 0 || !fs::exists(copy)) return file;
  const Descriptor source(::open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  ssize_t count = source.get() < 0 ? -1 : 1;
  while (count > 0) count = ::sendfile(memory.get(), source.get(), nullptr, size_t{1} << 30);
  if (count < 0) fail("cannot read {}: {}", file.filename().string(), last_system_error());
  return copy;
}

void check_whole(const fs::path& library, Json manifest) {
  const std::optional<Json> expected = manifest.find("shared_library");
  if (!expected) return;
  const int64_t checksum = expected->object("'shared_library'").at("crc32").count("'crc32'");
  if (package::checksum_of(library) != checksum) {
    fail(
        "the library is damaged or only partly copied, as its checksum is not the manifest's; copy it again "
        "or, if you changed it on purpose, remove \"shared_library\" from the manifest");
  }
}

/// The clients of a SavedModel know the output `result.scores` as `scores`.
std::string_view hidden_prefix(Json manifest) {
  const std::optional<Json> format = manifest.find("source_format");
  return format && format->string("'source_format'").ends_with("SavedModel") ? "result." : "";
}

/// No cache can lie beside the copy of the weights, so they are packed into the server's own memory.
Model load(const fs::path& folder, Json manifest) {
  const Descriptor for_library(::memfd_create("ferrule-package", MFD_CLOEXEC));
  const Descriptor for_weights(::memfd_create("ferrule-weights", MFD_CLOEXEC));
  fs::path library;
  fs::path weights;
  try {
    const std::string name = fmt::format("lib{}.so", manifest.at("name").string("'name'"));
    if (manifest.find("sources") && !fs::exists(folder / name))
      fail("this package is C source; build {} into it, or compile the model without --emit c", name);
    library = private_copy(folder / name, for_library);
    check_whole(library, manifest);
    if (const std::optional<Json> separate = manifest.find("separate_weights");
        separate && separate->size() > 0)
      weights = private_copy(folder / package::kWeightsName, for_weights);
    return Model::load(library, weights);
  } catch (const Error& error) {
    std::string cause = error.what();
    if (const std::string place = library.string() + ": "; cause.starts_with(place))
      cause.erase(0, place.size());
    if (const size_t at = cause.find(weights.native()); !weights.empty() && at != std::string::npos)
      cause.replace(at, weights.native().size(), package::kWeightsName);
    fail("{}: {}", folder.string(), cause);
  }
}

}  // namespace

Version::Version(int64_t number, const fs::path& folder)
    : Version(number, folder, JsonDocument(package::read_manifest(folder)).root()) {}

Version::Version(int64_t number, const fs::path& folder, Json manifest)
    : number_(number), model_(load(folder, manifest)) {
  model_.set_state({});
  const ferrule_library_info& library = model_.library_info();
  for (const ferrule_function_info* function : std::span(library.functions, library.function_count))
    signatures_.emplace_back(model_.function(function->name), hidden_prefix(manifest));
  try {
    name_signatures(manifest);
    if (model_.device()) model_.device().open();
    check_cpu();
  } catch (Error& error) {
    add_place(error, folder.string());
    throw;
  }
}

const Signature* Version::function_called(std::string_view name) const {
  const auto found = std::ranges::find(signatures_, name, &Signature::name);
  return found != signatures_.end() ? &*found : nullptr;
}

/// Where a SavedModel's name is also that of another signature's function, the SavedModel's counts.
void Version::name_signatures(Json manifest) {
  for (const Signature& each : signatures_)
    names_.push_back({std::string(each.name() == "main" ? kDefaultSignature : each.name()), &each});
  const std::optional<Json> own = manifest.find("signatures");
  if (!own) return;
  has_own_names_ = true;
  for (const Json name : own->object("'signatures'")) {
    const Signature* function = function_called(name.value().string("a signature's function"));
    if (function == nullptr) continue;
    if (const auto found = std::ranges::find(names_, name.text(), &NamedSignature::name);
        found != names_.end()) {
      found->signature = function;
    } else {
      names_.push_back({std::string(name.text()), function});
    }
  }
}

/// A library looks at the CPU before its arguments, so a call with none that are valid tells, and runs
/// nothing.
void Version::check_cpu() const {
  const ferrule_function_info& function = model_.info();
  const Dims sizes(function.size_count, -1);
  const std::vector<void*> arrays(std::max(function.input_count, function.output_count));
  Dims extents;
  for (const Port& output : signature(kDefaultSignature).outputs())
    extents = joined(std::move(extents), output.dims);
  const State state = initial_state();
  ferrule_context context{.struct_size = sizeof context,
                          .weights = model_.weights().get(),
                          .state = state.get(),
                          .output_sizes = extents.data(),
                          .output_sizes_count = extents.size(),
                          .device = model_.device().context().device};
  if (function.call(&context, sizes.data(), arrays.data(), arrays.data()) == FERRULE_UNSUPPORTED_CPU)
    throw Error(context.message);
}

State Version::initial_state() const {
  return model_.resident_info().state != nullptr ? model_.make_state() : State();
}

const Signature& Version::signature(std::string_view name) const {
  const auto found =
      std::ranges::find(names_, name.empty() ? kDefaultSignature : name, &NamedSignature::name);
  if (found != names_.end()) return *found->signature;
  if (const Signature* function = function_called(name)) return *function;
  // An older package knows a SavedModel's signatures only as identifiers.
  if (const Signature* function = function_called(to_identifier(name, "signature"));
      function != nullptr && !has_own_names_)
    return *function;
  fail("Serving signature name: \"{}\" not found in signature def; there is: {}", excerpt(name),
       fmt::join(map_each(names_, std::mem_fn(&NamedSignature::name)), ", "));
}

std::vector<Result> Version::call(const Signature& signature, const std::vector<Argument>& arguments,
                                  int64_t most_bytes, const volatile int32_t* cancel) const {
  State state;
  try {
    state = initial_state();
  } catch (const Error& error) {
    refuse(Status::Unavailable, "{}", error.what());
  }
  return signature.call(arguments, std::move(state), most_bytes, cancel);
}

}  // namespace ferrule::serve
