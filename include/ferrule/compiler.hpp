// Compiles a model inside a C++ program, which links libferrule. C++17.
//
//   auto model = ferrule::compile("model.onnx").load();
//
// Bad input throws ferrule::Error.
#ifndef FERRULE_COMPILER_HPP
#define FERRULE_COMPILER_HPP

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ferrule/model.hpp"

namespace ferrule {

/// Later releases add members at the end.
struct CompileOptions {
  /// Names the package's files, symbols and namespace. By default it comes from the model file's name.
  std::string name{};
  std::string target = "native";
  /// Inputs, by name, that become constants and leave the signature.
  std::map<std::string, Array> constants{};
  /// Values of size variables that get code of their own; other values still work.
  std::map<std::string, std::vector<std::int64_t>> dims{};
  /// Told each stage's name as it begins.
  std::function<void(std::string_view stage)> on_stage{};
  /// An npz or safetensors file, whose arrays replace the inputs and the stored weights of their names.
  std::filesystem::path params{};
  /// Further functions: "jvp", "vjp", "jacobian", "batch_jacobian", "hessian", "batch_hessian" or "hvp".
  std::vector<std::string> derive{};
  /// The inputs or weights that they differentiate by; `*` stands for any text. By default, all float inputs.
  std::vector<std::string> wrt{};
  /// Inputs that gain a leading axis of the size "batch", over which the model is mapped.
  std::vector<std::string> batch{};
  /// "f32" or "f64": the type in which all floats are computed and passed. By default, the model's own types.
  std::string precision{};
  /// "f32" or "f64": the type in which floats are passed, however they are computed.
  std::string io{};
  /// Told each one-line remark for the user.
  std::function<void(const std::string& note)> on_note{};
  /// The most threads that one call may use.
  int threads = 1;
  /// A row's result has the same bits at any batch size, and on every target that has fused multiply-add.
  bool reproducible = false;
  /// Adds the entry points of CasADi's `external`, for the one value of each size in `dims`.
  bool casadi = false;
  /// If not 0, a call fails once a loop that depends on data would take more turns than this.
  std::int64_t max_iterations = 0;
  /// "embedded", or "separate" for a params.safetensors beside the library; "floats" keeps stored integers
  /// out of that.
  std::string weights = "embedded";
  /// Further model files, each with the name of its function. All options but `outputs` apply to them too.
  std::vector<std::pair<std::string, std::filesystem::path>> signatures{};
  /// What stays resident between calls: "INPUT=OUTPUT", "SIGNATURE:INPUT=OUTPUT" or "donated".
  std::vector<std::string> state{};
  /// Subnormal operands and results count as zeros, which some CPUs are much faster with.
  bool flush_subnormals = false;
  /// The outputs of `main` to keep, in this order; `*` stands for any text. By default, all.
  std::vector<std::string> outputs{};
  /// If not 0, an extent may be computed from data, and a call fails if it is larger than this.
  std::int64_t max_extent = 0;
  /// "library", or "c" for a package of C source. With the target "portable", that is strict C99.
  std::string emit = "library";
  /// "cpu", or "cuda" or "opencl" for a library that runs on a GPU; `target` is then its host's CPU.
  std::string device = "cpu";
  /// An npz or safetensors file of inputs, or a saved state. The state starts as its arrays.
  std::filesystem::path initial_state{};
};

namespace package {
struct Contents;
}

/// A compiled model, in memory.
class Package {
 public:
  Model load() const;
  /// The folder appears whole or not at all, and replaces only an earlier package or an empty folder.
  void save(const std::filesystem::path& folder) const;

 private:
  friend Package compile(const std::filesystem::path& model, const CompileOptions& options);
  explicit Package(std::shared_ptr<const package::Contents> contents) : contents_(std::move(contents)) {}

  std::shared_ptr<const package::Contents> contents_;
};

/// The format of `model` is told by its content.
Package compile(const std::filesystem::path& model, const CompileOptions& options = {});

}  // namespace ferrule

#endif  // FERRULE_COMPILER_HPP
