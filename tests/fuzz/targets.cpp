#include "fuzz/targets.hpp"

#include "driver/conversions.hpp"
#include "fuzz/containers.hpp"
#include "fuzz/requests.hpp"
#include "import/hlo/hlo.hpp"
#include "import/jax/jax.hpp"
#include "import/stablehlo/stablehlo.hpp"
#include "ir/verifier.hpp"
#include "optimize/expand_complex.hpp"
#include "optimize/optimize.hpp"
#include "package/stored.hpp"
#include "support/files.hpp"
#include "support/safetensors.hpp"
#include "support/zip.hpp"

/// In runtime_arrays.c.
extern "C" int ferrule_fuzz_read_arrays(const char* path, ferrule_context* context);

namespace ferrule::fuzz {
namespace {

namespace fs = std::filesystem;

/// For the readers that take a path.
fs::path stored(const fs::path& name, std::string_view bytes) {
  static const TemporaryFolder kFolder;
  if (name.has_parent_path()) fs::create_directories(kFolder / name.parent_path());
  write_file(kFolder / name, bytes);
  return kFolder / name;
}

/// Half of all inputs are read as for derivatives.
import::Options options_for(std::string_view bytes) { return {.for_derivatives = bytes.size() % 2 == 1}; }

void check(const import::Model& model) {
  constexpr int kMostNodesForPasses = 400;  // More would take the time from the parsers.
  for (const ir::Function& function : model.functions) {
    ir::verify(function);
    ir::signature_of(function);
    if (function.graph->node_count() > kMostNodesForPasses) continue;
    const ir::Function flat = optimize::inline_composites(optimize::embed_weights(function));
    ir::verify(optimize::arrange(optimize::expand_complex(optimize::simplify(flat))));
  }
}

template <import::Model (*Read)(std::string_view, const import::Options&)>
void read_bytes(std::string_view bytes) {
  check(Read(bytes, options_for(bytes)));
}

void read_file(std::string_view bytes) {
  check(import::read_model(stored("model", bytes), options_for(bytes)));
}

void read_pt2(std::string_view bytes) {
  looks_like_zip(bytes) ? read_file(bytes) : read_file(zip_of_listing(bytes));
}

void read_saved_model(std::string_view bytes) {
  const SavedModelFiles files = saved_model_of(bytes);
  stored("saved/variables/variables.index", files.index);
  stored("saved/variables/variables.data-00000-of-00001", files.data);
  check(import::read_model(stored("saved/saved_model.pb", files.graph), options_for(bytes)));
}

void touch(const std::vector<NamedTensor>& arrays) {
  for (const auto& [name, value] : arrays) driver::convert_input(value, name, ElementType::C128, {});
}

void read_arrays(std::string_view bytes) {
  if (bytes.starts_with("{\"format\"")) {
    const fs::path folder = stored(package::kManifestName, bytes).parent_path();
    package::listed_files(folder);
    package::summary(package::read_manifest(folder));
  } else if (const std::string file = with_header_length(bytes); looks_like_safetensors(file)) {
    touch(read_safetensors(MappedFile(stored("arrays", file))));
  } else if (looks_like_npy(bytes)) {
    touch({{"npy", decode_npy(bytes)}});
  } else if (looks_like_zip(bytes)) {
    touch(read_npz(stored("arrays", bytes)));
  } else {
    touch({{"literal", driver::parse_literal(bytes)}});
  }
}

void read_arrays_in_runtime(std::string_view bytes) {
  ferrule_context context{};
  if (ferrule_fuzz_read_arrays(stored("arrays", with_header_length(bytes)).c_str(), &context) != FERRULE_OK)
    throw Error(context.message);
}

}  // namespace

const std::vector<Target>& targets() {
  static const std::vector<Target> kTargets{
      {"onnx", Syntax::Protobuf, read_file},
      {"jax_export", Syntax::Bytes, read_bytes<import::jax::read_export>},
      {"stablehlo_text", Syntax::Text, read_bytes<import::stablehlo::read_text>},
      {"stablehlo_bytecode", Syntax::Bytes, read_bytes<import::stablehlo::read_bytecode>},
      {"hlo_text", Syntax::Text, read_bytes<import::hlo::read_text>},
      {"hlo_proto", Syntax::Protobuf, read_bytes<import::hlo::read_proto>},
      {"pt2", Syntax::Text, read_pt2},
      {"saved_model", Syntax::Protobuf, read_saved_model},
      {"arrays", Syntax::Text, read_arrays},
      {"runtime_arrays", Syntax::Text, read_arrays_in_runtime},
      {"request", Syntax::Text, answer_requests},
      {"grpc_call", Syntax::Protobuf, answer_grpc_call},
      {"serving_config", Syntax::Text, read_serving_config},
  };
  return kTargets;
}

}  // namespace ferrule::fuzz
