#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "backend/library.hpp"
#include "ir/graph.hpp"
#include "target/target.hpp"
#include "support/casadi.hpp"

namespace ferrule::driver {

struct PipelineOptions {
  std::string name = "model";  ///< A C identifier; it prefixes every exported symbol.
  std::string target = "native";
  /// Sizes that get code of their own; other sizes still work.
  std::map<std::string, std::vector<int64_t>> specialized_sizes;
  /// Sizes that are replaced by these values, and so leave the signature.
  std::map<std::string, int64_t> fixed_sizes;
  /// Told each stage's name as it begins.
  std::function<void(std::string_view stage)> on_stage;
  int threads = 1;
  bool is_reproducible = false;
  bool flushes_subnormals = false;
  int64_t most_turns = 0;    ///< See target::Target.
  bool adds_runner = false;  ///< See runtime/runner.h.
  std::vector<casadi::External> externals;
  bool is_for_xla = false;  ///< See import::Model.
  bool profiles = false;    ///< Counts each kernel's time; see loop::Entry.
  ir::Residents residents;
};

/// Those of `sizes` that `function` has.
template <class Sizes>
Sizes sizes_in(const ir::Function& function, Sizes sizes) {
  const std::vector<ir::Size> own = signature_of(function).sizes;
  std::erase_if(sizes, [&](const auto& entry) {
    return std::ranges::none_of(own, [&](const ir::Size& size) { return size.name() == entry.first; });
  });
  return sizes;
}

/// The stages that follow import, in order.
std::vector<std::string_view> stage_names();

/// Runs every stage after "derive", which `import_model` has done.
backend::Library build_library(std::vector<ir::Function> functions, const PipelineOptions& options);
/// For a CPU that has no name.
backend::Library build_library(std::vector<ir::Function> functions, const PipelineOptions& options,
                               const target::Target& target);

/// The program as text after `stage`, which is "import" or one of `stage_names()`.
std::string text_after(std::string_view stage, std::vector<ir::Function> functions,
                       const PipelineOptions& options);

}  // namespace ferrule::driver
