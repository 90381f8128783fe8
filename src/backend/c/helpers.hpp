// Collects the vector types and the small inline functions that a program's text uses.
#pragma once

#include <functional>
#include <optional>
#include <set>

#include "backend/c/patterns.hpp"

namespace ferrule::backend::c {

class Helpers {
 public:
  /// Each function's name begins with `prefix`. With `always_fuses`, the C library gives the multiply-add
  /// that a CPU lacks.
  Helpers(std::string prefix, bool always_fuses, bool is_opencl)
      : prefix_(std::move(prefix)), always_fuses_(always_fuses), is_opencl_(is_opencl) {}

  // Each returns a name, which `text` then defines.

  std::string type(loop::Type type);
  std::string function(std::string_view kind, loop::Type type, std::optional<loop::Type> second = {});
  /// `indices` is the type of a vector of them.
  std::string access(bool stores, loop::Type type, const Layout& layout,
                     std::optional<loop::Type> indices = {});

  bool has_vectors() const { return !types_.empty(); }
  /// It needs runtime/portable.h.
  std::string text() const { return types_ + functions_; }

 private:
  std::string define(std::string_view kind, loop::Type type, std::optional<loop::Type> second,
                     const std::function<Pattern()>& pattern);
  std::string expand(std::string_view pattern, loop::Type type, std::optional<loop::Type> second);
  std::optional<std::string> fact(std::string_view key, loop::Type type, std::optional<loop::Type> second);

  std::string prefix_;
  bool always_fuses_;
  bool is_opencl_;
  std::set<std::string> defined_;
  std::string types_;
  std::string functions_;
};

}  // namespace ferrule::backend::c
