// Makes shared and static libraries from an object, with LLD in this process.
#include <lld/Common/Driver.h>
#include <llvm/Object/ArchiveWriter.h>

#include <fstream>
#include <mutex>

#include "codegen/data_section.hpp"
#include "support/error.hpp"
#include "support/mapped_file.hpp"
#include "support/utility.hpp"

LLD_HAS_DRIVER(elf)

namespace ferrule::codegen {
namespace {

/// LLD reads only files.
class ScratchFile {
 public:
  ScratchFile(const std::filesystem::path& beside, const char* suffix, const std::string& bytes)
      : path_(std::filesystem::absolute(beside) += suffix) {
    std::ofstream stream(path_, std::ios::binary);
    stream.write(bytes.data(), std::ssize(bytes));
    stream.close();
    if (stream.fail()) {
      const std::string reason = std::generic_category().message(errno);
      remove();
      fail("{}: cannot be written: {}", beside.string(), reason);
    }
  }
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile() { remove(); }

  const std::filesystem::path& path() const { return path_; }

 private:
  void remove() const {
    std::error_code ignored;
    std::filesystem::remove(path_, ignored);
  }

  std::filesystem::path path_;
};

/// Links with these further arguments.
void link(const Library& library, const std::filesystem::path& path,
          const std::vector<std::string>& arguments) {
  const ScratchFile object(path, ".o", library.object);
  const ScratchFile script(path, ".ld", data_linker_script(data_section_bytes(library)));
  // A mapped output file would turn a full disk into a crash.
  std::vector<std::string> words{
      "ld.lld",      "--eh-frame-hdr",        "-z", "noexecstack",
      "--threads=1", "--no-mmap-output-file",

      "-T",          script.path(),           "-o", std::filesystem::absolute(path),
      object.path()};
  words = joined(std::move(words), arguments);
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  static std::mutex one_at_a_time;  // LLD keeps its state in globals.
  const std::scoped_lock lock(one_at_a_time);
  const auto pointers = map_each(words, [](const std::string& word) { return word.c_str(); });
  if (lld::lldMain(pointers, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode == 0) {
    return write_with_data(
        path, expecting_data(std::string(MappedFile(path).bytes()), data_section_bytes(library)), library);
  }
  if (messages.find("undefined symbol") != std::string::npos) FERRULE_BUG("{}", messages);
  fail("{}: cannot be written: {}", path.string(), messages);
}

}  // namespace

void write_shared_library(const Library& library, const std::filesystem::path& path) {
  if (library.is_bare_metal)
    fail("code for {} cannot be loaded here; compile a package, and link it into your firmware",
         library.target);
  std::vector<std::string> words{
      "-shared", "-Bsymbolic", "--hash-style=both", "--soname=lib" + library.name + ".so",
      library.has_threads || !library.residents.empty() ? "--unresolved-symbols=ignore-all"
                                                        : "--no-undefined"};
  if (library.name != "ferrule") words.push_back("--defsym=ferrule_library=" + library.name + "_library");
  if (!library.residents.empty()) words.push_back("--defsym=ferrule_resident=" + library.name + "_resident");
  link(library, path, words);
}

void write_runner(const Library& library, const std::filesystem::path& path) {
  if (library.has_threads)
    fail("--remote and --launcher run a model with no C library, so with no threads; leave out --threads");
  link(library, path, {"-static"});
}

void write_static_library(const Library& library, const std::filesystem::path& path) {
  const std::string member_name = library.name + ".o";
  const llvm::NewArchiveMember member(llvm::MemoryBufferRef(library.object, member_name));
  auto archive = llvm::writeArchiveToBuffer(member, llvm::SymtabWritingMode::NormalSymtab,
                                            llvm::object::Archive::K_GNU, true, false);
  if (!archive) FERRULE_BUG("{}", llvm::toString(archive.takeError()));
  // The one member comes last. Its header ends with its length in ten digits, and two more characters.
  std::string head = (*archive)->getBuffer().drop_back(round_up(std::ssize(library.object), 2) + 12).str();
  const std::string object = expecting_data(library.object, data_section_bytes(library));
  const std::string length = fmt::format("{:<10}", std::ssize(object) + data_section_bytes(library));
  if (length.size() > 10)
    fail("{}: a static library holds less than 10 GB; compile a smaller model", path.string());
  write_with_data(path, head + length + "`\n" + object, library);
}

}  // namespace ferrule::codegen
