#include "support/names.hpp"

#include <fmt/format.h>

#include <bit>

namespace ferrule {
namespace {

/// The bytes of the character with which `text` begins, or 0 if that is not to be shown.
size_t printable_length(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  if (first < 0x80) return (first >= ' ' && first != 0x7f) || first == '\n' ? 1 : 0;
  const size_t length = std::countl_one(first);
  if (length < 2 || length > 4 || length > text.size()) return 0;
  char32_t code = first & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  const auto within = [&](char32_t low, char32_t high) { return code >= low && code <= high; };
  const char32_t lowest = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
  const bool steers = within(0x2028, 0x202e) || within(0x2066, 0x2069);
  return within(lowest, 0x10ffff) && !within(0xd800, 0xdfff) && !steers ? length : 0;
}

}  // namespace

std::string to_identifier(std::string_view text, std::string_view fallback) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  std::string name;
  for (const char c : text) {
    if (is_letter(c) || (c >= '0' && c <= '9')) {
      name += c;
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  if (name.ends_with('_')) name.pop_back();
  if (name.empty()) return std::string(fallback);
  return is_letter(name[0]) ? name : fmt::format("{}_{}", fallback, name);
}

bool has_word(std::string_view list, std::string_view word) {
  const auto divides = [&](size_t at) { return at >= list.size() || list[at] == ' ' || list[at] == '\n'; };
  for (size_t at = 0; !word.empty() && (at = list.find(word, at)) != std::string_view::npos; ++at) {
    if ((at == 0 || divides(at - 1)) && divides(at + word.size())) return true;
  }
  return false;
}

std::string to_lower(std::string text) {
  for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return text;
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    result += length > 0 ? std::string(text.substr(0, length))
                         : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string UniqueNames::claim(const std::string& wanted) {
  const auto [entry, is_new] = taken_.try_emplace(wanted, 1);
  std::string name = wanted;
  for (bool is_free = is_new; !is_free; is_free = taken_.try_emplace(name, 1).second)
    name = fmt::format("{}_{}", wanted, ++entry->second);
  return name;
}

}  // namespace ferrule
