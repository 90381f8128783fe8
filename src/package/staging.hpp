// The hidden folder in which a package is written, before it takes its place.
#pragma once

#include <filesystem>
#include <optional>

#include "support/files.hpp"

namespace ferrule::package {

/// It lies beside the destination, and is locked while its process lives.
class Staging {
 public:
  explicit Staging(const std::filesystem::path& destination);
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  /// An empty folder, to be filled.
  std::filesystem::path draft() const { return folder_ / "package"; }
  /// The draft becomes the destination. What was there is removed with this object.
  void commit() const;

 private:
  std::filesystem::path destination_;
  std::filesystem::path folder_;
  std::optional<Descriptor> lock_;
};

/// Removes what killed processes have left in `parent`, and puts back a package that one had moved aside.
void clear_abandoned_staging(const std::filesystem::path& parent);

}  // namespace ferrule::package
