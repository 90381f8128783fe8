#include "fuzz/containers.hpp"

#include <protozero/buffer_string.hpp>

#include "import/message.hpp"
#include "import/saved_model/checkpoint.hpp"
#include "support/error.hpp"
#include "support/zip.hpp"

namespace ferrule::fuzz {
namespace {

template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

/// Appends a block with its checksum to a LevelDB table, and returns its handle.
std::string add_block(std::string& table, std::string_view block) {
  std::string handle;
  protozero::add_varint_to_buffer(&handle, table.size());
  protozero::add_varint_to_buffer(&handle, block.size());
  const std::string summed = std::string(block) + '\0';
  table += summed + bytes_of(import::saved_model::checksum_of(summed));
  return handle;
}

std::string table_of(std::string_view block) {
  constexpr size_t kHandlesBytes = 40;
  const std::string no_restarts = bytes_of(uint32_t{0});
  std::string table;
  const std::string entries = add_block(table, block);
  std::string footer = add_block(table, no_restarts);
  footer += add_block(table, std::string{0, 0, static_cast<char>(entries.size())} + entries + no_restarts);
  footer.resize(kHandlesBytes);
  return table + footer + std::string(import::saved_model::kTableMagic);
}

}  // namespace

std::string zip_of_listing(std::string_view listing) {
  constexpr std::string_view kMark = "\n==> ";
  std::map<std::string, std::string> entries;
  for (size_t at = listing.find(kMark); at != std::string_view::npos;) {
    const size_t start = at + kMark.size();
    at = listing.find(kMark, start);
    const std::string_view entry = listing.substr(start, at - start);
    const std::string_view name = entry.substr(0, entry.find('\n'));
    entries[std::string(name)] = entry.substr(std::min(name.size() + 1, entry.size()));
  }
  return write_zip({entries.begin(), entries.end()});
}

std::string with_header_length(std::string_view bytes) {
  constexpr size_t kDataBytes = 256;
  if (!bytes.starts_with('{')) return std::string(bytes);
  return bytes_of(uint64_t{bytes.size()}).append(bytes).append(kDataBytes, '\1');
}

SavedModelFiles saved_model_of(std::string_view message) {
  try {
    const import::Message files(message);
    return {std::string(files.bytes(1)),
            files.has(2) ? std::string(files.bytes(2)) : table_of(files.bytes(4)),
            std::string(files.bytes(3))};
  } catch (const protozero::exception&) {
    fail("the input is no protobuf message");
  }
}

}  // namespace ferrule::fuzz
