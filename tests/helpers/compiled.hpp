// Runs IR as compiled code, by the path that `ferrule compile` takes.
#pragma once

#include <string>
#include <vector>

#include "ferrule/compiler.hpp"
#include "ir/graph.hpp"
#include "target/target.hpp"

namespace ferrule::testing {

/// The targets whose code this CPU can run; or, if FERRULE_TEST_DEVICE is "cuda" or "opencl", that alone.
std::vector<std::string> runnable_targets();

/// The first `count` seeds. For a longer search: FERRULE_FIRST_SEED=1000 FERRULE_SEEDS=5000.
std::vector<uint32_t> test_seeds(uint32_t count);

/// A CPU, or "cuda", which runs on the stand-in driver, or "opencl".
target::Target target_named(const std::string& name);

Model compile_function(const ir::Function& function, const target::Target& target,
                       CompileOptions options = {});
inline Model compile_function(const ir::Function& function, const std::string& target = "native",
                              const CompileOptions& options = {}) {
  return compile_function(function, target_named(target), options);
}

/// Calls twice: with every array, and the workspace, ending at unreadable pages, and then beginning after
/// them, so that a stray access crashes. The memory starts out as other garbage each time, and the results
/// must have the same bits. An output whose size depends on data is returned with its padding. On a GPU, the
/// arrays are the device's, and it is the driver that notices a stray access.
std::vector<Tensor> run_guarded(const Function& model, const std::vector<Tensor>& inputs);
/// Likewise, but each output is the very buffer of an input of its length, where there is one.
std::vector<Tensor> run_aliased(const Function& model, const std::vector<Tensor>& inputs);

inline std::vector<Tensor> run_compiled(const ir::Function& function, const std::vector<Tensor>& inputs,
                                        const std::string& target = "native") {
  return run_guarded(compile_function(function, target), inputs);
}

}  // namespace ferrule::testing
