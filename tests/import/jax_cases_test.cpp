// Real exports from JAX, in each of their forms, against JAX's own results.
#include <gtest/gtest.h>

#include <random>

#include "helpers/compiled.hpp"
#include "helpers/expect_close.hpp"
#include "helpers/files.hpp"
#include "import/jax/jax.hpp"
#include "interpreter/interpreter.hpp"
#include "ir/verifier.hpp"
#include "optimize/optimize.hpp"
#include "support/npy.hpp"
#include "support/utility.hpp"

namespace ferrule::import {
namespace {

using namespace ferrule::testing;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::vector<Tensor> arrays_in(const std::filesystem::path& path) {
  return map_each(read_npz(path), [](const NamedTensor& array) { return array.value; });
}

void check_runs(const std::filesystem::path& folder, const ir::Function& function) {
  ir::verify(function);
  for (const std::string suffix : {".npz", "_1.npz", "_2.npz"}) {
    if (!std::filesystem::exists(folder / ("inputs" + suffix))) continue;
    expect_close(interpreter::run(function, arrays_in(folder / ("inputs" + suffix))),
                 arrays_in(folder / ("expected" + suffix)));
  }
}

const std::vector<std::string> kForms{"model.mlir", "lowered.mlir", "model.jaxexport", "model.hlo",
                                      "model.hlo.pb"};

void check_forms(const std::filesystem::path& folder) {
  int forms = 0;
  for (const std::string& form : kForms) {
    if (!std::filesystem::exists(folder / form)) continue;
    SCOPED_TRACE(form);
    const Model model = read_model(folder / form);
    check_runs(folder, model.functions[0]);
    check_runs(folder, optimize::simplify(optimize::inline_composites(model.functions[0])));
    ++forms;
  }
  EXPECT_GT(forms, 0);
}

std::filesystem::path fixture(const std::filesystem::path& relative) {
  return source_path("tests/import/jax_fixtures") / relative;
}

class JaxFixture : public ::testing::TestWithParam<std::string> {};

TEST_P(JaxFixture, AgreesWithJaxInEveryForm) { check_forms(fixture(GetParam())); }

TEST_P(JaxFixture, AgreesWithJaxWhenCompiled) {
  const std::filesystem::path folder = fixture(GetParam());
  const Model model = read_model(folder / "model.jaxexport");
  expect_close(run_compiled(model.functions[0], arrays_in(folder / "inputs.npz")),
               arrays_in(folder / "expected.npz"));
}

INSTANTIATE_TEST_SUITE_P(Own, JaxFixture,
                         ::testing::Values("control", "elementwise", "indexing", "interface", "products",
                                           "random_bits", "reductions", "symbolic", "views"),
                         [](const auto& info) { return info.param; });

TEST(JaxExport, ComputesWithComplexNumbers) { check_forms(fixture("complex_numbers")); }

TEST(JaxExport, NamesInputsAndOutputsByTheirPaths) {
  const Model model = read_model(fixture("interface/model.jaxexport"));
  EXPECT_THAT(model.functions[0].input_names,
              ElementsAre("params.layer.0", "params.layer.1", "arg1", "key", "scale"));
  EXPECT_THAT(model.functions[0].output_names, ElementsAre("result.noise", "result.y.0"));
}

TEST(JaxExport, KeepsItsSizesAndTheirConstraints) {
  for (const char* form : {"model.jaxexport", "model.mlir"}) {
    const Model model = read_model(fixture("symbolic") / form);
    const ir::Signature signature = ir::signature_of(model.functions[0]);
    EXPECT_EQ(to_string(signature.inputs[0].type), "f32[b,t]");
    EXPECT_EQ(to_string(signature.inputs[1].type), "f32[2*b+1]");
    EXPECT_EQ(to_string(signature.outputs[0].type), "f32[b*(t/3)]");
    const std::vector<Tensor> narrow{Tensor(ElementType::F32, {1, 2}), Tensor(ElementType::F32, {3})};
    EXPECT_THAT(error_of([&] { interpreter::run(model.functions[0], narrow); }), HasSubstr("t >= 3"));
  }
}

TEST(JaxExport, HoldsBytecodeThatIsReadOnItsOwn) {
  const std::string bytes = read_file(fixture("views/model.jaxexport"));
  const TemporaryFolder folder;
  write_file(folder / "module", jax::decode_export(bytes).module);
  check_runs(fixture("views"), read_model(folder / "module").functions[0]);
}

TEST(JaxExport, NamesAnOpOfANewerVersion) {
  std::string bytes = read_file(fixture("views/model.jaxexport"));
  bytes.replace(bytes.find("pad_v1"), 6, "pad_v9");
  EXPECT_THAT(error_of([&] { jax::read_export(bytes); }),
              AllOf(HasSubstr("vhlo.pad_v9"), HasSubstr("newer")));
}

TEST(JaxExport, KeepsItsStoredVjpReachable) {
  SKIP_WITHOUT_SHARED();
  const std::filesystem::path folder = shared_path("cases/stored_vjp");
  const std::string bytes = read_file(folder / "model.jaxexport");
  const jax::Exported exported = jax::decode_export(bytes);
  ASSERT_TRUE(exported.vjp);
  expect_close(
      interpreter::run(jax::lower_export(std::move(*exported.vjp)), arrays_in(folder / "inputs_vjp.npz")),
      subrange(arrays_in(folder / "expected_vjp.npz"), exported.outputs.size()));
}

TEST(JaxBadInput, SaysThatAFileIsTruncated) {
  const TemporaryFolder folder;
  for (const char* form : {"model.mlir", "model.jaxexport", "model.hlo", "model.hlo.pb"}) {
    const std::string bytes = read_file(fixture("reductions") / form);
    for (size_t length = 40; length < bytes.size() * 9 / 10; length += 37) {
      write_file(folder / "cut", bytes.substr(0, length));
      ASSERT_THAT(error_of([&] { read_model(folder / "cut"); }), HasSubstr("truncated"))
          << form << " " << length;
    }
  }
}

TEST(JaxBadInput, ADamagedFileGivesAnErrorOrAValidProgram) {
  const TemporaryFolder folder;
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    const std::filesystem::path name =
        std::vector{"control", "indexing", "products", "reductions", "symbolic"}[round % 5];
    const std::filesystem::path path = fixture(name / kForms[random() % kForms.size()]);
    if (!std::filesystem::exists(path)) continue;
    std::string bytes = read_file(path);
    const char replacement = bytes[random() % bytes.size()];
    bytes[random() % bytes.size()] = replacement;
    write_file(folder / "damaged", bytes);
    refused +=
        error_of([&] { ir::verify(read_model(folder / "damaged").functions[0]); }) != "no error" ? 1 : 0;
  }
  EXPECT_GT(refused, 500);
}

class JaxCase : public ::testing::TestWithParam<std::string> {};

TEST_P(JaxCase, AgreesWithJaxInEveryForm) {
  SKIP_WITHOUT_SHARED();
  check_forms(shared_path("cases") / GetParam());
}

INSTANTIATE_TEST_SUITE_P(Shared, JaxCase,
                         ::testing::Values("adamw_step", "cartpole_gradient", "cartpole_rollout", "dot_div",
                                           "empty_arrays", "float64_kept", "heat_stencil", "kinks_at_zero",
                                           "mlp_tiny", "newton_switch", "pair_forces", "separate_params",
                                           "twelve_outputs", "attention_block", "flax_cnn", "mlp_surrogate",
                                           "old_hlo_text", "stored_vjp", "unused_argument"),
                         [](const auto& info) { return info.param; });

TEST(JaxBadInput, IsRefusedByName) {
  SKIP_WITHOUT_SHARED();
  const auto refusal = [](const char* name) {
    return error_of([&] { read_model(shared_path("bad_inputs") / name); });
  };
  EXPECT_THAT(refusal("python_callback.mlir"),
              AllOf(HasSubstr("python_callback.mlir"), HasSubstr("xla_ffi_python_cpu_callback"),
                    HasSubstr("line 4")));
  EXPECT_THAT(refusal("cut_short.jaxexport"), HasSubstr("JAX export is truncated"));
  EXPECT_THAT(refusal("elided_constant.hlo"), AllOf(HasSubstr("{...}"), HasSubstr("line 5")));
}

}  // namespace
}  // namespace ferrule::import
