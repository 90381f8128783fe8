// What one compile is asked for, and the program that it works on.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "derive/casadi_external.hpp"
#include "ferrule/compiler.hpp"
#include "import/import.hpp"
#include "ir/residents.hpp"

namespace ferrule::driver {

/// A user's options are declared once, in CompileOptions. The rest is what src/run and `to_jax` ask for.
struct Job : CompileOptions {
  std::filesystem::path model;
  /// Sizes that are replaced by these values, and so leave the signature.
  std::map<std::string, int64_t> fixed_sizes;
  ir::SizeBindings call_sizes;          ///< See import::Options.
  bool keeps_derivative_rules = false;  ///< Even if no derivative is asked for.
  bool adds_runner = false;             ///< See runtime/runner.h.
  bool profiles = false;                ///< Counts each kernel's time; see lower::Entry.

  /// It prefixes every exported symbol.
  std::string library_name() const { return name.empty() ? "model" : name; }
  bool emits_source() const { return emit == "c"; }
  bool uses_gpu() const { return device != "cpu"; }
  bool wants_derivatives() const { return !derive.empty() || casadi; }
  void announce(std::string_view pass) const;
  void note(const std::string& text) const;
};

/// Fails if that input has one already.
void add_constant(CompileOptions& options, const NamedTensor& constant);

/// The functions of all of a job's files, and what the passes find out about them.
struct Program : import::Model {
  ir::Residents residents;
  std::vector<std::string> sizes_of_state;  ///< They are fixed already.
  std::set<std::string> given_weights;      ///< Those that `params` has values for.
  std::vector<casadi::External> externals;
  size_t passes_done = 0;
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

void check_names_differ(const std::vector<ir::Function>& functions);

/// An Error from `action` comes to name the job's file.
void blaming_model(const Job& job, const std::function<void()>& action);

}  // namespace ferrule::driver
