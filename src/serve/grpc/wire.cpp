#include "serve/grpc/wire.hpp"

#include <cstring>
#include <protozero/buffer_string.hpp>
#include <protozero/pbf_reader.hpp>

#include "serve/http.hpp"
#include "support/utility.hpp"

namespace ferrule::serve::grpc {
namespace {

using protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;

/// Shorter bytes are not worth a piece of their own.
constexpr size_t kLeastBorrowed = 4 << 10;

[[noreturn]] void refuse_damage(std::string_view fault) {
  refuse(Status::Unprocessable, "the request is not this method's protobuf message ({})", fault);
}

void expect(const pbf_reader& reader, Wire wire) {
  if (reader.wire_type() != wire) refuse_damage(fmt::format("a field {} has the wrong type", reader.tag()));
}

std::string_view take_bytes(pbf_reader& reader) {
  expect(reader, Wire::length_delimited);
  const protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

void add_varint(std::string& text, uint64_t value) { protozero::add_varint_to_buffer(&text, value); }

/// Extends the sign of its lowest `width` bytes, or clears the rest.
uint64_t widened(uint64_t bits, int width, bool has_sign) {
  const int spare = 64 - 8 * width;
  return has_sign ? static_cast<int64_t>(bits << spare) >> spare : bits << spare >> spare;
}

}  // namespace

/// `visit` takes a field's value and says so, or leaves it.
template <class Visit>
void Fields::scan(const Visit& visit) const {
  try {
    for (const std::string_view part : parts_) {
      for (pbf_reader reader(part.data(), part.size()); reader.next();) {
        if (!visit(static_cast<int>(reader.tag()), reader)) reader.skip();
      }
    }
  } catch (const protozero::exception& error) {
    refuse_damage(error.what());
  }
}

bool Fields::has(int field) const { return last_of({field}) != 0; }

int Fields::last_of(std::initializer_list<int> fields) const {
  int last = 0;
  scan([&](int field, pbf_reader&) {
    if (contains(fields, field)) last = field;
    return false;
  });
  return last;
}

int64_t Fields::integer(int field) const {
  int64_t value = 0;
  scan([&](int number, pbf_reader& reader) {
    if (number != field) return false;
    expect(reader, Wire::varint);
    value = reader.get_int64();
    return true;
  });
  return value;
}

void Fields::for_each(int field, const std::function<void(std::string_view)>& visit) const {
  scan([&](int number, pbf_reader& reader) {
    if (number == field) visit(take_bytes(reader));
    return number == field;
  });
}

std::string_view Fields::bytes(int field) const {
  std::string_view last = "";
  for_each(field, [&](std::string_view value) { last = value; });
  return last;
}

Fields Fields::message(int field) const {
  Fields inner;
  for_each(field, [&](std::string_view part) {
    if (!part.empty()) inner.parts_.push_back(part);
  });
  return inner;
}

void Fields::for_each_integer(int field, const std::function<void(uint64_t)>& visit) const {
  scan([&](int number, pbf_reader& reader) {
    if (number != field) return false;
    if (reader.wire_type() == Wire::varint) {
      visit(reader.get_uint64());
      return true;
    }
    const std::string_view packed = take_bytes(reader);
    const char* const end = packed.data() + packed.size();
    for (const char* at = packed.data(); at != end;) visit(protozero::decode_varint(&at, end));
    return true;
  });
}

void Fields::for_each_run(int field, size_t width, const std::function<void(std::string_view)>& visit) const {
  scan([&](int number, pbf_reader& reader) {
    if (number != field) return false;
    if (reader.wire_type() == (width == 4 ? Wire::fixed32 : Wire::fixed64)) {
      const char* start = reader.data().data();
      reader.skip();
      visit({start, width});
      return true;
    }
    const std::string_view run = take_bytes(reader);
    if (run.size() % width != 0) refuse_damage("a list of floats ends within one");
    visit(run);
    return true;
  });
}

std::optional<Fields> Fields::entry(int field, std::string_view key) const {
  std::optional<Fields> value;
  for_each(field, [&](std::string_view bytes) {
    if (const Fields pair(bytes); pair.bytes(1) == key) value = pair.message(2);
  });
  return value;
}

void Encoded::begin(int field, size_t length) {
  add_varint(own_, field << 3 | static_cast<int>(Wire::length_delimited));
  add_varint(own_, length);
}

Encoded& Encoded::integer(int field, int64_t value) {
  add_varint(own_, field << 3 | static_cast<int>(Wire::varint));
  add_varint(own_, value);
  return *this;
}

Encoded& Encoded::bytes(int field, std::string_view value) {
  begin(field, value.size());
  own_ += value;
  return *this;
}

Encoded& Encoded::borrowed(int field, std::string_view value) {
  if (value.size() < kLeastBorrowed) return bytes(field, value);
  begin(field, value.size());
  borrowed_.emplace_back(own_.size(), value);
  borrowed_size_ += value.size();
  return *this;
}

Encoded& Encoded::message(int field, const Encoded& inner) {
  begin(field, inner.size());
  for (const auto& [place, value] : inner.borrowed_) borrowed_.emplace_back(own_.size() + place, value);
  borrowed_size_ += inner.borrowed_size_;
  own_ += inner.own_;
  return *this;
}

Encoded& Encoded::entry(int field, std::string_view key, const Encoded& value) {
  return message(field, Encoded().bytes(1, key).message(2, value));
}

Encoded& Encoded::integers(int field, std::span<const int64_t> values) {
  return elements(field, ElementType::I64,
                  {reinterpret_cast<const char*>(values.data()), values.size_bytes()});
}

Encoded& Encoded::elements(int field, ElementType type, std::string_view raw) {
  const int width = byte_width(type);
  std::string packed;
  for (size_t start = 0; start < raw.size(); start += width) {
    uint64_t bits = 0;
    std::memcpy(&bits, raw.data() + start, width);
    add_varint(packed, widened(bits, width, is_signed(type)));
  }
  return bytes(field, packed);
}

std::vector<std::string_view> Encoded::pieces() const {
  const std::string_view own = own_;
  std::vector<std::string_view> all;
  size_t start = 0;
  for (const auto& [place, value] : borrowed_) {
    all.insert(all.end(), {own.substr(start, place - start), value});
    start = place;
  }
  all.push_back(own.substr(start));
  return all;
}

std::string Encoded::joined() const { return fmt::to_string(fmt::join(pieces(), "")); }

void read_raw(std::string_view raw, ElementType type, Argument& argument) {
  if (const int64_t needed = element_count(argument.dims) * byte_width(type); std::ssize(raw) != needed)
    fail("its shape [{}] takes {} bytes, but it has {}", fmt::join(argument.dims, ","), needed, raw.size());
  argument.borrow(raw, type);
}

int64_t read_typed(const Fields& tensor, int field, ElementType type, Argument& argument) {
  const int width = byte_width(type);
  const int64_t needed = element_count(argument.dims);
  int64_t count = 0;
  const auto add = [&](const void* elements, int64_t more) {
    if ((count += more) > needed)
      fail("its shape [{}] takes {} values, but it has more", fmt::join(argument.dims, ","), needed);
    const auto* start = static_cast<const std::byte*>(elements);
    argument.bytes.insert(argument.bytes.end(), start, start + more * width);
  };
  if (is_float(type) && !is_half(type)) {
    tensor.for_each_run(field, width, [&](std::string_view run) {
      if (count > 0 || std::ssize(run) != needed * width) return add(run.data(), std::ssize(run) / width);
      argument.borrow(run, type);
      count = needed;
    });
    return count;
  }
  tensor.for_each_integer(field, [&](uint64_t bits) {
    if (type == ElementType::Bool) bits = bits != 0 ? 1 : 0;
    // The fields of narrow types have 32 bits. Some clients write a 16-bit float's as a signed number.
    if (width < 8) bits = widened(bits, 4, type != ElementType::U32);
    if (bits != widened(bits, width, is_signed(type)) && !(is_half(type) && bits == widened(bits, 2, true)))
      fail("{} does not fit its type, {}", static_cast<int64_t>(bits), to_string(type));
    add(&bits, 1);
  });
  return count;
}

}  // namespace ferrule::serve::grpc
