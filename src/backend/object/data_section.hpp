// A library's constants never pass through LLVM or the linker, each of which would copy them. The code is
// built round an empty section that comes last, and the bytes are appended as the file is written.
#pragma once

#include <filesystem>
#include <string>

#include "loop/program.hpp"

namespace ferrule::backend {

/// Assembly that defines `symbol` at the start of that section. If `is_shared`, other objects can use it.
std::string data_placeholder(const std::string& symbol, int64_t bytes, bool is_shared);
/// For the linker: the section goes last, so that code reaches its start however long it is.
std::string data_linker_script(int64_t bytes);

/// Never empty, and even, as a member of an archive must be.
inline int64_t data_section_bytes(const loop::Data& data) { return data.bytes / 2 * 2 + 2; }

/// An ELF object or shared library, padded, whose headers say that `bytes` of data follow it.
std::string expecting_data(std::string elf, int64_t bytes);
void write_with_data(const std::filesystem::path& path, std::string_view head, const loop::Data& data);

}  // namespace ferrule::backend
