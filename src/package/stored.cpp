#include "package/stored.hpp"

#include <zlib.h>

#include "package/manifest_json.hpp"
#include "support/error.hpp"
#include "support/mapped_file.hpp"
#include "support/names.hpp"

namespace ferrule::package {
namespace {

Json load(const std::filesystem::path& folder) {
  if (!std::filesystem::is_regular_file(folder / kManifestName)) {
    fail(
        "this folder is not a package, as it has no {}; give a model file, or a folder that `ferrule "
        "compile` wrote",
        kManifestName);
  }
  Json manifest = parse_json<Json>(MappedFile(folder / kManifestName).bytes(), false);
  if (!manifest.is_object() || manifest["format"] != kManifestFormat) {
    fail("its {} is damaged, or is not Ferrule's; compile the model again", kManifestName);
  }
  if (manifest["format_version"] != kManifestVersion)
    fail("the package comes from a later release; upgrade Ferrule");
  return manifest;
}

std::vector<std::string> listed(const std::filesystem::path& folder, const char* key) {
  try {
    return load(folder).at(key).get<std::vector<std::string>>();
  } catch (const Error&) {
    return {};
  } catch (const Json::exception&) {
    return {};
  }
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

}  // namespace

uint32_t checksum_of(const std::filesystem::path& library) {
  const MappedFile file(library);
  return ::crc32_z(0, reinterpret_cast<const Bytef*>(file.bytes().data()), file.bytes().size());
}

std::string read_manifest(const std::filesystem::path& folder) {
  try {
    return to_text(load(folder));
  } catch (Error& error) {
    add_place(error, folder.string());
    throw;
  }
}

std::vector<std::string> listed_files(const std::filesystem::path& folder) { return listed(folder, "files"); }
std::vector<std::string> listed_sources(const std::filesystem::path& folder) {
  return listed(folder, "sources");
}

std::string summary(const std::string& manifest) {
  try {
    const Json json = Json::parse(manifest);
    const std::string device = plain(json.value("device", Json("cpu")));
    std::string text =
        fmt::format("name       {}\nsource     {}\ntarget     {}\n{}weights    {} bytes\n",
                    plain(json.at("name")), plain(json.at("source_format")), plain(json.at("target")),
                    device == "cpu" ? "" : "device     " + device + "\n", plain(json.at("weight_bytes")));
    text += port_lines("weight", json.value("separate_weights", Json::array()));
    text += port_lines("state", json.value("state", Json::array()));
    for (const Json& function : json.at("functions")) {
      const Json& stack = function.at("stack_bytes");
      text += fmt::format("\nfunction {}\n{}{}  workspace  {} bytes\n{}  FLOPs      {}\n",
                          plain(function.at("name")), port_lines("input", function.at("inputs")),
                          port_lines("output", function.at("outputs")), plain(function.at("workspace_bytes")),
                          stack.is_null() ? "" : fmt::format("  stack      {} bytes\n", plain(stack)),
                          plain(function.at("flops")));
    }
    return printable(text);
  } catch (const Json::exception& error) {
    fail("{} is damaged ({}); compile the model again", kManifestName, error.what());
  }
}

}  // namespace ferrule::package
