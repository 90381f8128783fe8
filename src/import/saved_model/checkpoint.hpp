// The `variables` folder: an index in LevelDB's table format, and the shards that hold the bytes.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "support/mapped_file.hpp"
#include "support/npy.hpp"

namespace ferrule::import::saved_model {

/// The index is a LevelDB table, which ends with this.
constexpr std::string_view kTableMagic = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
/// CRC-32C, masked as LevelDB does it.
uint32_t checksum_of(std::string_view bytes);

class Checkpoint {
 public:
  explicit Checkpoint(const std::filesystem::path& model_folder);

  /// The variable that is this node of the object graph, named by its path there: "layers/0/kernel".
  NamedTensor variable(int64_t node) const;

 private:
  struct Stored {
    MappedFile shard;
    std::string_view bytes;
  };
  Stored find(const std::string& key) const;

  std::filesystem::path folder_;
  MappedFile index_;
  std::map<std::string, std::string_view> entries_;  ///< A BundleEntryProto for each key.
  std::map<int64_t, std::string> keys_;              ///< By node.
};

}  // namespace ferrule::import::saved_model
