#include "backend/c/runtime_text.hpp"

#include <array>
#include <filesystem>
#include <functional>
#include <iterator>
#include <map>
#include <sstream>

#include "loop/routine_symbols.hpp"
#include "support/error.hpp"

namespace ferrule::embedded {
std::string_view runtime_files();
}

namespace ferrule::backend::c {
namespace {

/// Those with the functions that are not routines, in an order that declares none after its definition.
constexpr auto kFiles = std::to_array<const char*>(
    {"entry.c", "messages.c", "spares.c", "copy.c", "slow_paths.c", "casadi.c", "clock.c", "source/threads.c",
     "refusals.c", "source/blocks.c", "read_arrays.c", "write_arrays.c", "weights.c", "state.c"});

std::string_view text_of(const std::string& path) {
  const std::string_view all = embedded::runtime_files();
  const std::string heading = "@file " + path + "\n";
  const size_t found = all.find(heading);
  if (found == std::string_view::npos) FERRULE_BUG("the runtime has no file {}", path);
  const size_t start = found + heading.size();
  return all.substr(start, all.find("@file ", start) - start);
}

struct Definition {
  const char* path;
  FunctionType type;
};

/// Of each function that is marked FERRULE_CALLED.
const std::map<std::string, Definition>& definitions() {
  static const auto kDefinitions = [] {
    std::map<std::string, Definition> all;
    for (const char* path : kFiles) {
      const std::string_view text = text_of(path);
      for (size_t at = 0; (at = text.find("\nFERRULE_CALLED ", at)) != std::string_view::npos; ++at) {
        const size_t open = text.find('(', at);
        const size_t end = text.find_first_of("{;", open);
        if (text[end] == ';') continue;
        std::istringstream words(std::string(text.substr(at, open - at)));
        std::vector<std::string> head{std::istream_iterator<std::string>(words), {}};
        std::erase_if(head, [](const std::string& word) { return word[0] >= 'A' && word[0] <= 'Z'; });
        const std::string type =
            fmt::format("{}{}", fmt::join(head.begin(), head.end() - 1, " "), text.substr(open, end - open));
        all[head.back()] = {path, FunctionType::parse(type)};
      }
    }
    return all;
  }();
  return kDefinitions;
}

}  // namespace

std::string RuntimeText::file(const std::string& path) {
  const std::string_view own = text_of(path);
  // One that has no guard is meant to be read again.
  const bool is_guarded =
      path.ends_with(".c") || own.find("#ifndef FERRULE_RUNTIME_") != std::string_view::npos;
  if (!included_.insert(path).second && is_guarded) return "";
  std::string text;
  std::istringstream lines{std::string(own)};
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("#include \"")) {
      text += line.substr(0, line.find(" /* NOLINT")) + "\n";
      continue;
    }
    const size_t start = line.find('"') + 1;
    const std::string name = line.substr(start, line.find('"', start) - start);
    // The package's own header has the ABI, and the others are for bitcode.
    if (name.starts_with("ferrule/") || name == "linux.h" || name == "known_level.h") continue;
    text += file((std::filesystem::path(path).parent_path() / name).lexically_normal());
  }
  return text + "\n";
}

std::string RuntimeText::functions(const std::set<std::string>& symbols) {
  std::set<std::string> needed;
  const std::function<void(const std::string&)> need = [&](const std::string& path) {
    if (!needed.insert(path).second) return;
    const std::string text = RuntimeText().file(path);
    for (const auto& [symbol, definition] : definitions()) {
      if (text.find(symbol + "(") != std::string::npos) need(definition.path);
    }
  };
  for (const std::string& symbol : symbols) {
    if (!loop::is_routine(symbol)) need(definitions().at(symbol).path);
  }
  std::string text;
  for (const char* path : kFiles) text += needed.contains(path) ? file(path) : "";
  return text;
}

FunctionType runtime_type(const std::string& symbol) {
  if (!loop::is_routine(symbol)) return definitions().at(symbol).type;
  const bool has_width = symbol[symbol.rfind('_') + 1] == 'v';
  return FunctionType::parse(
      fmt::format("int64_t(void* const* arrays, int64_t m, int64_t n, int64_t option{})",
                  has_width ? ", int64_t count" : ""));
}

/// A symbol ends with its type, and then perhaps its width: ferrule_routine_lu_f32_v16.
RoutineFamily family_of(const std::string& symbol) {
  const std::string name = symbol.substr(loop::kRoutinePrefix.size());
  for (const std::string kind : {"order", "suppress", "true_positions"}) {
    if (name.starts_with(kind)) return {kind, kind + ".c"};
  }
  const std::string last = name.substr(name.rfind('_') + 1);
  const bool has_width = last[0] == 'v';
  const std::string type = has_width ? name.substr(name.rfind('_') - 3, 3) : last;
  const std::string real =
      fmt::format("#define FERRULE_REAL_BYTES {}\n", type == "f32" || type == "c64" ? 4 : 8);
  if (!has_width) {
    return {"linear_algebra_" + type, "linear_algebra/routines.c",
            fmt::format("{}#define FERRULE_COMPLEX {:d}\n", real, type[0] == 'c'), true};
  }
  const std::string kind = name.starts_with("fourier") ? "fourier" : "dense";
  return {fmt::format("{}_{}", kind, type), fmt::format("{0}/{0}.c", kind),
          fmt::format("{}#define FERRULE_VECTOR_BYTES {}\n", real, last.substr(1)), true};
}

}  // namespace ferrule::backend::c
