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
                  .shared_aliases = interface.shared_aliases,
                  .device = interface.device ? interface.device->kind : ""};
  for (const lower::ExportedEntry& entry : interface.entries)
    library.functions.push_back({entry.signature, entry.workspace_bytes, {}, entry.flops, entry.profile});
  return library;
}

}  // namespace

std::string device_text(const lower::DeviceInterface& device) {
  const target::Target gpu = target::find_gpu(device.kind);
  return gpu.gpu->kind == target::Gpu::Kind::Cuda ? assembly(device.program, gpu)
                                                  : opencl_source(device.program, gpu);
}

Library make_library(lower::Interface interface, const target::Target& target) {
  Library library = describe_library(interface, target);
  if (interface.device)
    interface.program.globals[interface.device->text].contents = device_text(*interface.device);
  ObjectCode code = generate(interface.program, target);
  library.object = std::move(code.bytes);
  library.data = std::move(interface.program.data);
  // A GPU's driver uses the caller's stack too.
  for (size_t i = 0; i < interface.entries.size() && !interface.device; ++i)
    library.functions[i].stack_bytes = code.stack_bytes.at(interface.entries[i].typed_function);
  return library;
}

Library make_source(lower::Interface interface, const target::Target& target, const SourceOptions& options) {
  Library library = describe_library(interface, target);
  library.sources = source_files(std::move(interface), target, options);
  if (target.architecture == target::Architecture::X86) {
    library.cpu_flag = "-march=" + target.name;
    if (target.has_extension) library.cpu_flag += target.level > 3 ? " -mavx512vnni" : " -mavxvnni";
  } else if (target.has_extension) {
    library.cpu_flag = "-march=armv8.2-a+dotprod";
  }
  return library;
}

}  // namespace ferrule::backend
