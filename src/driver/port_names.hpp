// Finding the inputs, outputs and weights that a user names.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/signature.hpp"

namespace ferrule::driver {

/// `a/b` for each of `a['b']`, `a.b` and `a/b`.
std::string path_of(const std::string& name);

class NameIndex {
 public:
  explicit NameIndex(const std::vector<std::string>& names);

  /// The position of the first name that is exactly `wanted`, or else of the first with the same path.
  std::optional<size_t> find(const std::string& wanted) const;

 private:
  std::unordered_map<std::string, size_t> by_name_;
  std::unordered_map<std::string, size_t> by_path_;
};

class PortIndex {
 public:
  explicit PortIndex(const std::vector<ir::Port>& ports);

  /// The one port of this name, or else all under this path or that fit this pattern.
  std::vector<int> find(const std::string& pattern) const;
  const std::vector<std::string>& names() const { return names_; }

 private:
  std::vector<std::string> names_;
  std::vector<std::string> paths_;
  NameIndex exact_;
};

/// The first dozen, for a message.
std::string some_of(const std::vector<std::string>& names);

}  // namespace ferrule::driver
