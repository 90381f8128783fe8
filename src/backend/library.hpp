// What the back end produces, and the ways to link it. Nothing here shows LLVM.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "backend/c/source.hpp"
#include "lower/interface/interface.hpp"

namespace ferrule::backend {

struct CompiledFunction {
  ir::Signature signature;
  ir::Size workspace_bytes;            ///< What NAME_F_workspace_bytes returns.
  std::optional<int64_t> stack_bytes;  ///< The most that a call uses. Of source, its compiler decides.
  ir::Size flops;                      ///< See lower::Entry.
  std::vector<std::string> profile;    ///< See lower::Entry.
};

/// A function of NAME_inline.h.
struct InlineFunction {
  ir::Signature signature;
  std::string refusal;  ///< Why there is none, with the way out.
  std::string body;     ///< See InlineCode.
  int64_t scratch_bytes = 0;
};

struct InlineFunctions {
  std::vector<InlineFunction> functions;
  InlineCode code;
};

struct Library {
  std::string name;
  std::string target;  ///< Resolved: "x86-64-v3", or "native (znver4)".
  std::vector<CompiledFunction> functions;
  int64_t weight_bytes;  ///< Of all embedded constants, as packed.
  std::string object;    ///< A position-independent ELF object with the symbols that ferrule/abi.h describes.
  loop::Data data;       ///< Not yet in the object; see data_section.hpp.
  bool is_bare_metal = false;  ///< It then has no shared form.
  bool has_threads = false;    ///< It then needs the C library.
  ir::Residents residents;     ///< With any, it needs the C library too.
  std::vector<lower::Alias> shared_aliases;
  std::string device;  ///< "cuda", "opencl" or nothing. With one, it needs the C library too.

  // A source package has these in place of the object.
  std::vector<SourceFile> sources;
  std::string cpu_flag;  ///< With which GCC and Clang use the target's instructions, if it needs one.
  InlineFunctions inlined;

  std::map<std::string, std::string> other_size_names;  ///< See import::Model.

  bool is_source() const { return !sources.empty(); }
  bool has_device() const { return !device.empty(); }
};

/// PTX or OpenCL C.
std::string device_text(const lower::DeviceInterface& device);
Library make_library(lower::Interface interface, const target::Target& target);
Library make_source(lower::Interface interface, const target::Target& target, const SourceOptions& options);

/// The same library always gives the same bytes. Both fail with an Error if `path` cannot be written.
void write_shared_library(const Library& library, const std::filesystem::path& path);
void write_static_library(const Library& library, const std::filesystem::path& path);

/// A static program, of a library that was compiled with a runner.
void write_runner(const Library& library, const std::filesystem::path& path);

}  // namespace ferrule::backend
