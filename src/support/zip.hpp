#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

struct zip;

namespace ferrule {

bool looks_like_zip(std::string_view bytes);

/// Reads an archive in memory, which must outlive the reader.
class ZipReader {
 public:
  explicit ZipReader(std::string_view bytes);

  /// In the archive's order.
  const std::vector<std::string>& names() const { return names_; }
  /// No entry inflates to more than the archive declares.
  uint64_t length(size_t index) const;
  /// Inflates an entry and checks its checksum.
  std::string read(size_t index) const;

  /// Where an entry that is not compressed lies among the archive's bytes. It checks the checksum.
  std::optional<std::string_view> locate(size_t index) const;

 private:
  struct Source;

  void stream(size_t index, const std::function<void(std::string_view)>& take) const;

  std::shared_ptr<Source> source_;
  std::shared_ptr<::zip> archive_;
  std::vector<std::string> names_;
};

/// An uncompressed archive of (name, bytes) entries. The same entries give the same bytes.
std::string write_zip(const std::vector<std::pair<std::string, std::string>>& entries);

}  // namespace ferrule
