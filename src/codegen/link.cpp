// Makes shared and static libraries from an object, with LLD in this process.
#include <lld/Common/Driver.h>
#include <llvm/Object/ArchiveWriter.h>

#include <fstream>
#include <mutex>

#include "codegen/library.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

LLD_HAS_DRIVER(elf)

namespace ferrule::codegen {
namespace {

/// LLD reads only files.
class ObjectFile {
 public:
  ObjectFile(const std::filesystem::path& beside, const std::string& bytes)
      : path_(std::filesystem::absolute(beside) += ".o") {
    std::ofstream stream(path_, std::ios::binary);
    stream.write(bytes.data(), std::ssize(bytes));
    stream.close();
    if (stream.fail()) {
      const std::string reason = std::generic_category().message(errno);
      remove();
      fail("{}: cannot be written: {}", beside.string(), reason);
    }
  }
  ObjectFile(const ObjectFile&) = delete;
  ObjectFile& operator=(const ObjectFile&) = delete;
  ~ObjectFile() { remove(); }

  const std::filesystem::path& path() const { return path_; }

 private:
  void remove() const {
    std::error_code ignored;
    std::filesystem::remove(path_, ignored);
  }

  std::filesystem::path path_;
};

}  // namespace

void write_shared_library(const Library& library, const std::filesystem::path& path) {
  const ObjectFile object(path, library.object);
  // A mapped output file would turn a full disk into a crash.
  std::vector<std::string> words{"ld.lld",
                                 "-shared",
                                 "-Bsymbolic",
                                 "--no-undefined",
                                 "--eh-frame-hdr",
                                 "--hash-style=both",
                                 "-z",
                                 "noexecstack",
                                 "--threads=1",
                                 "--no-mmap-output-file",
                                 "--soname=lib" + library.name + ".so",
                                 "-o",
                                 std::filesystem::absolute(path),
                                 object.path()};
  if (library.name != "ferrule") words.push_back("--defsym=ferrule_library=" + library.name + "_library");
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  static std::mutex one_at_a_time;  // LLD keeps its state in globals.
  const std::scoped_lock lock(one_at_a_time);
  const auto arguments = map_each(words, [](const std::string& word) { return word.c_str(); });
  if (lld::lldMain(arguments, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode == 0) return;
  if (messages.find("undefined symbol") != std::string::npos) FERRULE_BUG("{}", messages);
  fail("{}: cannot be written: {}", path.string(), messages);
}

void write_static_library(const Library& library, const std::filesystem::path& path) {
  const std::string member_name = library.name + ".o";
  const llvm::NewArchiveMember member(llvm::MemoryBufferRef(library.object, member_name));
  if (llvm::Error error = llvm::writeArchive(path.string(), member, llvm::SymtabWritingMode::NormalSymtab,
                                             llvm::object::Archive::K_GNU, true, false)) {
    fail("{}: cannot be written: {}", path.string(), llvm::toString(std::move(error)));
  }
}

}  // namespace ferrule::codegen
