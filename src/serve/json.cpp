#include "serve/json.hpp"

#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <nlohmann/json.hpp>

#include "support/error.hpp"
#include "support/numbers.hpp"

namespace ferrule::serve {

/// Receives RapidJSON's events, whose names these are.
class JsonDocument::Recorder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Recorder> {
 public:
  /// Twice the rank that NumPy allows. The parser recurses.
  static constexpr size_t kMostDepth = 128;

  explicit Recorder(JsonDocument& document) : document_(document) {}

  bool Null() { return add(Json::Kind::Null); }
  bool Bool(bool value) { return add(value ? Json::Kind::True : Json::Kind::False); }
  bool RawNumber(const char* text, uint32_t size, bool) {
    return add(Json::Kind::Number, place_of(text), size);
  }
  bool String(const char* text, uint32_t size, bool) { return add(Json::Kind::String, place_of(text), size); }
  bool StartArray() { return open(Json::Kind::List); }
  bool StartObject() { return open(Json::Kind::Object); }
  bool EndObject(uint32_t size) { return EndArray(size); }
  bool EndArray(uint32_t size) {
    Node& node = document_.nodes_[open_.back()];
    open_.pop_back();
    node.place = document_.nodes_.size();
    node.size = size;
    return true;
  }

 private:
  uint32_t place_of(const char* text) const { return text - document_.text_.data(); }

  bool add(Json::Kind kind, uint32_t place = 0, uint32_t size = 0) {
    document_.nodes_.push_back({place, size, static_cast<uint32_t>(kind)});
    return true;
  }

  bool open(Json::Kind kind) {
    open_.push_back(document_.nodes_.size());
    return add(kind) && open_.size() <= kMostDepth;
  }

  JsonDocument& document_;
  std::vector<uint32_t> open_;
};

JsonDocument::JsonDocument(std::string text) : text_(std::move(text)) {
  if (text_.size() >> kSizeBits != 0) fail("the JSON text is 512 MiB or more; send binary tensors");
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text_.starts_with(kByteOrderMark)) text_.replace(0, kByteOrderMark.size(), kByteOrderMark.size(), ' ');
  if (const size_t zero = text_.find('\0'); zero != std::string::npos)
    fail("JSON Parse error: a zero byte at offset: {}", zero);
  constexpr unsigned kFlags =
      rapidjson::kParseInsituFlag | rapidjson::kParseNumbersAsStringsFlag | rapidjson::kParseNanAndInfFlag;
  rapidjson::InsituStringStream stream(text_.data());
  Recorder recorder(*this);
  const rapidjson::ParseResult result = rapidjson::Reader().Parse<kFlags>(stream, recorder);
  if (result.Code() == rapidjson::kParseErrorTermination)
    fail("the JSON text is nested more than {} levels deep", Recorder::kMostDepth);
  if (result.IsError())
    fail("JSON Parse error: {} at offset: {}", rapidjson::GetParseError_En(result.Code()), result.Offset());
}

std::string Json::describe() const {
  switch (kind()) {
    case Kind::Null: return "null";
    case Kind::False: return "false";
    case Kind::True: return "true";
    case Kind::Number: return excerpt(text());
    case Kind::String: return fmt::format("the string \"{}\"", excerpt(text()));
    case Kind::List: return fmt::format("a list of {}", size());
    case Kind::Object: return "an object";
  }
  FERRULE_BUG("unknown kind of value");
}

void Json::reject(std::string_view what, std::string_view expected) const {
  fail("{} must be {}, but is {}", what, expected, describe());
}

std::string_view Json::string(std::string_view what) const {
  if (kind() != Kind::String) reject(what, "a string");
  return text();
}

bool Json::boolean(std::string_view what) const {
  if (kind() != Kind::True && kind() != Kind::False) reject(what, "true or false");
  return kind() == Kind::True;
}

int64_t Json::count(std::string_view what) const {
  const std::optional<int64_t> number = kind() == Kind::Number ? parse_number<int64_t>(text()) : std::nullopt;
  if (number.value_or(-1) < 0) reject(what, "a whole number from 0 up");
  return *number;
}

Json Json::list(std::string_view what) const {
  if (!is_list()) reject(what, "a list");
  return *this;
}

Json Json::object(std::string_view what) const {
  if (!is_object()) reject(what, "an object");
  return *this;
}

std::optional<Json> Json::find(std::string_view key) const {
  FERRULE_CHECK(is_object());
  std::optional<Json> found;
  for (const Json member : *this) {
    if (member.text() != key || member.value().kind() == Kind::Null) continue;
    if (found) fail("the key '{}' is given twice", key);
    found = member.value();
  }
  return found;
}

Json Json::at(std::string_view key) const {
  const std::optional<Json> found = find(key);
  if (!found) fail("the key '{}' is missing", key);
  return *found;
}

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string excerpt(std::string_view text) {
  constexpr size_t kShown = 100;
  return std::string(text.substr(0, kShown)) + (text.size() > kShown ? "..." : "");
}

}  // namespace ferrule::serve
