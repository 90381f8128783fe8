// Protobuf's wire format, by field number. No tensor is copied to be read or written.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "serve/signature.hpp"

namespace ferrule::serve::grpc {

/// A message within bytes that outlive it. Each look-up reads it anew, so it takes no memory of its own. As
/// in protobuf, a missing field is zero or empty, the last of several counts, and messages are merged. Damage
/// is refused.
class Fields {
 public:
  explicit Fields(std::string_view bytes) : parts_{bytes} {}

  bool has(int field) const;
  /// Which of the fields of a `oneof` is set, or 0.
  int last_of(std::initializer_list<int> fields) const;
  int64_t integer(int field) const;
  std::string_view bytes(int field) const;
  Fields message(int field) const;

  void for_each(int field, const std::function<void(std::string_view)>& visit) const;
  /// Packed or not.
  void for_each_integer(int field, const std::function<void(uint64_t)>& visit) const;
  /// The bytes of floats of this width, in runs.
  void for_each_run(int field, size_t width, const std::function<void(std::string_view)>& visit) const;
  /// In a map with strings for keys.
  std::optional<Fields> entry(int field, std::string_view key) const;

 private:
  Fields() = default;

  template <class Visit>
  void scan(const Visit& visit) const;

  std::vector<std::string_view> parts_;
};

/// A message that is being written.
class Encoded {
 public:
  Encoded& integer(int field, int64_t value);
  Encoded& bytes(int field, std::string_view value);
  /// The same with no copy: `value` must last until the message is sent.
  Encoded& borrowed(int field, std::string_view value);
  Encoded& message(int field, const Encoded& inner);
  /// Of a map with strings for keys.
  Encoded& entry(int field, std::string_view key, const Encoded& value);
  Encoded& integers(int field, std::span<const int64_t> values);
  /// Integers, booleans, or the bits of 16-bit floats, each as a varint.
  Encoded& elements(int field, ElementType type, std::string_view raw);

  size_t size() const { return own_.size() + borrowed_size_; }
  std::vector<std::string_view> pieces() const;
  std::string joined() const;

 private:
  void begin(int field, size_t length);

  std::string own_;
  std::vector<std::pair<size_t, std::string_view>> borrowed_;  ///< Each stands before that byte of `own_`.
  size_t borrowed_size_ = 0;
};

/// Fills `argument`, whose shape is set, from the bytes of all its elements.
void read_raw(std::string_view raw, ElementType type, Argument& argument);
/// The same from a typed field, which may have too few: it gives their count. An integer that the type
/// cannot hold is an error.
int64_t read_typed(const Fields& tensor, int field, ElementType type, Argument& argument);

}  // namespace ferrule::serve::grpc
