// The text files through which other programs use a library.
#pragma once

#include <string>
#include <string_view>

#include "backend/library.hpp"

namespace ferrule::package {

struct FortranModule;
struct Structures;

/// NAME.h
std::string c_header(const backend::Library& library);
/// NAME.hpp
std::string cpp_header(const backend::Library& library);
/// NAME.f90
FortranModule fortran_module(const backend::Library& library);
/// NAME_structs.h, NAME_structs.hpp and NAME_structs.f90. They stand apart, so that their many short names
/// reach only the programs that ask for them.
std::string c_structures(const backend::Library& library, const Structures& structures);
std::string cpp_structures(const backend::Library& library, const Structures& structures);
std::string fortran_structures(const backend::Library& library, const Structures& structures,
                               const FortranModule& base);
/// NAME.pc
std::string pkg_config(const backend::Library& library);
/// NAMEConfig.cmake
std::string cmake_config(const backend::Library& library);
/// CMakeLists.txt, of a source package.
std::string cmake_lists(const backend::Library& library);
/// NAME_inline.h, likewise.
std::string inline_header(const backend::Library& library);
/// The names of a source package's .c files.
std::vector<std::string> translation_units(const backend::Library& library, bool for_shared_library);

/// The declarations of NAME.h for separate weights and state; nothing if there are neither.
std::string resident_declarations(const backend::Library& library);

/// What NAME.hpp, and its Model, gain with those or with a GPU.
struct ResidentText {
  std::string includes;
  std::string classes;
  std::string parameter;
  std::string last_parameter;
  std::string initializer;
  std::string last_initializer;
  std::string methods;
  std::string setup;
  std::string members;
  std::string last_members;
};
ResidentText resident_text(const backend::Library& library);
/// The GPU's part of that.
ResidentText device_text(const backend::Library& library);

/// A procedure of the Fortran model, and the source of the `ferrule_NAME` behind it.
struct FortranMethod {
  std::string name;
  std::string text;
};
std::vector<FortranMethod> resident_methods(const backend::Library& library, const std::string& type);

/// What NAME.f90 gains with a GPU, besides the calls with device arrays.
struct FortranDevice {
  std::string variables;
  std::string interfaces;
  std::string helpers;
  std::vector<FortranMethod> methods;
};
FortranDevice fortran_device(const backend::Library& library, const std::string& type);
/// The statement with which a procedure begins if it needs the GPU; nothing for the CPU.
std::string_view fortran_device_check(const backend::Library& library);

/// False if the workspace cannot shrink as a size grows, so that the one for the limits serves every call.
bool may_shrink(const ir::Size& workspace);
/// The arguments of NAME_F_workspace_bytes at which a model sizes its workspace, besides `limits`: if it may
/// shrink, those with each limit in turn at `zero`.
std::vector<std::string> lower_corners(const ir::Size& workspace, const std::vector<std::string>& limits,
                                       const std::string& zero);

/// The method of the C++ Model for each function.
std::vector<std::string> cpp_method_names(const backend::Library& library);
std::string cpp_type(ElementType type);
/// "const float* x", for each input and output.
std::vector<std::string> array_parameters(const ir::Signature& signature);
/// A line for each array of a function, each beginning with `prefix`: its parameter, type and own name.
std::string array_comments(const ir::Signature& signature, std::string_view prefix);

}  // namespace ferrule::package
