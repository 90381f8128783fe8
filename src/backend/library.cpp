#include "backend/library.hpp"

#include "backend/llvm/codegen.hpp"

namespace ferrule::backend {

Library make_library(lower::Interface interface, const target::Target& target) {
  ObjectCode code = generate(interface.program, target);
  Library library{.name = interface.program.name,
                  .target = describe(target),
                  .weight_bytes = interface.program.data.bytes,
                  .object = std::move(code.bytes),
                  .data = std::move(interface.program.data),
                  .is_bare_metal = target.is_bare_metal(),
                  .has_threads = interface.has_threads,
                  .residents = std::move(interface.residents),
                  .shared_aliases = std::move(interface.shared_aliases)};
  for (const lower::ExportedEntry& entry : interface.entries) {
    library.functions.push_back({entry.signature, entry.workspace_bytes,
                                 code.stack_bytes.at(entry.typed_function), entry.flops, entry.profile});
  }
  return library;
}

}  // namespace ferrule::backend
