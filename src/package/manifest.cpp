#include "package/manifest.hpp"

#include <zlib.h>

#include "support/error.hpp"
#include "support/json.hpp"
#include "support/mapped_file.hpp"
#include "support/names.hpp"
#include "support/utility.hpp"

namespace ferrule::package {
namespace {

using Json = CheckedJson<nlohmann::ordered_map>;

constexpr const char* kFormat = "ferrule-package";
/// Changes only if a reader of an earlier version would misread a manifest; new keys do not count.
constexpr int kFormatVersion = 1;

std::string to_text(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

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
          {"stack_bytes", function.stack_bytes},
          {"flops", size_json(function.flops)}};
}

Json load(const std::filesystem::path& folder) {
  if (!std::filesystem::is_regular_file(folder / kManifestName)) {
    fail(
        "this folder is not a package, as it has no {}; give a model file, or a folder that `ferrule "
        "compile` wrote",
        kManifestName);
  }
  Json manifest = parse_json<Json>(MappedFile(folder / kManifestName).bytes(), false);
  if (!manifest.is_object() || manifest["format"] != kFormat) {
    fail("its {} is damaged, or is not Ferrule's; compile the model again", kManifestName);
  }
  if (manifest["format_version"] != kFormatVersion)
    fail("the package comes from a later release; upgrade Ferrule");
  return manifest;
}

std::string plain(const Json& value) { return value.is_string() ? value.get<std::string>() : value.dump(); }

std::string port_lines(std::string_view role, const Json& ports) {
  std::string text;
  for (const Json& port : ports) {
    std::vector<std::string> extents;
    for (const Json& extent : port.at("shape")) extents.push_back(plain(extent));
    for (const Json& axis : port.value("axes_from_data", Json::array())) {
      if (axis.get<size_t>() < extents.size()) extents[axis.get<size_t>()].insert(0, "<=");
    }
    text += fmt::format("  {:<10} {}: {}[{}]\n", role, plain(port.at("name")), plain(port.at("type")),
                        fmt::join(extents, ","));
  }
  return text;
}

Json manifest_json(const Contents& contents, const std::vector<std::string>& files) {
  const backend::Library& library = contents.library;
  Json functions = Json::array();
  for (const auto& function : library.functions) functions.push_back(function_json(library.name, function));
  return {{"format", kFormat},
          {"format_version", kFormatVersion},
          {"abi_version", FERRULE_ABI_VERSION},
          {"ferrule_version", FERRULE_VERSION},
          {"name", library.name},
          {"source_format", contents.source_format},
          {"target", library.target},
          {"weight_bytes", library.weight_bytes},
          {"separate_weights", arrays_json(library.residents.weights)},
          {"state", arrays_json(library.residents.state)},
          {"functions", functions},
          {"files", files}};
}

}  // namespace

uint32_t checksum_of(const std::filesystem::path& library) {
  const MappedFile file(library);
  return ::crc32_z(0, reinterpret_cast<const Bytef*>(file.bytes().data()), file.bytes().size());
}

std::string manifest_text(const Contents& contents) { return to_text(manifest_json(contents, {})); }

std::string manifest_text(const Contents& contents, const std::filesystem::path& folder,
                          const std::vector<std::string>& files) {
  Json manifest = manifest_json(contents, files);
  if (!contents.library.is_bare_metal) {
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

std::string read_manifest(const std::filesystem::path& folder) {
  try {
    return to_text(load(folder));
  } catch (Error& error) {
    add_place(error, folder.string());
    throw;
  }
}

std::vector<std::string> listed_files(const std::filesystem::path& folder) {
  try {
    return load(folder).at("files").get<std::vector<std::string>>();
  } catch (const Error&) {
    return {};
  } catch (const Json::exception&) {
    return {};
  }
}

std::string summary(const std::string& manifest) {
  try {
    const Json json = Json::parse(manifest);
    std::string text = fmt::format("name       {}\nsource     {}\ntarget     {}\nweights    {} bytes\n",
                                   plain(json.at("name")), plain(json.at("source_format")),
                                   plain(json.at("target")), plain(json.at("weight_bytes")));
    text += port_lines("weight", json.value("separate_weights", Json::array()));
    text += port_lines("state", json.value("state", Json::array()));
    for (const Json& function : json.at("functions")) {
      text +=
          fmt::format("\nfunction {}\n{}{}  workspace  {} bytes\n  stack      {} bytes\n  FLOPs      {}\n",
                      plain(function.at("name")), port_lines("input", function.at("inputs")),
                      port_lines("output", function.at("outputs")), plain(function.at("workspace_bytes")),
                      plain(function.at("stack_bytes")), plain(function.at("flops")));
    }
    return printable(text);
  } catch (const Json::exception& error) {
    fail("{} is damaged ({}); compile the model again", kManifestName, error.what());
  }
}

}  // namespace ferrule::package
