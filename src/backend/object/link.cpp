// Makes shared and static libraries from an object, with LLD in this process.
#include <fcntl.h>
#include <lld/Common/Driver.h>
#include <llvm/Object/ArchiveWriter.h>

#include <mutex>

#include "backend/library.hpp"
#include "backend/object/data_section.hpp"
#include "backend/object/piped_output.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/utility.hpp"

LLD_HAS_DRIVER(elf)

namespace ferrule::backend {
namespace {

struct ScratchFile {
  explicit ScratchFile(std::string name) : path(std::move(name)) {}
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile() {
    std::error_code ignored;
    std::filesystem::remove(path, ignored);
  }

  std::string path;
};

void run_linker(const std::vector<std::string>& words, const std::filesystem::path& product) {
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  static std::mutex one_at_a_time;  // LLD keeps its state in globals.
  const std::scoped_lock lock(one_at_a_time);
  const auto pointers = map_each(words, [](const std::string& word) { return word.c_str(); });
  if (lld::lldMain(pointers, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode == 0) return;
  if (messages.find("undefined symbol") != std::string::npos) FERRULE_BUG("{}", messages);
  fail("cannot write {}: {}", product.string(), messages);
}

/// Links with these further arguments.
void link(const Library& library, const std::filesystem::path& path,
          const std::vector<std::string>& arguments) {
  // LLD reads only files.
  const std::string stem = std::filesystem::absolute(path);
  const ScratchFile object(stem + ".o");
  const ScratchFile script(stem + ".ld");
  write_file(object.path, library.object);
  write_file(script.path, data_linker_script(data_section_bytes(library.data)));
  // It ends the process if a write fails, so it is kept away from the disk.
  std::string linked = piped_output(path, [&](const std::string& output) {
    run_linker(joined({"ld.lld", "--eh-frame-hdr", "-z", "noexecstack", "--threads=1",
                       "--no-mmap-output-file", "-T", script.path, "-o", output, object.path},
                      arguments),
               path);
  });
  const Descriptor executable(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0777));
  write_with_data(path, expecting_data(std::move(linked), data_section_bytes(library.data)), library.data);
}

}  // namespace

void write_shared_library(const Library& library, const std::filesystem::path& path) {
  if (library.is_bare_metal)
    fail("code for {} cannot be loaded here; compile a package, and link it into your firmware",
         library.target);
  std::vector<std::string> words{"-shared", "-Bsymbolic", "--hash-style=both",
                                 "--soname=lib" + library.name + ".so",
                                 library.has_threads || !library.residents.empty() || library.has_device()
                                     ? "--unresolved-symbols=ignore-all"
                                     : "--no-undefined"};
  for (const auto& [symbol, original] : library.shared_aliases)
    words.push_back(fmt::format("--defsym={}={}", symbol, original));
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
  const std::string object = expecting_data(library.object, data_section_bytes(library.data));
  const std::string length = fmt::format("{:<10}", std::ssize(object) + data_section_bytes(library.data));
  if (length.size() > 10)
    fail("{}: a static library holds less than 10 GB; compile a smaller model", path.string());
  write_with_data(path, head + length + "`\n" + object, library.data);
}

}  // namespace ferrule::backend
