#include "backend/c/local_text.hpp"

#include <regex>
#include <set>
#include <sstream>

#include "support/c_text.hpp"

namespace ferrule::backend::c {
namespace {

/// In place of runtime/portable.h.
constexpr std::string_view kMacros = R"(
#if @EXTENSIONS@
#define FERRULE_GNU 1
#else
#define FERRULE_GNU 0
#endif
#define FERRULE_SOURCE 1
#define STANDARD(name) name
#define UNROLLED
#define PREFETCH(address) (void)(address)
#define UNLIKELY(condition) (condition)
)";

bool is_in_word(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

std::set<std::string> defined_names(const std::string& text) {
  // A macro, a type, a structure, a function for several types, and a function.
  static const std::regex kDefinition(
      R"(^#define (\w+)|^(?:typedef|\}).*\b(\w+);|^(?:typedef )?struct (\w+) \{|^\w[^(=]*\bTYPED\((\w+)|^\w[^(=]*?\b([a-z]\w*)\()");
  static const std::regex kEnumerator(R"((?:^|[{,]) *([A-Z]\w*))");
  std::set<std::string> names;
  std::istringstream lines(text);
  bool is_in_enum = false;
  for (std::string line; std::getline(lines, line);) {
    line = line.substr(0, line.find("/*"));
    is_in_enum |= line.starts_with("enum") || line.starts_with("typedef enum");
    for (std::sregex_iterator each(line.begin(), line.end(), kEnumerator), end; is_in_enum && each != end;
         ++each)
      names.insert((*each)[1]);
    is_in_enum &= line.find('}') == std::string::npos;
    std::smatch found;
    if (line.starts_with(' ') || line.starts_with("ROUTINE(") || !std::regex_search(line, found, kDefinition))
      continue;
    for (size_t i = 1; i < found.size(); ++i) names.insert(found[i]);
  }
  return names;
}

/// Comments stay as they are.
std::string renamed(const std::string& text, const std::string& prefix) {
  const std::set<std::string> names = defined_names(text);
  std::string result;
  for (size_t at = 0, end = 0; at < text.size(); at = end) {
    while (end < text.size() && is_in_word(text[end])) ++end;
    if (end == at) end = text.compare(at, 2, "/*") == 0 ? text.find("*/", at) : at + 1;
    const std::string word = text.substr(at, end - at);
    // ROUTINE pastes its argument into a symbol.
    const bool is_ours =
        (names.contains(word) && !result.ends_with("ROUTINE(")) || word.starts_with("ferrule_");
    result += is_ours && !word.starts_with(prefix) ? prefix + word : word;
  }
  return result;
}

}  // namespace

std::string local_text(const std::string& text, const std::string& prefix, const std::string& device,
                       bool uses_extensions) {
  static const std::regex kFunction(R"(^( *FERRULE_CALLED|INLINED|OUT_OF_LINE|static inline|static)\b)");
  std::string marked = fill(
      kMacros, {{"EXTENSIONS", uses_extensions ? "defined(__GNUC__) && !defined(FERRULE_PLAIN_C)" : "0"}});
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("#include")) continue;
    // OpenACC allows a function no static table.
    if (line.starts_with("  static const")) line.erase(2, std::string_view("static ").size());
    marked += std::regex_replace(line, kFunction, "FERRULE_DEVICE") + "\n";
  }
  return std::regex_replace(renamed(marked, prefix), std::regex("FERRULE_DEVICE"), device);
}

}  // namespace ferrule::backend::c
