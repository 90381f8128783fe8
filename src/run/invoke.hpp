// Calls a model file or a package on the arrays of an .npz file.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "driver/compile.hpp"

namespace ferrule::run {

struct Request {
  driver::Job job;  ///< Its `model` may also be a package.
  std::string function = "main";
  std::filesystem::path inputs;  ///< Empty for a function that has none.
};

/// True for a folder or a shared library.
bool is_package(const std::filesystem::path& path);

/// A model file, with the arrays for one of its functions.
struct BoundModel {
  driver::Program model;
  size_t function;
  std::vector<Tensor> inputs;  ///< With the initial values of those that lie in the state.
  ir::SizeBindings sizes;
  std::vector<Tensor> passed;  ///< Without those.
};

/// Any input that decides a size is bound to its value. Asking for `vjp`, say, is enough to have it derived.
BoundModel bind_model(const Request& request);
backend::Library compile_for_sizes(driver::Program model, const ir::SizeBindings& sizes, driver::Job job);

/// A loaded function with its arrays; `call()` fills the outputs.
struct Invocation {
  std::vector<Tensor> inputs;
  std::vector<NamedTensor> outputs;
  Call call;

  /// The outputs of the last call, with the extents that it found.
  std::vector<NamedTensor> results() const;
};

/// `inputs` have the declared types.
Invocation prepare(const Function& function, std::vector<Tensor> inputs);
/// A model file is compiled for the sizes at hand.
Invocation prepare(const Request& request);

std::vector<NamedTensor> interpret(const Request& request);

}  // namespace ferrule::run
