// The API's calls that load PTX and launch its kernels.
#include <cstdio>
#include <cstring>

#include "driver.h"

namespace stand_in {
namespace {

struct Module : Object {
  Module() { ++driver.counts.live_modules; }
  ~Module() override { --driver.counts.live_modules; }

  Program program;
  std::map<std::string, Handle> kernels;
};

struct Kernel : Object {
  const Function* function = nullptr;
};

// CUDA 12.3 reads PTX 8.3, and so on; from 9.0 to 10.2 they share PTX 6, and 12.6 brought no new version.
int newest_ptx_version() {
  const int major = driver_version() / 1000, minor = driver_version() % 1000 / 10;
  if (major <= 10) return major == 10 ? 63 + minor : major == 9 ? 60 + minor : 50;
  return (major - 4) * 10 + minor - (major == 12 && minor >= 6);
}

// Fills the log that the `CUjit_option`s name, if they do, and puts its length in place of its capacity.
void write_log(const std::string& text, int buffer_option, unsigned count, const int* options,
               void** values) {
  char* buffer = nullptr;
  void** size = nullptr;
  for (unsigned i = 0; i < count; ++i) {
    if (options[i] == buffer_option) buffer = static_cast<char*>(values[i]);
    if (options[i] == buffer_option + 1) size = &values[i];
  }
  const unsigned capacity = size ? reinterpret_cast<uintptr_t>(*size) : 0;
  if (!buffer || capacity == 0) return;
  std::snprintf(buffer, capacity, "%s", text.c_str());
  *size = reinterpret_cast<void*>(std::strlen(buffer));
}

void check_sizes(const Function& kernel, const Extent& grid, const Extent& block, unsigned shared_bytes) {
  constexpr Extent kLargestGrid = {INT32_MAX, 65535, 65535}, kLargestBlock = {1024, 1024, 64};
  for (int axis = 0; axis < 3; ++axis) {
    require(grid[axis] > 0 && grid[axis] <= kLargestGrid[axis]);
    require(block[axis] > 0 && block[axis] <= kLargestBlock[axis]);
  }
  require(block[0] * block[1] * block[2] <= kernel.most_threads);
  require(kernel.required_block[0] == 0 || kernel.required_block == block);
  require(kernel.shared_bytes + shared_bytes <= kMostSharedBytes);
}

std::vector<uint8_t> gather_parameters(const Function& kernel, void** values) {
  std::vector<uint8_t> bytes;
  for (const Span& span : kernel.parameters) {
    require(values && *values);
    bytes.resize(span.offset + span.size, kGarbage);
    std::memcpy(&bytes[span.offset], *values++, span.size);
  }
  return bytes;
}

// A fault stays with the context, for later calls to report. The API has no way to say where it was.
void run_kernel(Handle handle, const Launch& launch) {
  const Function& kernel = *object<Kernel>(handle).function;
  Context& context = driver.contexts.at(launch.context);
  ++driver.counts.launches;
  if (setting("FAULT", 0)) context.fault = ILLEGAL_ADDRESS;
  if (context.fault != SUCCESS) return;
  try {
    run(kernel, launch);
  } catch (const Failure& failure) {
    context.fault = failure.result;
    std::fprintf(stderr, "CUDA stand-in: %s: %s\n", kernel.name.c_str(), failure.detail.c_str());
  }
}

}  // namespace

extern "C" {

Result cuModuleLoadDataEx(Handle* handle, const void* text, unsigned count, int* options, void** values) {
  return call([&] {
    constexpr int kInfoLog = 3, kErrorLog = 5;
    const Target target{current_context().handle, capability(), newest_ptx_version()};
    require(handle && text && (count == 0 || (options && values)));
    auto module = std::make_unique<Module>();
    Failure failure{SUCCESS};
    try {
      parse(static_cast<const char*>(text), target, module->program);
    } catch (const Failure& caught) {
      failure = caught;
    }
    write_log("", kInfoLog, count, options, values);
    write_log(failure.detail, kErrorLog, count, options, values);
    require(failure.result == SUCCESS, failure.result);
    for (const auto& [name, function] : module->program.functions) {
      if (!function.is_kernel) continue;
      auto kernel = std::make_unique<Kernel>();
      kernel->function = &function;
      module->kernels[name] = add_object(std::move(kernel));
    }
    *handle = add_object(std::move(module));
  });
}

Result cuModuleUnload(Handle handle) {
  return call([&] {
    const Module& module = current_object<Module>(handle);
    refuse_while_capturing();
    for (const auto& [name, kernel] : module.kernels) driver.objects.erase(kernel);
    driver.objects.erase(handle);
  });
}

Result cuModuleGetFunction(Handle* kernel, Handle module, const char* name) {
  return call([&] {
    const auto& kernels = current_object<Module>(module).kernels;
    const auto found = kernels.find(&pointee(name));
    require(found != kernels.end(), NOT_FOUND);
    pointee(kernel) = found->second;
  });
}

Result cuLaunchKernel(Handle handle, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                      unsigned block_y, unsigned block_z, unsigned shared_bytes, Handle stream,
                      void** parameters, void** extra) {
  return call([&] {
    const Kernel& kernel = current_object<Kernel>(handle);
    require(extra == nullptr);
    const Launch launch{{grid_x, grid_y, grid_z},
                        {block_x, block_y, block_z},
                        gather_parameters(*kernel.function, parameters),
                        kernel.context,
                        setting("BACKWARDS", 0) != 0};
    check_sizes(*kernel.function, launch.grid, launch.block, shared_bytes);
    submit(stream, [=] { run_kernel(handle, launch); });
  });
}

}  // extern "C"

}  // namespace stand_in
