// Real exports from JAX, in each of their forms, against JAX's own results.
#include <gtest/gtest.h>

#include "helpers/expect_close.hpp"
#include "helpers/files.hpp"
#include "import/import.hpp"
#include "interpreter/interpreter.hpp"
#include "ir/verifier.hpp"
#include "optimize/optimize.hpp"
#include "support/npy.hpp"
#include "support/utility.hpp"

namespace ferrule::import {
namespace {

using namespace ferrule::testing;
using ::testing::AllOf;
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

class JaxCase : public ::testing::TestWithParam<std::string> {};

TEST_P(JaxCase, AgreesWithJaxInEveryForm) {
  SKIP_WITHOUT_SHARED();
  const std::filesystem::path folder = shared_path("cases") / GetParam();
  int forms = 0;
  for (const char* form : {"model.mlir", "lowered.mlir", "model.jaxexport", "model.hlo", "model.hlo.pb"}) {
    if (!std::filesystem::exists(folder / form)) continue;
    SCOPED_TRACE(form);
    const Model model = read_model(folder / form);
    check_runs(folder, model.functions[0]);
    check_runs(folder, optimize::simplify(optimize::inline_composites(model.functions[0])));
    ++forms;
  }
  EXPECT_GT(forms, 0);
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
