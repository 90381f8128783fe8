// The C back end. It writes a program as files to build, or as inline functions for a header.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lower/interface/interface.hpp"

namespace ferrule::backend {

struct SourceFile {
  std::string name;
  std::function<std::string()> text;  ///< Made on demand, since that of weights is large.
  bool has_kernels = false;
  bool is_for_shared_library = false;  ///< A static link does without it.
};

struct SourceOptions {
  bool flushes_subnormals = false;
  bool is_reproducible = false;
};

/// NAME.c comes first. The files include NAME.h.
std::vector<SourceFile> source_files(lower::Interface interface, const target::Target& target,
                                     const SourceOptions& options);

/// The kernels of a program whose addresses have their spaces, as OpenCL C 1.2.
std::string opencl_source(loop::Program program, const target::Target& target);

/// Static inline functions, each marked NAME_DEVICE, with their weights.
struct InlineCode {
  std::string text;
  /// For each entry, a function (null, null, inputs, outputs, scratch).
  std::vector<std::string> bodies;
  std::string cell;  ///< A type of eight bytes, for the scratch.
  /// What must stand round all that, for exact arithmetic.
  std::string opening;
  std::string closing;
};

/// `lowered` has one lane and one thread.
InlineCode inline_code(lower::Lowered lowered, const std::string& name, const target::Target& target,
                       const SourceOptions& options);

}  // namespace ferrule::backend
