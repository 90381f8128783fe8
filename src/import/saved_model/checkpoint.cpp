// The numbers are those of the fields in tensor_bundle.proto and trackable_object_graph.proto.
#include "import/saved_model/checkpoint.hpp"

#include <array>
#include <bit>

#include "import/saved_model/tensors.hpp"
#include "support/error.hpp"

namespace ferrule::import::saved_model {
namespace {

constexpr size_t kFooterBytes = 48;
constexpr std::string_view kValueSuffix = "/.ATTRIBUTES/VARIABLE_VALUE";

MappedFile map_file(const std::filesystem::path& path) {
  try {
    return MappedFile(path);
  } catch (Error& error) {
    add_place(error, "variables/" + path.filename().string());
    throw;
  }
}

uint64_t take_varint(std::string_view& bytes) {
  const char* at = bytes.data();
  const uint64_t number = protozero::decode_varint(&at, at + bytes.size());
  bytes.remove_prefix(at - bytes.data());
  return number;
}

std::string_view part_of(std::string_view bytes, uint64_t offset, uint64_t length) {
  if (offset > bytes.size() || length > bytes.size() - offset) fail_damaged();
  return bytes.substr(offset, length);
}

std::string_view take(std::string_view& bytes, uint64_t length) {
  const std::string_view taken = part_of(bytes, 0, length);
  bytes.remove_prefix(length);
  return taken;
}

uint32_t word_at(std::string_view bytes, uint64_t offset) {
  uint32_t word = 0;
  std::memcpy(&word, part_of(bytes, offset, sizeof word).data(), sizeof word);
  return word;
}

/// Takes a block's offset and length from `handle`. Each key shares its start with the one before.
std::map<std::string, std::string_view> read_block(std::string_view table, std::string_view& handle) {
  const uint64_t offset = take_varint(handle);
  std::string_view block = part_of(table, offset, take_varint(handle));
  // A byte that is 0 for no compression follows, and then the checksum of both.
  const std::string_view summed = part_of(table, offset, block.size() + 1);
  if (summed.back() != 0 || checksum_of(summed) != word_at(table, offset + summed.size())) fail_damaged();
  block = part_of(block, 0, block.size() - 4 * (uint64_t{1} + word_at(block, block.size() - 4)));
  std::map<std::string, std::string_view> entries;
  for (std::string key; !block.empty();) {
    const uint64_t shared = take_varint(block);
    const uint64_t own = take_varint(block);
    const uint64_t length = take_varint(block);
    key = std::string(part_of(key, 0, shared)).append(take(block, own));
    entries[key] = take(block, length);
  }
  return entries;
}

}  // namespace

uint32_t checksum_of(std::string_view bytes) {
  static const auto kTable = [] {
    std::array<uint32_t, 256> table{};
    for (uint32_t i = 0; i < table.size(); ++i) {
      table[i] = i;
      for (int bit = 0; bit < 8; ++bit) table[i] = table[i] >> 1 ^ (table[i] % 2 != 0 ? 0x82f63b78 : 0);
    }
    return table;
  }();
  uint32_t sum = UINT32_MAX;
  for (const char byte : bytes) sum = sum >> 8 ^ kTable[static_cast<uint8_t>(sum ^ byte)];
  return std::rotr(~sum, 15) + 0xa282ead8;
}

Checkpoint::Checkpoint(const std::filesystem::path& model_folder)
    : folder_(model_folder / "variables"), index_(map_file(folder_ / "variables.index")) {
  const std::string_view table = index_.bytes();
  std::string_view footer = part_of(table, table.size() - kFooterBytes, kFooterBytes);
  if (!footer.ends_with(kTableMagic)) fail_damaged();
  read_block(table, footer);  // The index of metadata, which is empty.
  for (auto [last_key, handle] : read_block(table, footer)) entries_.merge(read_block(table, handle));

  // One string: its length, that length's checksum, and its bytes.
  Stored objects = find("_CHECKPOINTABLE_OBJECT_GRAPH");
  const uint64_t length = take_varint(objects.bytes);
  int64_t node = 0;
  for (const std::string_view object : Message(part_of(objects.bytes, 4, length)).parts(1)) {
    for (const std::string_view attribute : Message(object).parts(2)) {
      if (const std::string_view key = Message(attribute).bytes(3); key.ends_with(kValueSuffix))
        keys_[node] = key;
    }
    ++node;
  }
}

Checkpoint::Stored Checkpoint::find(const std::string& key) const {
  if (!entries_.contains(key) || !entries_.contains("")) fail_damaged();
  const Message header(entries_.at(""));
  const Message entry(entries_.at(key));
  if (header.integer(2) != 0 || entry.has(7))
    fail("the variable '{}' is big-endian or in slices; save it whole, on a little-endian machine", key);
  const MappedFile shard =
      map_file(folder_ / fmt::format("variables.data-{:05}-of-{:05}", entry.integer(3), header.integer(1)));
  return {shard, part_of(shard.bytes(), entry.integer(4), entry.integer(5))};
}

NamedTensor Checkpoint::variable(int64_t node) const {
  if (!keys_.contains(node)) fail_damaged();
  const std::string& key = keys_.at(node);
  const auto [shard, bytes] = find(key);
  const Message entry(entries_.at(key));
  const Tensor value(element_of(entry.integer(1)), dims_of(entry.message(2)), shard.share(bytes));
  if (value.byte_count() != std::ssize(bytes) || checksum_of(bytes) != entry.integer(6)) fail_damaged();
  return {key.substr(0, key.size() - kValueSuffix.size()), value};
}

}  // namespace ferrule::import::saved_model
