// The container of MLIR bytecode: numbers, sections and tables.
#include "import/stablehlo/bytecode_tables.hpp"

#include <array>
#include <bit>

#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

constexpr uint64_t kNewestVersion = 6;
constexpr uint64_t kFirstWithDialectVersions = 1;
constexpr uint64_t kFirstWithOpCount = 4;
constexpr uint64_t kFirstWithProperties = 5;

enum SectionId : uint8_t {
  kStrings,
  kDialects,
  kEntryData,
  kEntryOffsets,
  kOperations,
  kProperties = 8,
  kSectionCount
};

}  // namespace

void fail_corrupt(std::string_view what) {
  fail("the StableHLO bytecode is truncated or corrupt: {}; export or download the model again", what);
}

std::string_view ByteReader::bytes(uint64_t count) {
  if (count > rest_.size()) fail_corrupt("it ends too early");
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

uint64_t ByteReader::varint() {
  const uint8_t first = byte();
  const int more = std::countr_zero(first);
  uint64_t high = 0;
  std::memcpy(&high, bytes(more).data(), more);
  return more == 8 ? high : (high << 8 | first) >> (more + 1);
}

int64_t ByteReader::signed_varint() {
  const auto [magnitude, is_negative] = flagged_varint();
  return static_cast<int64_t>(is_negative ? ~magnitude : magnitude);
}

ByteReader::Flagged ByteReader::flagged_varint() {
  const uint64_t bits = varint();
  return {bits >> 1, (bits & 1) != 0};
}

size_t ByteReader::count() {
  const uint64_t length = varint();
  if (length > rest_.size()) fail_corrupt("a list is longer than the bytes that hold it");
  return length;
}

std::string_view ByteReader::terminated_text() {
  const std::string_view text = bytes(rest_.find('\0'));
  byte();
  return text;
}

ByteReader::Section ByteReader::section() {
  constexpr uint8_t kIsAligned = 0x80;
  const uint8_t header = byte();
  const uint64_t length = varint();
  if ((header & kIsAligned) != 0) {
    const uint64_t alignment = std::max<uint64_t>(varint(), 1);
    bytes((alignment - (rest_.data() - file_.data()) % alignment) % alignment);
  }
  return {header & ~kIsAligned, bytes(length)};
}

BytecodeTables::BytecodeTables(std::string_view file) : file_(file), unfolding_(file.size()) {
  ByteReader in = reader(file);
  if (in.bytes(kBytecodeMagic.size()) != kBytecodeMagic)
    fail_corrupt("it does not start as MLIR bytecode does");
  version_ = in.varint();
  if (version_ > kNewestVersion) {
    fail(
        "this is MLIR bytecode of version {}, but the newest known is {}; update Ferrule, or save the module "
        "as text",
        version_, kNewestVersion);
  }
  in.terminated_text();  // The producer.
  std::array<std::string_view, kSectionCount> sections;
  while (!in.empty()) {
    const auto [id, bytes] = in.section();
    if (id < kSectionCount) sections[id] = bytes;
  }
  read_strings(sections[kStrings]);
  read_dialects(reader(sections[kDialects]));
  read_entries(reader(sections[kEntryOffsets]), reader(sections[kEntryData]));
  operations_ = sections[kOperations];
  if (ByteReader table = reader(sections[kProperties]); !table.empty()) {
    for (size_t left = table.count(); left > 0; --left) properties_.push_back(table.bytes(table.varint()));
  }
}

void BytecodeTables::read_strings(std::string_view section) {
  ByteReader lengths = reader(section);
  strings_.resize(lengths.count());
  for (auto string = strings_.rbegin(); string != strings_.rend(); ++string) {  // The last is listed first.
    const uint64_t length = lengths.varint();
    if (length == 0 || length > section.size()) fail_corrupt("a string has a wrong length");
    *string = section.substr(section.size() - length, length - 1);
    section.remove_suffix(length);
  }
}

void BytecodeTables::read_dialects(ByteReader in) {
  const auto reference = [&](uint64_t first_flagged) {
    return version_ >= first_flagged ? in.flagged_varint() : ByteReader::Flagged{in.varint(), false};
  };
  for (size_t left = in.count(); left > 0; --left) {
    const auto [name, has_version] = reference(kFirstWithDialectVersions);
    dialects_.push_back(entry_at(strings_, name));
    if (has_version) in.section();
  }
  if (version_ >= kFirstWithOpCount) in.varint();
  while (!in.empty()) {
    const std::string_view dialect = entry_at(dialects_, in.varint());
    for (size_t left = in.count(); left > 0; --left) {
      op_names_.push_back(
          fmt::format("{}.{}", dialect, entry_at(strings_, reference(kFirstWithProperties).value)));
      unfolding_.add(op_names_.back().size());
    }
  }
}

void BytecodeTables::read_entries(ByteReader offsets, ByteReader data) {
  const size_t attribute_count = offsets.count();
  offsets.count();
  std::vector<Entry> entries;
  while (!offsets.empty()) {
    const std::string_view dialect = entry_at(dialects_, offsets.varint());
    for (size_t left = offsets.count(); left > 0; --left) {
      const auto [length, is_binary] = offsets.flagged_varint();
      entries.push_back({dialect, data.bytes(length), is_binary});
    }
  }
  attributes_ = subrange(entries, 0, attribute_count);
  types_ = subrange(entries, attribute_count);
  locations_.resize(attributes_.size());
}

}  // namespace ferrule::import::stablehlo
