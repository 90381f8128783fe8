#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ferrule::serve {

/// A request's target, with its escapes undone: `/v1/models/net:predict?a=b`.
struct Url {
  explicit Url(std::string_view target);

  /// Empty if there is no such key.
  std::string parameter(std::string_view key) const;

  std::vector<std::string> segments;  ///< None is empty.
  std::string verb;                   ///< What follows a colon in the last segment.
  std::string_view query;             ///< Within the target.
};

}  // namespace ferrule::serve
