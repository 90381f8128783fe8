#include "package/manifest.hpp"

#include "package/interfaces.hpp"
#include "package/manifest_json.hpp"
#include "package/stored.hpp"
#include "support/utility.hpp"

namespace ferrule::package {
namespace {

Json size_json(const ir::Size& size) {
  return size.is_constant() ? Json(size.constant()) : Json(to_string(size));
}

Json sizes_json(const std::vector<ir::Size>& sizes) {
  Json list = Json::array();
  for (const ir::Size& size : sizes) list.push_back(size_json(size));
  return list;
}

Json ports_json(const std::vector<ir::Port>& ports) {
  Json list = Json::array();
  for (const auto& [name, type] : ports) {
    list.push_back({{"name", name}, {"type", to_string(type.element)}, {"shape", sizes_json(type.shape)}});
  }
  return list;
}

Json arrays_json(const std::vector<NamedTensor>& arrays) {
  return ports_json(map_each(
      arrays, [](const NamedTensor& array) { return ir::Port{array.name, ir::type_of(array.value)}; }));
}

Json function_json(const std::string& library, const backend::CompiledFunction& function) {
  const ir::Signature& signature = function.signature;
  Json outputs = ports_json(signature.outputs);
  for (const auto [output, axis] : signature.findings.extents)
    outputs[output]["axes_from_data"].push_back(axis);
  return {{"name", signature.name},
          {"symbol", library + "_" + signature.name},
          {"sizes", sizes_json(signature.sizes)},
          {"inputs", ports_json(signature.inputs)},
          {"outputs", outputs},
          {"workspace_bytes", size_json(function.workspace_bytes)},
          {"stack_bytes", function.stack_bytes ? Json(*function.stack_bytes) : Json()},
          {"flops", size_json(function.flops)}};
}

Json manifest_json(const Contents& contents, const std::vector<std::string>& files) {
  const backend::Library& library = contents.library;
  Json functions = Json::array();
  for (const auto& function : library.functions) functions.push_back(function_json(library.name, function));
  Json manifest = {{"format", kManifestFormat},
                   {"format_version", kManifestVersion},
                   {"abi_version", FERRULE_ABI_VERSION},
                   {"ferrule_version", FERRULE_VERSION},
                   {"name", library.name},
                   {"source_format", contents.source_format},
                   {"target", library.target},
                   {"device", library.has_device() ? library.device : "cpu"},
                   {"weight_bytes", library.weight_bytes},
                   {"separate_weights", arrays_json(library.residents.weights)},
                   {"state", arrays_json(library.residents.state)},
                   {"functions", functions},
                   {"files", files}};
  if (!contents.signatures.empty()) manifest["signatures"] = contents.signatures;
  return manifest;
}

}  // namespace

std::string manifest_text(const Contents& contents) { return to_text(manifest_json(contents, {})); }

std::string manifest_text(const Contents& contents, const std::filesystem::path& folder,
                          const std::vector<std::string>& files) {
  Json manifest = manifest_json(contents, files);
  if (contents.library.is_source()) {
    manifest["sources"] = translation_units(contents.library, true);
  } else if (!contents.library.is_bare_metal) {
    const std::filesystem::path library = folder / ("lib" + contents.library.name + ".so");
    manifest["shared_library"] = {{"bytes", file_size(library)}, {"crc32", checksum_of(library)}};
  }
  return to_text(manifest);
}

std::string unsupported_text(const import::Unsupported& unsupported) {
  Json list = Json::array();
  for (const auto& [name, count, place, advice] : unsupported.operations) {
    list.push_back({{"name", name}, {"count", count}, {"first_place", place}, {"advice", advice}});
  }
  return to_text(Json::object({{"unsupported", list}}));
}

}  // namespace ferrule::package
