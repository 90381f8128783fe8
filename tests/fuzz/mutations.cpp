#include "fuzz/mutations.hpp"

#include <array>
#include <cmath>
#include <protozero/buffer_string.hpp>
#include <protozero/pbf_reader.hpp>
#include <vector>

namespace ferrule::fuzz {
namespace {

using Wire = protozero::pbf_wire_type;

template <class Items>
const auto& any_of(const Items& items, Random& random) {
  return items[random() % items.size()];
}

int64_t telling_integer(Random& random) {
  constexpr std::array<int64_t, 12> kEdges{
      64,        1000,      100000,           30000000,         INT32_MAX, int64_t{1} << 32,
      INT32_MIN, INT64_MIN, int64_t{1} << 40, int64_t{1} << 62, INT64_MAX, -INT64_MAX};
  return random() % 3 == 0 ? any_of(kEdges, random) : static_cast<int64_t>(random() % 12) - 3;
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_in_word(char c) { return is_digit(c) || ((c | ' ') >= 'a' && (c | ' ') <= 'z') || c == '_'; }

/// The run of characters of a kind at or after a random place; empty at the end.
std::string_view any_run(std::string_view text, Random& random, bool (*is_of_kind)(char)) {
  size_t begin = random() % (text.size() + 1);
  while (begin < text.size() && !is_of_kind(text[begin])) ++begin;
  size_t end = begin;
  while (begin > 0 && is_of_kind(text[begin - 1])) --begin;
  while (end < text.size() && is_of_kind(text[end])) ++end;
  return text.substr(begin, end - begin);
}

/// From after a random comma or opening bracket to the next comma or closing bracket of its list.
std::string_view any_item(std::string_view text, Random& random) {
  const size_t begin = std::min(text.find_first_of(",[({", random() % text.size()), text.size() - 1) + 1;
  size_t end = begin;
  for (int depth = 0; end < text.size() && (depth > 0 || text[end] != ','); ++end) {
    if (text[end] == '[' || text[end] == '(' || text[end] == '{') ++depth;
    if ((text[end] == ']' || text[end] == ')' || text[end] == '}') && --depth < 0) break;
  }
  return text.substr(begin, end - begin);
}

struct Field {
  uint32_t key;
  std::string_view value;  ///< Without its length.

  Wire wire() const { return static_cast<Wire>(key % 8); }
};

/// None if it is no message.
std::vector<Field> fields_of(std::string_view message) {
  std::vector<Field> fields;
  try {
    for (protozero::pbf_reader reader(message.data(), message.size()); reader.next();) {
      const uint32_t key = reader.tag_and_type();
      const char* start = reader.data().data();
      if (reader.wire_type() == Wire::length_delimited) {
        start = reader.get_view().data();
      } else {
        reader.skip();
      }
      fields.push_back({key, {start, reader.data().data()}});
    }
  } catch (const protozero::exception&) {
    return {};
  }
  return fields;
}

std::string varint(int64_t number) {
  std::string bytes;
  protozero::add_varint_to_buffer(&bytes, number);
  return bytes;
}

/// The value of a field with this key somewhere in the message, such as another node's name; or any bytes.
std::string_view any_value(std::string_view message, uint32_t key, Random& random) {
  for (std::vector<Field> fields; !(fields = fields_of(message)).empty();) {
    const Field field = any_of(fields, random);
    if (field.wire() != Wire::length_delimited) break;
    message = field.value;
    if (field.key == key && random() % 2 == 0) break;
  }
  return message;
}

struct ProtobufMutation {
  std::string_view whole;
  Random& random;
  void (*mutate_bytes)(std::string&);

  std::string new_value(const Field& field) const {
    constexpr std::array<float, 6> kFloats{0, -1, 0.5F, 1e30F, INFINITY, NAN};
    std::string bytes(field.value);
    if (field.wire() == Wire::varint) return varint(telling_integer(random));
    if (field.wire() == Wire::fixed32)
      return {reinterpret_cast<const char*>(&any_of(kFloats, random)), sizeof(float)};
    if (field.wire() == Wire::fixed64) return bytes;
    if (random() % 8 != 0 && !fields_of(bytes).empty()) return mutated(bytes);
    if (random() % 2 == 0) return std::string(any_value(whole, field.key, random));
    if (random() % 2 == 0)  // As a packed list.
      return bytes.replace(random() % (bytes.size() + 1), random() % 4 != 0, varint(telling_integer(random)));
    mutate_bytes(bytes);
    return bytes;
  }

  std::string mutated(std::string_view message) const {
    std::vector<Field> fields = fields_of(message);
    if (fields.empty()) return std::string(message);
    size_t chosen = random() % fields.size();
    // Long fields hold more to change.
    if (const size_t other = random() % fields.size();
        fields[other].value.size() > fields[chosen].value.size())
      chosen = other;
    std::string value;
    switch (random() % 16) {
      case 0: fields.erase(fields.begin() + chosen); break;
      case 1: fields.push_back(Field(fields[chosen])); break;
      default: fields[chosen].value = value = new_value(fields[chosen]);
    }
    std::string bytes;
    for (const Field& field : fields) {
      bytes += varint(field.key);
      if (field.wire() == Wire::length_delimited) bytes += varint(std::ssize(field.value));
      bytes += field.value;
    }
    return bytes;
  }
};

}  // namespace

std::string mutate_text(std::string_view text, Random& random) {
  if (text.empty()) return {};
  const auto with = [&](std::string_view part, std::string_view replacement) {
    return std::string(text).replace(part.data() - text.data(), part.size(), replacement);
  };
  const auto any_line = [&] { return any_run(text, random, [](char c) { return c != '\n'; }); };
  const unsigned kind = random() % 10;
  if (kind < 4) return with(any_run(text, random, is_digit), std::to_string(telling_integer(random)));
  if (kind < 6) return with(any_run(text, random, is_in_word), any_run(text, random, is_in_word));
  if (kind == 6) return with(any_line(), random() % 2 == 0 ? any_line() : "");
  const std::string_view item = any_item(text, random);
  if (kind == 7) return with(item, std::string(item).append(",").append(item));
  if (kind == 8) return with(item, any_item(text, random));
  return with(item.data()[-1] == ',' ? std::string_view(item.data() - 1, item.size() + 1) : item, "");
}

std::string mutate_protobuf(std::string_view message, Random& random, void (*mutate_bytes)(std::string&)) {
  return ProtobufMutation{message, random, mutate_bytes}.mutated(message);
}

}  // namespace ferrule::fuzz
