// The API's calls for the driver itself, its devices and its contexts.
#include <cstdio>

#include "driver.h"

namespace stand_in {
namespace {

Result describe(int result, bool as_name, const char** text) {
  if (!text) return INVALID_VALUE;
  switch (result) {
    case SUCCESS: *text = as_name ? "CUDA_SUCCESS" : "no error"; break;
#define X(name, number, sentence) \
  case name: *text = as_name ? "CUDA_ERROR_" #name : sentence; break;
      FERRULE_CUDA_ERRORS(X)
#undef X
    default: *text = nullptr;
  }
  return *text ? SUCCESS : INVALID_VALUE;
}

int checked(int device) {
  require(device >= 0 && device < device_count(), INVALID_DEVICE);
  return device;
}

// By the numbers of `CUdevice_attribute`; the limits are those of a Tesla T4.
int attribute(int which) {
  switch (which) {
    case 1: return 1024;  // MAX_THREADS_PER_BLOCK
    case 2:
    case 3: return 1024;       // MAX_BLOCK_DIM_X, _Y
    case 4: return 64;         // MAX_BLOCK_DIM_Z
    case 5: return INT32_MAX;  // MAX_GRID_DIM_X
    case 6:
    case 7: return 65535;               // MAX_GRID_DIM_Y, _Z
    case 8: return kMostSharedBytes;    // MAX_SHARED_MEMORY_PER_BLOCK
    case 9: return kMostConstantBytes;  // TOTAL_CONSTANT_MEMORY
    case 10: return 32;                 // WARP_SIZE
    case 12: return 65536;              // MAX_REGISTERS_PER_BLOCK
    case 16: return 40;                 // MULTIPROCESSOR_COUNT
    case 39: return 1024;               // MAX_THREADS_PER_MULTIPROCESSOR
    case 41: return 1;                  // UNIFIED_ADDRESSING
    case 75: return capability() / 10;  // COMPUTE_CAPABILITY_MAJOR
    case 76: return capability() % 10;  // COMPUTE_CAPABILITY_MINOR
    default: throw Failure{INVALID_VALUE};
  }
}

Context& new_context(int device, bool is_primary) {
  const Handle handle = driver.new_handle();
  return driver.contexts.emplace(handle, Context{handle, device, is_primary}).first->second;
}

Context& primary_context(int device) {
  for (auto& [handle, context] : driver.contexts) {
    if (context.is_primary && context.device == device) return context;
  }
  return new_context(device, true);
}

Context& live_context(Handle handle) {
  const auto found = driver.contexts.find(handle);
  require(found != driver.contexts.end() && found->second.references > 0, INVALID_CONTEXT);
  return found->second;
}

Handle top() { return context_stack.size ? context_stack.handles[context_stack.size - 1] : 0; }

void push(Handle handle) {
  require(context_stack.size < context_stack.handles.size(), OUT_OF_MEMORY);
  context_stack.handles[context_stack.size++] = handle;
}

}  // namespace

extern "C" {

Result cuInit(unsigned flags) {
  if (flags != 0) return INVALID_VALUE;
  if (device_count() == 0) return NO_DEVICE;
  const std::lock_guard lock(driver.mutex);
  driver.initialised = true;
  return SUCCESS;
}

Result cuDriverGetVersion(int* version) {
  if (!version) return INVALID_VALUE;
  *version = driver_version();
  return SUCCESS;
}

Result cuGetErrorName(int result, const char** text) { return describe(result, true, text); }
Result cuGetErrorString(int result, const char** text) { return describe(result, false, text); }

Result cuDeviceGetCount(int* count) {
  return call([&] { pointee(count) = device_count(); });
}

Result cuDeviceGet(int* device, int ordinal) {
  return call([&] { pointee(device) = checked(ordinal); });
}

Result cuDeviceGetName(char* name, int length, int device) {
  return call([&] {
    require(name && length > 0);
    std::snprintf(name, length, "Stand-in device %d", checked(device));
  });
}

Result cuDeviceGetAttribute(int* value, int which, int device) {
  return call([&] {
    checked(device);
    pointee(value) = attribute(which);
  });
}

Result cuDevicePrimaryCtxRetain(Handle* handle, int device) {
  return call([&] {
    Context& context = primary_context(checked(device));
    pointee(handle) = context.handle;
    ++context.references, ++driver.counts.retained;
  });
}

Result cuDevicePrimaryCtxRelease_v2(int device) {
  return call([&] {
    Context& context = live_context(primary_context(checked(device)).handle);
    --driver.counts.retained;
    if (--context.references == 0) destroy_contents(context);
  });
}

Result cuCtxCreate_v2(Handle* handle, unsigned, int device) {
  return call([&] {
    Context& context = new_context(checked(device), false);
    push(pointee(handle) = context.handle);
    context.references = 1;
  });
}

Result cuCtxDestroy_v2(Handle handle) {
  return call([&] {
    require(handle != 0);
    Context& context = live_context(handle);
    require(!context.is_primary, INVALID_CONTEXT);
    destroy_contents(context);
    if (top() == handle) --context_stack.size;
  });
}

Result cuCtxGetCurrent(Handle* handle) {
  return call([&] { pointee(handle) = top(); });
}

Result cuCtxSetCurrent(Handle handle) {
  return call([&] {
    if (handle) live_context(handle);
    if (top()) --context_stack.size;
    if (handle) push(handle);
  });
}

Result cuCtxGetDevice(int* device) {
  return call([&] { pointee(device) = live_context(top()).device; });
}

Result cuCtxPushCurrent_v2(Handle handle) {
  return call([&] {
    require(handle != 0);
    push(live_context(handle).handle);
  });
}

Result cuCtxPopCurrent_v2(Handle* handle) {
  return call([&] {
    require(top() != 0, INVALID_CONTEXT);
    if (handle) *handle = top();
    --context_stack.size;
  });
}

Result cuCtxSynchronize() {
  return call([&] {
    ++driver.counts.waits;
    const Handle context = current_context().handle;
    // Whatever its mode, a capture cannot be waited for.
    for (const auto& weak : driver.captures) {
      const auto capture = weak.lock();
      if (capture && capture->origin->context == context) capture->invalidate(STREAM_CAPTURE_UNSUPPORTED);
    }
    refuse_while_capturing();
  });
}

}  // extern "C"

}  // namespace stand_in
