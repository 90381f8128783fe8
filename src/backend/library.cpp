#include "backend/library.hpp"

#include "backend/llvm/codegen.hpp"

namespace ferrule::backend {
namespace {

Library describe_library(const lower::Interface& interface, const target::Target& target) {
  Library library{.name = interface.program.name,
                  .target = describe(target),
                  .weight_bytes = interface.program.data.bytes,
                  .is_bare_metal = target.is_bare_metal(),
                  .has_threads = interface.has_threads,
                  .residents = interface.residents,
                  .shared_aliases = interface.shared_aliases};
  for (const lower::ExportedEntry& entry : interface.entries)
    library.functions.push_back({entry.signature, entry.workspace_bytes, {}, entry.flops, entry.profile});
  return library;
}

}  // namespace

Library make_library(lower::Interface interface, const target::Target& target) {
  Library library = describe_library(interface, target);
  ObjectCode code = generate(interface.program, target);
  library.object = std::move(code.bytes);
  library.data = std::move(interface.program.data);
  for (size_t i = 0; i < interface.entries.size(); ++i)
    library.functions[i].stack_bytes = code.stack_bytes.at(interface.entries[i].typed_function);
  return library;
}

Library make_source(lower::Interface interface, const target::Target& target, const SourceOptions& options) {
  Library library = describe_library(interface, target);
  library.sources = source_files(std::move(interface), target, options);
  if (target.architecture == target::Architecture::X86) library.cpu_flag = "-march=" + target.name;
  return library;
}

}  // namespace ferrule::backend
