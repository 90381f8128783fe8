// Real models run between guard pages, at odd sizes, with wild indices and wild floats.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "driver/compile.hpp"
#include "helpers/compiled.hpp"
#include "helpers/expect_close.hpp"
#include "helpers/files.hpp"
#include "interpreter/interpreter.hpp"
#include "support/utility.hpp"

namespace ferrule::testing {
namespace {

namespace fs = std::filesystem;

class WildInputs {
 public:
  explicit WildInputs(uint32_t seed) : engine_(seed) {}

  /// Empty if these sizes give an input a negative extent.
  std::vector<Tensor> make(const ir::Signature& signature, bool has_wild_floats, const Dims& choices) {
    ir::SizeBindings sizes;
    for (const ir::Size& size : signature.sizes) sizes[size.name()] = among(choices);
    std::vector<Tensor> inputs;
    for (const ir::Port& port : signature.inputs) {
      const Dims dims = ir::to_dims(substitute(port.type.shape, sizes));
      if (std::ranges::any_of(dims, [](int64_t extent) { return extent < 0; })) return {};
      fill(inputs.emplace_back(port.type.element, dims), has_wild_floats, choices);
    }
    return inputs;
  }

 private:
  template <class Item>
  Item among(const std::vector<Item>& items) {
    return items[engine_() % items.size()];
  }

  void fill(Tensor& tensor, bool has_wild_floats, const Dims& sizes) {
    static const Dims kIndices{INT64_MIN, INT64_MIN + 1, INT64_MAX, INT64_MAX - 1, INT32_MIN,
                               INT32_MAX, UINT32_MAX,    1L << 32,  1L << 61,      1L << 62,
                               1 << 30,   -(1 << 30),    1 << 16,   1000,          -1000};
    static const std::vector<double> kFloats{NAN,    -NAN,    INFINITY, -INFINITY, 0x1p31, -0x1p31, 0x1p32,
                                             0x1p63, -0x1p63, 1e30,     -1e30,     1e5,    -1e5,    -0.0};
    for (int64_t i = 0; i < tensor.count(); ++i) {
      const uint32_t kind = engine_() % 4;
      const auto small = static_cast<int64_t>(engine_() % 2001) - 1000;
      if (is_integer(tensor.type())) {
        const int64_t near_an_end = among(sizes) * (small < 0 ? -1 : 1) + small % 2;
        tensor.set_integer(i, kind == 0 ? among(kIndices) : kind == 1 ? near_an_end : small % 4);
      } else if (tensor.type() == ElementType::Bool) {
        tensor.set_integer(i, kind % 2);
      } else {
        tensor.set_double(i,
                          has_wild_floats && kind == 0 ? among(kFloats) : static_cast<double>(small) / 512);
      }
    }
  }

  std::mt19937 engine_;
};

struct Case {
  fs::path model;
  CompileOptions options;
  Dims sizes{1, 3, 5, 7, 9, 17, 33};
  /// With tame floats. It does not suit a program that is slow there, or whose rounding errors grow.
  bool asks_interpreter = true;
};

/// True unless the model refused the inputs.
bool check_call(const Function& compiled, const ir::Function* oracle, const std::vector<Tensor>& inputs) {
  std::vector<Tensor> got;
  if (error_of([&] { got = run_guarded(compiled, inputs); }) != "no error") return false;
  if (oracle != nullptr) expect_close(got, subrange(interpreter::run(*oracle, inputs), 0, got.size()), 2e-3);
  return true;
}

void check(const Case& test) {
  SCOPED_TRACE(test.model);
  static const std::vector<std::string> kTargets = runnable_targets();
  for (const uint32_t seed : test_seeds(1)) {
    driver::Job job{test.options, test.model};
    job.target = kTargets[seed % kTargets.size()];
    job.max_iterations = 1000;  // A wild integer may count a loop's turns.
    const driver::Program source = driver::import_model(job);
    const Model model = driver::load_library(driver::compile_model(driver::import_model(job), job).library);
    WildInputs wild(seed);
    for (const ir::Function& function : source.functions) {
      SCOPED_TRACE(fmt::format("{}, seed {}", function.name, seed));
      const ir::Signature signature = signature_of(function);
      int calls = 0;
      for (int attempt = 0; attempt < 300 && calls < 8; ++attempt) {
        const std::vector<Tensor> inputs = wild.make(signature, calls >= 2, test.sizes);
        const bool asks = test.asks_interpreter && calls < 2;
        calls +=
            static_cast<int>(inputs.size() == signature.inputs.size() &&
                             check_call(model.function(function.name), asks ? &function : nullptr, inputs));
      }
      EXPECT_GT(calls, 2) << "nearly every call was refused";
    }
  }
}

fs::path torch_fixture(const std::string& name) {
  return source_path("tests/e2e/formats/torch_fixtures") / (name + ".pt2");
}
fs::path jax_fixture(const std::string& name) {
  return source_path("tests/import/jax_fixtures") / name / "model.jaxexport";
}

TEST(Guards, HoldForIndexingFromPyTorch) {
  for (const char* name : {"indexing", "rare_indexing", "bags", "grids", "losses", "sizes_from_data"})
    check({torch_fixture(name)});
}

TEST(Guards, HoldForProductsAndWindowsFromPyTorch) {
  for (const char* name : {"products", "convolutions", "attention", "pools", "rare_pools", "resizes"})
    check({torch_fixture(name)});
}

TEST(Guards, HoldForJaxPrograms) {
  for (const char* name : {"indexing", "symbolic", "views", "control"}) check({jax_fixture(name)});
}

TEST(Guards, HoldForDerivativesAndBatches) {
  check({jax_fixture("indexing"), {.derive = {"jvp", "vjp"}, .batch = {"*"}}});
  check({jax_fixture("products"), {.derive = {"vjp"}, .batch = {"*"}}});
  for (const char* name : {"grids", "bags"}) check({torch_fixture(name), {.derive = {"vjp"}}});
}

TEST(Guards, HoldWithThreads) {
  check({.model = source_path("examples/equation_of_state/model.onnx"),
         .options = {.derive = {"vjp", "batch_jacobian"}, .threads = 3},
         .sizes = {1, 47, 193, 1009},
         .asks_interpreter = false});
  check({.model = torch_fixture("convolutions"),
         .options = {.threads = 3},
         .sizes = {7, 33, 67},
         .asks_interpreter = false});
}

TEST(Guards, HoldForSharedCases) {
  SKIP_WITHOUT_SHARED();
  int threads = 1;
  for (const fs::path& folder : std::set<fs::path>(fs::directory_iterator(shared_path("cases")), {})) {
    for (const char* file : {"model.onnx", "model.pt2", "model.jaxexport"}) {
      if (!fs::exists(folder / file)) continue;
      threads = 4 - threads;
      const bool takes_audio = folder.filename() == "silero_vad";  // It refuses less than one frame.
      check({.model = folder / file,
             .options = {.threads = threads},
             .sizes = takes_audio ? Dims{1, 3, 289, 577} : Dims{1, 3, 17, 33, 67},
             .asks_interpreter = false});
      break;
    }
  }
}

/// tests/e2e/numerics/test_guards.py writes such models.
TEST(Guards, DISABLED_HoldForTheGivenModel) {
  const char* model = std::getenv("FERRULE_GUARDED_MODEL");
  ASSERT_NE(model, nullptr);
  Case test{model};
  if (const char* kind = std::getenv("FERRULE_GUARDED_DERIVATIVE")) test.options.derive = {kind};
  check(test);
}

}  // namespace
}  // namespace ferrule::testing
