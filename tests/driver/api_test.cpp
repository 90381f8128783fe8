#include "ferrule/compiler.hpp"
#include "helpers/files.hpp"

namespace ferrule {
namespace {

using testing::error_of;
using ::testing::HasSubstr;

Package example(const CompileOptions& options = {}) {
  return compile(testing::source_path("examples/equation_of_state/model.onnx"), options);
}

TEST(Loader, SeesAPackageThatWasReplacedWhileLoaded) {
  const TemporaryFolder folder;
  const Array state(std::vector<float>{-3, 5}, {1, 2});
  example().save(folder / "p");
  const Model first = Model::load(folder / "p");
  example({.constants = {{"state", state}}}).save(folder / "p");
  const Model second = Model::load(folder / "p");
  ASSERT_EQ(first.info().input_count, 1);
  ASSERT_EQ(second.info().input_count, 0);
  EXPECT_NEAR(*first({state})[0].data<float>(), *second({})[0].data<float>(), 1e-5);
}

TEST(Compiler, AddsDerivativesInAnotherPrecision) {
  const Model model = example({.derive = {"batch_jacobian"}, .precision = "f64"}).load();
  const auto state = [](double temperature) { return Array(std::vector{-3.0, temperature}, {1, 2}); };
  const auto pressure = [&](double temperature) { return *model({state(temperature)})[0].data<double>(); };
  const double slope = model.function("batch_jacobian")({state(4)})[2].data<double>()[1];
  EXPECT_NEAR(slope, (pressure(4 + 1e-6) - pressure(4 - 1e-6)) / 2e-6, 1e-7);
  EXPECT_THAT(error_of([] { example({.derive = {"gradient"}}); }), HasSubstr("the kinds are: jvp"));
  EXPECT_THAT(error_of([] { example({.io = "double"}); }), HasSubstr("f32 or f64"));
}

TEST(Loader, ChecksTypesShapesAndCounts) {
  const Model model = example().load();
  const Array state(FERRULE_F32, {3, 2});
  Array small(FERRULE_F32, {2, 1});
  EXPECT_THAT(error_of([&] { model({Array(FERRULE_F64, {3, 2})}); }),
              HasSubstr("f32[cells,2], but is f64[3,2]"));
  EXPECT_THAT(error_of([&] { model({state, state}); }), HasSubstr("1 input(s), but 2"));
  EXPECT_THAT(error_of([&] { model.prepare({state}, {small, small}); }), HasSubstr("here f32[3,1]"));
  EXPECT_THAT(error_of([&] { model({{state.data<float>(), {-1, 2}}}); }), HasSubstr("cells=-1"));
  EXPECT_THAT(error_of([&] { model.function("jvp"); }), HasSubstr("there is: main"));
  EXPECT_THAT(error_of([&] { state.data<double>(); }), HasSubstr("cannot be read as f64"));
}

TEST(Loader, RefusesWhatIsNoPackage) {
  const TemporaryFolder folder;
  write_file(folder / "libx.so", "text");
  EXPECT_THAT(error_of([&] { Model::load(folder.path()); }), HasSubstr("no package"));
  EXPECT_THAT(error_of([&] { Model::load(folder / "absent"); }), HasSubstr("no such package"));
  EXPECT_THAT(error_of([&] { Model::load(folder / "libx.so"); }), HasSubstr("cannot load"));
}

}  // namespace
}  // namespace ferrule
