// The parts of an MLIR bytecode file that its operations refer to by number.
#pragma once

#include <string_view>
#include <vector>

#include "import/stablehlo/module.hpp"
#include "import/stablehlo/text_attributes.hpp"
#include "support/limits.hpp"

namespace ferrule::import::stablehlo {

constexpr std::string_view kBytecodeMagic = "ML\xefR";

[[noreturn]] void fail_corrupt(std::string_view what);

class ByteReader {
 public:
  struct Flagged {
    uint64_t value;
    bool flag;
  };
  struct Section {
    int id;
    std::string_view bytes;
  };

  /// `bytes` lie within `file`, from whose start sections are aligned.
  ByteReader(std::string_view bytes, std::string_view file) : rest_(bytes), file_(file) {}

  bool empty() const { return rest_.empty(); }
  std::string_view bytes(uint64_t count);
  uint8_t byte() { return bytes(1)[0]; }
  /// The trailing zeros of the first byte count the bytes that follow.
  uint64_t varint();
  int64_t signed_varint();
  Flagged flagged_varint();
  /// The length of a list whose items take at least a byte each.
  size_t count();
  std::string_view terminated_text();
  Section section();

 private:
  std::string_view rest_;
  std::string_view file_;
};

template <class Item>
const Item& entry_at(const std::vector<Item>& table, uint64_t index) {
  if (index >= table.size()) fail_corrupt("it refers past the end of a table");
  return table[index];
}

/// Attributes and types are decoded only on demand, since those of other dialects cannot be.
class BytecodeTables {
 public:
  explicit BytecodeTables(std::string_view file);

  uint64_t version() const { return version_; }
  ByteReader reader(std::string_view bytes) const { return {bytes, file_}; }
  ByteReader operations() const { return reader(operations_); }
  const std::string& op_name(uint64_t index) const { return entry_at(op_names_, index); }
  ByteReader properties(uint64_t index) const { return reader(entry_at(properties_, index)); }

  ValueType type(uint64_t index);
  Attribute attribute(uint64_t index);
  const Location& location(uint64_t index);

 private:
  struct Entry {
    std::string_view dialect;
    std::string_view bytes;
    bool is_binary;  ///< Otherwise it is MLIR text.
  };

  void read_strings(std::string_view section);
  void read_dialects(ByteReader in);
  void read_entries(ByteReader offsets, ByteReader data);
  /// A copy of the string that `in` refers to next.
  std::string string_at(ByteReader& in);

  ValueType vhlo_type(ByteReader in);
  ValueType builtin_type(ByteReader in);
  ValueType tensor_type(ByteReader& in);
  ValueType tuple_type(ByteReader& in);
  ValueType complex_type_of(ByteReader& in);
  Attribute vhlo_attribute(ByteReader in);
  Attribute builtin_attribute(ByteReader in);
  Attribute dictionary(ByteReader& in);
  Attribute number(ByteReader& in);
  std::string text(uint64_t attribute_index);
  Location decode_location(ByteReader in);

  std::string_view file_;
  uint64_t version_ = 0;
  std::string_view operations_;
  std::vector<std::string_view> strings_;
  std::vector<std::string_view> dialects_;
  std::vector<std::string> op_names_;
  std::vector<std::string_view> properties_;
  std::vector<Entry> attributes_;
  std::vector<Entry> types_;
  std::vector<std::optional<Location>> locations_;
  int depth_ = 0;
  limits::Unfolding unfolding_;  ///< Entries share their parts, and each use is a copy.
};

}  // namespace ferrule::import::stablehlo
