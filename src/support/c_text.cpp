#include "support/c_text.hpp"

#include <array>

#include "support/error.hpp"

namespace ferrule {

std::string escaped(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    const bool touches_slash = (i > 0 && text[i - 1] == '/') || text.substr(i + 1).starts_with('/');
    const bool is_plain =
        c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '?' && (c != '*' || !touches_slash);
    result += is_plain ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  }
  return result;
}

std::string fill(std::string_view pattern, const std::map<std::string_view, std::string>& values) {
  std::string text;
  for (size_t open = 0; (open = pattern.find('@')) != std::string_view::npos;) {
    const size_t close = pattern.find('@', open + 1);
    text.append(pattern.substr(0, open)).append(values.at(pattern.substr(open + 1, close - open - 1)));
    pattern.remove_prefix(close + 1);
  }
  return text.append(pattern);
}

std::string_view c_type(ElementType type) {
  static constexpr std::array<std::string_view, 15> kTypes{
      "uint8_t",  "int8_t",   "int16_t",  "int32_t", "int64_t", "uint8_t", "uint16_t", "uint32_t",
      "uint64_t", "uint16_t", "uint16_t", "float",   "double",  "float",   "double"};
  return kTypes.at(static_cast<int>(type) - FERRULE_BOOL);
}

std::string declaration(std::string_view head, const std::vector<std::string>& parameters) {
  constexpr size_t kColumns = 100;
  std::string line = fmt::format("{}({})", head, fmt::join(parameters, ", "));
  if (line.size() <= kColumns) return line;
  const std::string indent = "\n" + std::string(head.find_first_not_of(' ') + 4, ' ');
  return fmt::format("{}({}{})", head, indent, fmt::join(parameters, "," + indent));
}

}  // namespace ferrule
