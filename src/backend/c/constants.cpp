#include "backend/c/constants.hpp"

#include <array>
#include <cstring>

#include "support/c_text.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::backend::c {
namespace {

using fmt::format;
using loop::Address;
using Records = std::vector<loop::Record>;

bool is_empty(const loop::Global& global) {
  const auto* records = std::get_if<Records>(&global.contents);
  return records != nullptr && records->empty();
}

/// A table that is no structure has fields of one type.
std::string element_type(const loop::Program& program, const loop::Global& global) {
  if (!global.c_type.empty()) return "const " + global.c_type;
  const auto* records = std::get_if<Records>(&global.contents);
  if (records == nullptr) return "const char";
  const loop::Field& first = records->at(0).at(0);
  if (const auto* integer = std::get_if<loop::Integer>(&first))
    return format("const {}", c_type(integer->type));
  const Address address = std::get<Address>(first);
  return (address.kind == Address::Kind::Global ? element_type(program, program.globals[address.number])
                                                : "const void") +
         "* const";
}

std::string field_text(Symbols& symbols, const loop::Global& owner, const loop::Field& field) {
  return std::visit(Overloaded{
                        [](const loop::Integer& x) {
                          return is_signed(x.type) ? std::to_string(x.value) : literal(x.type, x.value);
                        },
                        [&](const Address& x) {
                          const bool is_null = x.kind == Address::Kind::Global &&
                                               is_empty(symbols.program().globals[x.number]);
                          return symbols.address(is_null ? Address{} : x);
                        },
                        [&](loop::OwnSize) { return format("sizeof({})", owner.c_type); },
                    },
                    field);
}

/// C99 promises no longer string than this.
std::string string_text(const std::string& characters) {
  constexpr size_t kLongest = 4095;
  if (characters.size() <= kLongest) return format("\"{}\"", escaped(characters));
  std::string text = "{";
  for (const char c : characters) text += format("'\\{:o}', ", static_cast<unsigned char>(c));
  return text + "0}";
}

int word_bytes(const Tensor& contents) { return byte_width(real_type(contents.type())); }

std::string string_initializer(const Tensor& contents) {
  constexpr int64_t kLineBytes = 1000;  // Escaped, they stay within C99's longest line.
  std::array<std::string, 256> spellings;
  for (size_t byte = 0; byte < spellings.size(); ++byte)
    spellings[byte] = escaped(std::string(1, static_cast<char>(byte)));
  std::string text = "{{\"";
  for (int64_t at = 0; at < contents.byte_count(); ++at) {
    if (at % kLineBytes == 0) text += "\"\n\"";
    text += spellings[std::to_integer<size_t>(contents.data()[at])];
  }
  text += "\"}}";
  return text;
}

}  // namespace

std::string global_text(Symbols& symbols, int64_t number) {
  const loop::Global& global = symbols.program().globals[number];
  const std::string name = symbols.global_name(number);
  if (is_empty(global)) return format("static const int64_t {}[] = {{0}};\n", name);
  const std::string head = format("static {} {}[] = ", element_type(symbols.program(), global), name);
  if (const auto* characters = std::get_if<std::string>(&global.contents))
    return head + string_text(*characters) + ";\n";
  const auto rows = map_each(std::get<Records>(global.contents), [&](const loop::Record& record) {
    const auto fields =
        map_each(record, [&](const loop::Field& field) { return field_text(symbols, global, field); });
    return global.c_type.empty() ? fmt::to_string(fmt::join(fields, ", "))
                                 : format("{{{}}}", fmt::join(fields, ", "));
  });
  constexpr size_t kMostInLine = 8;
  return format("{}{{{}}};\n", head, fmt::join(rows, rows.size() > kMostInLine ? ",\n    " : ", "));
}

std::string Words::declaration(std::string_view before, std::string_view name) const {
  const std::string type = format("union {}_bytes {{\n  char bytes[{} + 1];\n  double alignment;\n}};\n",
                                  name, contents.byte_count());
  return format("{}{}const {};\n", is_string ? type : "", before, declarator(name));
}

std::string Words::declarator(std::string_view name) const {
  if (is_string) return format("union {0}_bytes {0}[1]", name);
  const int bytes = word_bytes(contents);
  return format("uint{}_t {}[{}]", 8 * bytes, name, std::max<int64_t>(contents.byte_count() / bytes, 1));
}

std::string Words::initializer() const {
  if (is_string) return string_initializer(contents);
  const int bytes = word_bytes(contents);
  const int line_bytes = std::min(32, 16 * bytes);
  std::string text = contents.byte_count() == 0 ? "{0" : "{";
  for (int64_t at = 0; at < contents.byte_count(); at += bytes) {
    uint64_t word = 0;
    std::memcpy(&word, contents.data() + at, bytes);
    if (at % line_bytes == 0) text += "\n  ";
    word == 0 ? void(text += "0,") : void(fmt::format_to(std::back_inserter(text), "{:#x},", word));
  }
  return text + "\n}";
}

}  // namespace ferrule::backend::c
