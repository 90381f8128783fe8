#include "backend/c/spelling.hpp"

#include <array>
#include <bit>
#include <sstream>

#include "support/c_text.hpp"
#include "support/error.hpp"

namespace ferrule::backend::c {

using loop::Type;

Type with_sign(Type type) { return {signed_type(byte_width(type.element)), type.lanes}; }
Type without_sign(Type type) { return {unsigned_type(byte_width(type.element)), type.lanes}; }
Type held(Type type) { return is_signed(type.element) ? without_sign(type) : type; }

std::string_view space_name(loop::Space space) {
  static constexpr std::array kNames{"__private", "__global", "__local"};
  return kNames.at(static_cast<size_t>(space));
}

std::string tag_of(Type type) {
  if (type.is_pointer) return std::string(space_name(type.space).substr(2));
  return fmt::format("{}{}", to_string(type.element), type.lanes > 1 ? fmt::format("x{}", type.lanes) : "");
}

std::string scalar_name(Type type) {
  if (type == loop::kNothing) return "void";
  if (type.is_pointer)
    return type.space == loop::Space::Private ? "void*" : fmt::format("{} void*", space_name(type.space));
  return std::string(type.element == ElementType::Bool ? "int" : c_type(type.element));
}

uint64_t truncated(int64_t bits, ElementType element) {
  if (element == ElementType::Bool) return bits & 1;
  return static_cast<uint64_t>(bits) & (UINT64_MAX >> (64 - bit_width(element)));
}

std::string literal(ElementType element, int64_t bits) {
  const uint64_t pattern = truncated(bits, element);
  if (is_float(element)) {
    const bool is_single = element == ElementType::F32;
    const std::string digits = is_single
                                   ? fmt::to_string(std::bit_cast<float>(static_cast<uint32_t>(pattern)))
                                   : fmt::to_string(std::bit_cast<double>(pattern));
    return digits + (digits.find_first_of(".e") == std::string::npos ? ".0" : "") + (is_single ? "f" : "");
  }
  constexpr uint64_t kLargestInDecimal = 1 << 20;
  const std::string digits =
      pattern <= kLargestInDecimal ? fmt::to_string(pattern) : fmt::format("{:#x}", pattern);
  if (element == ElementType::Bool) return digits;
  return bit_width(element) == 64 ? fmt::format("UINT64_C({})", digits) : digits + "u";
}

std::string comment(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) text += (text.empty() ? "/* " : "\n * ") + escaped(line);
  return text.empty() ? text : text + " */\n";
}

FunctionType FunctionType::parse(std::string_view text) {
  const size_t open = text.find('(');
  FunctionType type{std::string(text.substr(0, open))};
  std::istringstream list(std::string(text.substr(open + 1, text.find(')') - open - 1)));
  for (std::string parameter; std::getline(list >> std::ws, parameter, ',') && parameter != "void";) {
    const size_t space = parameter.rfind(' ');
    type.types.push_back(parameter.substr(0, space));
    type.names.push_back(parameter.substr(space + 1));
  }
  return type;
}

std::string FunctionType::head(std::string_view before, std::string_view name) const {
  std::vector<std::string> parameters;
  for (size_t i = 0; i < types.size(); ++i) parameters.push_back(types[i] + " " + names[i]);
  if (parameters.empty()) parameters.emplace_back("void");
  return declaration(fmt::format("{}{} {}", before, result, name), parameters);
}

}  // namespace ferrule::backend::c
