#include "backend/object/data_section.hpp"

#include <elf.h>

#include <fstream>

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/utility.hpp"

namespace ferrule::backend {
namespace {

/// A program's linker keeps `.lrodata` out of the way of its 32-bit offsets.
std::string section_name(int64_t bytes) { return bytes < (1 << 30) ? ".rodata.ferrule" : ".lrodata.ferrule"; }

template <class Header>
Header& header_at(std::string& elf, uint64_t table, size_t index) {
  FERRULE_CHECK(table + (index + 1) * sizeof(Header) <= elf.size());
  return reinterpret_cast<Header*>(elf.data() + table)[index];
}

template <class File, class Section, class Segment>
std::string with_headers_for(std::string elf, int64_t bytes) {
  const File file = header_at<File>(elf, 0, 0);
  const char* names = elf.data() + header_at<Section>(elf, file.e_shoff, file.e_shstrndx).sh_offset;
  size_t index = 0;
  while (names + header_at<Section>(elf, file.e_shoff, index).sh_name != section_name(bytes))
    FERRULE_CHECK(++index < file.e_shnum);
  Section& section = header_at<Section>(elf, file.e_shoff, index);
  section.sh_offset = round_up(std::ssize(elf), loop::kAlignment);
  section.sh_size = bytes;
  bool is_mapped = file.e_phnum == 0;
  for (size_t i = 0; i < file.e_phnum; ++i) {
    Segment& segment = header_at<Segment>(elf, file.e_phoff, i);
    if (segment.p_type != PT_LOAD || segment.p_vaddr < section.sh_addr) continue;
    FERRULE_CHECK(segment.p_vaddr == section.sh_addr && segment.p_vaddr % segment.p_align == 0);
    segment.p_offset = section.sh_offset = round_up(std::ssize(elf), static_cast<int64_t>(segment.p_align));
    segment.p_filesz = segment.p_memsz = bytes;
    is_mapped = true;
  }
  FERRULE_CHECK(is_mapped);
  elf.resize(section.sh_offset);
  return elf;
}

}  // namespace

std::string data_placeholder(const std::string& symbol, int64_t bytes, bool is_shared) {
  return (is_shared ? fmt::format(".globl {0}\n.hidden {0}\n", symbol) : "") +
         fmt::format(".pushsection {},\"a\"\n.balign {}\n{}:\n.byte 0\n.popsection\n", section_name(bytes),
                     loop::kAlignment, symbol);
}

std::string data_linker_script(int64_t bytes) {
  return fmt::format("SECTIONS {{ {0} ALIGN(CONSTANT(MAXPAGESIZE)) : {{ *({0}) }} }} INSERT AFTER .bss;\n",
                     section_name(bytes));
}

std::string expecting_data(std::string elf, int64_t bytes) {
  if (elf.at(EI_CLASS) == ELFCLASS64)
    return with_headers_for<Elf64_Ehdr, Elf64_Shdr, Elf64_Phdr>(std::move(elf), bytes);
  if (bytes > INT32_MAX) fail("the weights do not fit a 32-bit machine; compile a smaller model");
  return with_headers_for<Elf32_Ehdr, Elf32_Shdr, Elf32_Phdr>(std::move(elf), bytes);
}

void write_with_data(const std::filesystem::path& path, std::string_view head, const loop::Data& data) {
  const FileLimitAsError limit;
  std::ofstream stream(path, std::ios::binary);
  stream << head;
  int64_t written = 0;
  for (const auto& [offset, contents] : data.pieces) {
    stream << std::string(offset - written, '\0');
    stream.write(reinterpret_cast<const char*>(contents.data()), contents.byte_count());
    written = offset + contents.byte_count();
  }
  stream << std::string(data_section_bytes(data) - written, '\0');
  stream.close();
  if (stream.fail()) fail_to_write(path);
}

}  // namespace ferrule::backend
