// docs/operators.md is made from the importers' own tables.
#include "helpers/files.hpp"
#include "import/onnx/operators.hpp"
#include "import/stablehlo/lowering.hpp"
#include "import/torch/operators.hpp"

namespace ferrule::import {
namespace {

template <class Map, class Describe>
std::string section(std::string_view title, std::string_view note, const Map& entries,
                    const Describe& describe) {
  constexpr size_t kColumns = 116;
  std::string text = fmt::format("\n## {}\n\n{}\n\n", title, note);
  std::string line;
  for (const auto& [name, entry] : entries) {
    const std::string item = fmt::format("`{}`{}", name, describe(entry));
    if (line.size() + item.size() >= kColumns) text += std::exchange(line, "") + "\n";
    line += (line.empty() ? "" : " ") + item;
  }
  return text + line + "\n";
}

std::string page() {
  const auto plain = [](const auto&) { return ""; };
  const auto since = [](const onnx::OperatorTable& rows) {
    return rows[0].since > 7 ? fmt::format("({})", rows[0].since) : "";
  };
  const stablehlo::OpTable& hlo = stablehlo::standard_ops();
  return "# Supported operators\n\n"
         "This page is generated: `FERRULE_WRITE_DOCS=1 build/bin/ferrule_tests "
         "--gtest_filter='OperatorPage.*'`.\n"
         "For any model, `ferrule inspect` lists at once all the operators that are missing.\n" +
         section("ONNX", "A number is the first opset that has the operator, where that is after 7.",
                 onnx::all_operators(), since) +
         section("PyTorch",
                 "Names are in `aten` unless they name a module. A name stands for its overloads and its "
                 "in-place form too; an\n"
                 "argument that Ferrule does not know is an error.",
                 torch::all_operators(), plain) +
         section("StableHLO and HLO",
                 "Names are in `stablehlo` unless they name a dialect. HLO's opcodes become these ops.",
                 hlo.ops, plain) +
         section("StableHLO custom calls", "A composite needs no entry, since it carries its decomposition.",
                 hlo.custom_calls, plain);
}

TEST(OperatorPage, IsCurrent) {
  const std::filesystem::path path = testing::source_path("docs/operators.md");
  if (std::getenv("FERRULE_WRITE_DOCS") != nullptr) write_file(path, page());
  EXPECT_EQ(testing::read_file(path), page());
}

}  // namespace
}  // namespace ferrule::import
