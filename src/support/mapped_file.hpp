#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string_view>

namespace ferrule {

/// A whole file's bytes, read-only. Copies share one mapping.
class MappedFile {
 public:
  /// Fails with the cause alone; the caller adds the place. A pipe is read to its end.
  explicit MappedFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  std::string_view bytes() const { return bytes_; }
  /// A pointer to `part` of the bytes that keeps them alive, so that a Tensor needs no copy.
  std::shared_ptr<const std::byte> share(std::string_view part) const {
    return {owner_, reinterpret_cast<const std::byte*>(part.data())};
  }

 private:
  std::filesystem::path path_;
  std::shared_ptr<const void> owner_;
  std::string_view bytes_;
};

}  // namespace ferrule
