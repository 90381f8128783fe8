// What the writer and the readers of manifest.json share.
#pragma once

#include <string>

#include "support/json.hpp"

namespace ferrule::package {

constexpr const char* kManifestFormat = "ferrule-package";
/// Changes only if a reader of an earlier version would misread a manifest; new keys do not count.
constexpr int kManifestVersion = 1;

using Json = CheckedJson<nlohmann::ordered_map>;

inline std::string to_text(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace ferrule::package
