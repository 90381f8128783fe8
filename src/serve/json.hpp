// JSON with `NaN`, `Infinity` and `-Infinity`. Numbers stay text, so that each is rounded once, to the type
// that it is for.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule::serve {

class JsonDocument;

/// A value in a document, which must outlive it. Where it is not of the kind asked for, the error calls it
/// `what`.
class Json {
 public:
  enum class Kind : uint8_t { Null, False, True, Number, String, List, Object };

  Kind kind() const;
  bool is_list() const { return kind() == Kind::List; }
  bool is_object() const { return kind() == Kind::Object; }
  /// For a message: "a list", or the value itself.
  std::string describe() const;

  /// Of a number or a string.
  std::string_view text() const;
  std::string_view string(std::string_view what) const;
  bool boolean(std::string_view what) const;
  /// A whole number that is not negative.
  int64_t count(std::string_view what) const;
  Json list(std::string_view what) const;
  Json object(std::string_view what) const;

  /// The items of a list, or the keys of an object.
  size_t size() const;
  class Iterator;
  Iterator begin() const;
  Iterator end() const;
  /// What follows a key.
  Json value() const { return {*document_, index_ + 1}; }

  /// A member of an object. One that is null counts as missing.
  std::optional<Json> find(std::string_view key) const;
  Json at(std::string_view key) const;

 private:
  friend class JsonDocument;
  Json(const JsonDocument& document, uint32_t index) : document_(&document), index_(index) {}

  uint32_t index_past() const;
  [[noreturn]] void reject(std::string_view what, std::string_view expected) const;

  const JsonDocument* document_;
  uint32_t index_;
};

class Json::Iterator {
 public:
  Iterator(Json at, bool is_at_key) : at_(at), is_at_key_(is_at_key) {}
  Json operator*() const { return at_; }
  void operator++() { at_.index_ = (is_at_key_ ? at_.value() : at_).index_past(); }
  bool operator==(const Iterator& other) const { return at_.index_ == other.at_.index_; }

 private:
  Json at_;
  bool is_at_key_;
};

/// Its values lie in one list, in the order of the text, at 8 bytes each.
class JsonDocument {
 public:
  explicit JsonDocument(std::string text);
  JsonDocument(const JsonDocument&) = delete;
  JsonDocument& operator=(const JsonDocument&) = delete;

  Json root() const { return {*this, 0}; }

 private:
  friend class Json;
  class Recorder;

  static constexpr int kSizeBits = 29;
  struct Node {
    uint32_t place;  ///< Where its text starts; of a list or an object, the first node past it.
    uint32_t size : kSizeBits;
    uint32_t kind : 32 - kSizeBits;
  };

  std::string text_;
  std::vector<Node> nodes_;
};

inline Json::Kind Json::kind() const { return static_cast<Kind>(document_->nodes_[index_].kind); }
inline size_t Json::size() const { return document_->nodes_[index_].size; }
inline std::string_view Json::text() const {
  return {document_->text_.data() + document_->nodes_[index_].place, size()};
}
inline uint32_t Json::index_past() const {
  return kind() >= Kind::List ? document_->nodes_[index_].place : index_ + 1;
}
inline Json::Iterator Json::begin() const { return {value(), is_object()}; }
inline Json::Iterator Json::end() const { return {{*document_, index_past()}, false}; }

/// In quotes. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);

/// The start of a client's text, for a message.
std::string excerpt(std::string_view text);

}  // namespace ferrule::serve
