// Each file in regressions/TARGET/ once broke that target, or stands at an edge that did.
#include "ferrule/compiler.hpp"
#include "fuzz/requests.hpp"
#include "fuzz/targets.hpp"
#include "helpers/files.hpp"

namespace ferrule::fuzz {
namespace {

namespace fs = std::filesystem;
using namespace ferrule::testing;

/// A name that begins with "valid" marks a file that must be read; any other must be refused.
TEST(FuzzRegressions, EachIsRefusedOrRead) {
  const TemporaryFolder packages;
  for (const fs::path& model : fs::directory_iterator(source_path("tests/fuzz/served")))
    compile(model).save(packages / model.stem());
  ::setenv(kPackagesVariable, (packages / "").c_str(), 1);
  int count = 0;
  for (const fs::path& folder : fs::directory_iterator(source_path("tests/fuzz/regressions"))) {
    const auto target = std::ranges::find(targets(), folder.filename().string(), &Target::name);
    ASSERT_NE(target, targets().end()) << folder;
    for (const fs::path& file : fs::directory_iterator(folder)) {
      SCOPED_TRACE(file.string());
      std::string message;
      EXPECT_NO_THROW(message = error_of([&] { target->read(read_file(file)); }));
      EXPECT_EQ(message == "no error", file.filename().string().starts_with("valid")) << message;
      ++count;
    }
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace ferrule::fuzz
