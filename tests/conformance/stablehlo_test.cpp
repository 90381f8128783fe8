// The StableHLO project's own tests. FERRULE_CONFORMANCE=text runs only the files with that in their names.
#include <cstdlib>
#include <set>

#include "helpers/conformance.hpp"
#include "helpers/files.hpp"
#include "support/error.hpp"

namespace ferrule::testing {
namespace {

/// The programs that Ferrule refuses, by file, with the reason. A wrong answer has no place here.
const std::map<std::string, std::string> kRefused{};

std::set<std::filesystem::path> files_in(const std::string& folder) {
  const char* part = std::getenv("FERRULE_CONFORMANCE");
  std::set<std::filesystem::path> files;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(shared_path("conformance") / folder)) {
    const std::filesystem::path& path = entry.path();
    if (path.extension() == ".mlir" &&
        (part == nullptr || path.filename().string().find(part) != std::string::npos))
      files.insert(path);
  }
  return files;
}

std::vector<std::string> programs_in(const std::string& text) {
  constexpr std::string_view kSeparator = "\n// -----";
  std::vector<std::string> programs;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find(kSeparator, start + 1), text.size());
    if (std::string program = text.substr(start, end - start); program.find("func.func") != std::string::npos)
      programs.push_back(std::move(program));
    start = end;
  }
  return programs;
}

void run_folder(const std::string& folder) {
  int passed = 0;
  for (const std::filesystem::path& path : files_in(folder)) {
    int number = 0;
    for (const std::string& program : programs_in(read_file(path))) {
      const std::string name = fmt::format("{}#{}", path.filename().string(), ++number);
      std::string wrong;
      const std::string error = error_of([&] { wrong = wrong_answer_of(program); });
      if (error != "no error")
        fmt::print("ERR {} {}\n", name, error.substr(0, 200));
      else if (!wrong.empty())
        fmt::print("BAD {} {}\n", name, wrong);
      else
        ++passed;
      std::fflush(stdout);
    }
  }
  fmt::print("passed {}\n", passed);
}

TEST(StableHloConformance, Testdata) {
  SKIP_WITHOUT_SHARED();
  run_folder("testdata");
}

TEST(StableHloConformance, Interpret) {
  SKIP_WITHOUT_SHARED();
  run_folder("interpret");
}

}  // namespace
}  // namespace ferrule::testing
