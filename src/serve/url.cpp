#include "serve/url.hpp"

#include <utility>
#include "support/numbers.hpp"

namespace ferrule::serve {
namespace {

/// Removes the text up to `separator`, and that too.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view piece = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(piece.size() + 1, text.size()));
  return piece;
}

/// A `%` with no two hex digits after it stands for itself.
std::string unescaped(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    unsigned char byte = 0;
    const bool is_escape =
        text[i] == '%' && i + 2 < text.size() && parse_whole(text.substr(i + 1, 2), byte, 16);
    plain += is_escape ? static_cast<char>(byte) : text[i];
    if (is_escape) i += 2;
  }
  return plain;
}

}  // namespace

Url::Url(std::string_view target) : query(target) {
  std::string_view path = take_until(query, '?');
  // A proxy may send the whole address.
  if (constexpr std::string_view kScheme = "http://"; path.starts_with(kScheme)) {
    path.remove_prefix(kScheme.size());
    take_until(path, '/');
  }
  if (const size_t last = path.find_last_of(":/"); last != std::string_view::npos && path[last] == ':') {
    verb = path.substr(last + 1);
    path = path.substr(0, last);
  }
  while (!path.empty()) {
    if (const std::string_view segment = take_until(path, '/'); !segment.empty())
      segments.push_back(unescaped(segment));
  }
}

std::string Url::parameter(std::string_view key) const {
  for (std::string_view rest = query; !rest.empty();) {
    std::string_view pair = take_until(rest, '&');
    if (take_until(pair, '=') == key) return unescaped(pair);
  }
  return "";
}

}  // namespace ferrule::serve
