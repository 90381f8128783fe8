// The StableHLO project's own tests. FERRULE_CONFORMANCE=text runs only the files with that in their names.
#include <cstdlib>
#include <regex>
#include <set>

#include "helpers/conformance.hpp"
#include "helpers/files.hpp"
#include "support/error.hpp"

namespace ferrule::testing {
namespace {

/// The files that miss their tolerance of 3 ULP, each with the reason.
const std::map<std::string, std::string> kExceptions{
    {"tanh_float32_20_20.mlir",
     "3.6 ULP from the exact value, where XLA is 3.1; F32 tanh is documented to 6"},
    {"random_gamma_float64_3_chlo.mlir",
     "5 ULP from XLA after a long chain of F64 roundings, for which there is no wider type to judge by"},
};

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

/// Tests of several processes, of the reference interpreter's own tools, and of types that Ferrule lacks.
bool is_out_of_scope(const std::string& program) {
  static const std::regex kOtherTypes(R"([<x](u?i[24]>|f[468]E|!quant\.))");
  const auto has = [&](std::string_view text) { return program.find(text) != std::string::npos; };
  return has("interpreter.") || !has("check.") || std::regex_search(program, kOtherTypes);
}

/// Runs every `shares`-th file, from the `share`-th on.
void run_folder(const std::string& folder, int share, int shares, bool (*is_left_out)(const std::string&)) {
  int position = 0;
  int passed = 0;
  for (const std::filesystem::path& path : files_in(folder)) {
    if (position++ % shares != share) continue;
    for (const std::string& program : programs_in(read_file(path))) {
      if (is_left_out != nullptr && is_left_out(program)) continue;
      std::string wrong;
      ASSERT_EQ(error_of([&] { wrong = wrong_answer_of(program); }), "no error") << path;
      // One that is on the list must still need to be.
      EXPECT_EQ(wrong.empty(), !kExceptions.contains(path.filename())) << path << ": " << wrong;
      passed += wrong.empty() ? 1 : 0;
    }
  }
  fmt::print("{} programs of {} pass\n", passed, folder);
}

/// In parts, so that they can run side by side.
class StableHloTestdata : public ::testing::TestWithParam<int> {};
constexpr int kParts = 4;
INSTANTIATE_TEST_SUITE_P(Conformance, StableHloTestdata, ::testing::Range(0, kParts));

TEST_P(StableHloTestdata, PassesWithInputsFedAtRunTime) {
  SKIP_WITHOUT_SHARED();
  run_folder("testdata", GetParam(), kParts, nullptr);
}

TEST(StableHloConformance, InterpreterTestsPass) {
  SKIP_WITHOUT_SHARED();
  run_folder("interpret", 0, 1, is_out_of_scope);
}

}  // namespace
}  // namespace ferrule::testing
