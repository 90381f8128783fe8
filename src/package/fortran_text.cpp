#include "package/fortran_text.hpp"

#include <array>

#include "support/error.hpp"
#include "support/names.hpp"

namespace ferrule::package {
namespace {

constexpr size_t kLongestLine = 130;

constexpr std::string_view kUsedWords =
    " allocated any index iso_c_binding max maxval min modulo present self shape size status transfer trim ";

constexpr std::string_view kFloorHelper = R"(
  pure integer(c_int64_t) function ferrule_floor(ferrule_a, ferrule_b)
    integer(c_int64_t), intent(in) :: ferrule_a, ferrule_b
    ferrule_floor = 0
    if (ferrule_b /= 0) ferrule_floor = (ferrule_a - modulo(ferrule_a, ferrule_b)) / ferrule_b
  end function
)";

std::string atom_text(const ir::Atom& atom) {
  using Kind = ir::Atom::Kind;
  if (atom.kind == Kind::Variable) return atom.name;
  const char* function = atom.kind == Kind::FloorDiv ? "ferrule_floor"
                         : atom.kind == Kind::Min    ? "min"
                                                     : "max";
  return fmt::format("{}({}, {})", function, fortran_expression(atom.first), fortran_expression(atom.second));
}

/// No line ends inside an escape: to a preprocessor, a last backslash would make the next line a comment too.
std::string wrapped_comment(std::string_view line) {
  constexpr std::string_view kNextLine = "\n  !     ";
  std::string text;
  for (size_t room = kLongestLine; line.size() > room; room = kLongestLine - kNextLine.size()) {
    const size_t escape = line.substr(0, room).find('\\', room - 3);
    const size_t cut = std::min(escape, room);
    text.append(line.substr(0, cut)).append(kNextLine);
    line.remove_prefix(cut);
  }
  return text.append(line).append("\n");
}

}  // namespace

std::string FortranNames::claim(std::string_view text, std::string_view prefix) {
  std::string name = to_lower(to_identifier(text, prefix));
  if (name.starts_with("ferrule_") || name.starts_with("c_") || has_word(kUsedWords, name)) {
    name = fmt::format("{}_{}", prefix, name);
  }
  name.resize(std::min(name.size(), kLongestFortranName));
  return unique_.claim(name);
}

std::string fortran_expression(const ir::Size& size) {
  std::string text;
  const auto add = [&](int64_t coefficient, std::vector<std::string> factors) {
    if (factors.empty() || std::abs(coefficient) != 1)
      factors.insert(factors.begin(), fmt::format("{}_c_int64_t", std::abs(coefficient)));
    text += fmt::format("{}{}", coefficient < 0 ? " - " : text.empty() ? "" : " + ", fmt::join(factors, "*"));
  };
  for (const ir::Term& term : size.terms()) {
    std::vector<std::string> factors;
    for (const auto& atom : term.factors) factors.push_back(atom_text(*atom));
    add(term.coefficient, factors);
  }
  if (size.constant_term() != 0 || text.empty()) add(size.constant_term(), {});
  return text;
}

std::string floor_helper_for(std::string_view procedures) {
  return std::string(procedures.find("ferrule_floor(") == std::string_view::npos ? "" : kFloorHelper);
}

std::string_view fortran_type(ElementType type) {
  static constexpr std::array<std::string_view, 15> kTypes{
      "logical(c_bool)",    "integer(c_int8_t)",        "integer(c_int16_t)",       "integer(c_int32_t)",
      "integer(c_int64_t)", "integer(c_int8_t)",        "integer(c_int16_t)",       "integer(c_int32_t)",
      "integer(c_int64_t)", "integer(c_int16_t)",       "integer(c_int16_t)",       "real(c_float)",
      "real(c_double)",     "complex(c_float_complex)", "complex(c_double_complex)"};
  return kTypes.at(static_cast<int>(type) - FERRULE_BOOL);
}

std::string fortran_string(std::string_view text) { return fmt::format("\"{}\"", text); }

std::string with_continuations(std::string_view source) {
  std::string text;
  for (size_t end = 0; (end = source.find('\n')) != std::string_view::npos; source.remove_prefix(end + 1)) {
    std::string_view line = source.substr(0, end);
    const size_t start = line.find_first_not_of(' ');
    if (start != std::string_view::npos && line[start] == '!') {
      text += wrapped_comment(line);
      continue;
    }
    // Between two ampersands a line may break anywhere, even inside a name or a string.
    for (size_t room = kLongestLine; line.size() > room; room = kLongestLine - 10) {
      const size_t comma = line.rfind(", ", room - 3);
      const size_t cut = comma == std::string_view::npos ? room - 8 : comma + 2;
      text.append(line.substr(0, cut)).append("&\n        &");
      line.remove_prefix(cut);
    }
    text.append(line).append("\n");
  }
  return text;
}

}  // namespace ferrule::package
