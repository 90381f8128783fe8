/* NVIDIA's driver. The numbers and the symbols' versions are those of cuda.h. */
#include "device.h"

typedef uint64_t address;

#define FUNCTIONS(F)                                                                                      \
  F(cuInit, , unsigned)                                                                                   \
  F(cuGetErrorString, , int, const char**)                                                                \
  F(cuDeviceGetCount, , int*)                                                                             \
  F(cuDeviceGet, , int*, int)                                                                             \
  F(cuDeviceGetName, , char*, int, int)                                                                   \
  F(cuDeviceGetAttribute, , int*, int, int)                                                               \
  F(cuDevicePrimaryCtxRetain, , void**, int)                                                              \
  F(cuDevicePrimaryCtxRelease, _v2, int)                                                                  \
  F(cuCtxGetCurrent, , void**)                                                                            \
  F(cuCtxGetDevice, , int*)                                                                               \
  F(cuCtxPushCurrent, _v2, void*)                                                                         \
  F(cuCtxPopCurrent, _v2, void**)                                                                         \
  F(cuModuleLoadDataEx, , void**, const void*, unsigned, int*, void**)                                    \
  F(cuModuleUnload, , void*)                                                                              \
  F(cuModuleGetFunction, , void**, void*, const char*)                                                    \
  F(cuMemAlloc, _v2, address*, size_t)                                                                    \
  F(cuMemFree, _v2, address)                                                                              \
  F(cuMemcpyHtoDAsync, _v2, address, const void*, size_t, void*)                                          \
  F(cuMemcpyDtoHAsync, _v2, void*, address, size_t, void*)                                                \
  F(cuMemcpyDtoDAsync, _v2, address, address, size_t, void*)                                              \
  F(cuPointerGetAttributes, , unsigned, int*, void**, address)                                            \
  F(cuStreamIsCapturing, , void*, int*)                                                                   \
  F(cuStreamSynchronize, , void*)                                                                         \
  F(cuCtxSynchronize, , void)                                                                             \
  F(cuLaunchKernel, , void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, \
    void**, void**)

#define MEMBER(name, version, ...) int (*name)(__VA_ARGS__);
#define SYMBOL(name, version, ...) #name #version,
struct cuda {
  FUNCTIONS(MEMBER)
} __attribute__((may_alias));
_Static_assert(sizeof(struct cuda) <= MOST_DRIVER_FUNCTIONS * sizeof(void*), "");

enum { CUDA_ERROR_OUT_OF_MEMORY = 2 };
enum { CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76 };
enum { CU_JIT_ERROR_LOG_BUFFER = 5, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6 };
enum {
  CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
  CU_POINTER_ATTRIBUTE_DEVICE_POINTER = 3,
  CU_POINTER_ATTRIBUTE_IS_MANAGED = 8,
  CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
  CU_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
  CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12
};
enum { CU_MEMORYTYPE_HOST = 1 };
enum { OLDEST_CAPABILITY = 75, MOST_ARGUMENTS = 512 };

static const char advice[] =
    "install NVIDIA's driver, release 450 or newer, or compile the model without --device cuda";

static const struct cuda* cuda_of(const struct device* device) {
  return (const struct cuda*)device->functions;
}

static const char* text_of(const struct device* device, int result) {
  const char* text = NULL;
  return cuda_of(device)->cuGetErrorString(result, &text) == 0 ? text : "an unknown error";
}

static ferrule_status checked(ferrule_context* context, const char* doing, int result) {
  if (result == 0) return FERRULE_OK;
  const struct device* device = device_of(context);
  return ferrule_refuse(
      context, result == CUDA_ERROR_OUT_OF_MEMORY ? FERRULE_NO_MEMORY : FERRULE_DEVICE_FAULT,
      "CUDA reported an error while %s, which may come from earlier work on %.100s: %s (%d)", doing,
      device->name, text_of(device, result), result);
}

static ferrule_status enter(ferrule_context* context) {
  return checked(context, "entering its context",
                 cuda_of(device_of(context))->cuCtxPushCurrent(context->device->context));
}

static void leave(ferrule_context* context) {
  void* left = NULL;
  cuda_of(device_of(context))->cuCtxPopCurrent(&left);
}

static ferrule_status find_device(struct device* device, ferrule_context* context, int32_t index,
                                  int* handle) {
  const struct cuda* cuda = cuda_of(device);
  int count = 0;
  int result = cuda->cuInit(0);
  if (result == 0) result = cuda->cuDeviceGetCount(&count);
  if (result != 0)
    return ferrule_refuse(context, FERRULE_NO_DEVICE,
                          "CUDA has no device: %s (%d); check nvidia-smi and CUDA_VISIBLE_DEVICES, or "
                          "compile the model without --device cuda",
                          text_of(device, result), result);
  if (index == FERRULE_CURRENT_DEVICE) cuda->cuCtxGetCurrent(&device->seen.context);
  if (device->seen.context != NULL) {
    int each = 0;
    result = cuda->cuCtxGetDevice(handle);
    for (index = 0; index < count - 1 && cuda->cuDeviceGet(&each, index) == 0 && each != *handle;) ++index;
  } else {
    if (index == FERRULE_CURRENT_DEVICE && ferrule_default_index(context, &index) != FERRULE_OK)
      return FERRULE_NO_DEVICE;
    if (index < 0 || index >= count)
      return ferrule_refuse(context, FERRULE_NO_DEVICE,
                            "there is no CUDA device %d; there are %d, numbered from 0", index, count);
    result = cuda->cuDeviceGet(handle, index);
  }
  device->seen.index = index;
  if (result == 0) result = cuda->cuDeviceGetName(device->name, sizeof device->name - 1, *handle);
  return checked(context, "finding the device", result);
}

static ferrule_status load_kernels(struct device* device, ferrule_context* context) {
  const struct cuda* cuda = cuda_of(device);
  const struct program* program = device->program;
  char log[256] = "";
  int options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values[] = {log, (void*)sizeof log}; /* NOLINT(performance-no-int-to-ptr) */
  int result = cuda->cuModuleLoadDataEx(&device->module, program->text, 2, options, values);
  if (result != 0 && result != CUDA_ERROR_OUT_OF_MEMORY) {
    device->module = NULL;
    return ferrule_refuse(context, FERRULE_NO_DEVICE,
                          "the driver cannot load the kernels: %s (%d) %.255s; %s", text_of(device, result),
                          result, log, advice);
  }
  for (int64_t i = 0; result == 0 && i < program->kernel_count; ++i)
    result = cuda->cuModuleGetFunction(&device->kernels[i], device->module, program->kernels[i].name);
  return checked(context, "loading the kernels", result);
}

static ferrule_status open_device(struct device* device, ferrule_context* context, int32_t index) {
  static const char* const symbols[] = {FUNCTIONS(SYMBOL) NULL};
  const struct cuda* cuda = cuda_of(device);
  int handle = 0;
  ferrule_status status = ferrule_load_driver(device, context, "libcuda.so.1", symbols, advice);
  if (status == FERRULE_OK) status = find_device(device, context, index, &handle);
  if (status != FERRULE_OK) return status;
  int major = 0;
  int minor = 0;
  cuda->cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle);
  cuda->cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle);
  if (10 * major + minor < OLDEST_CAPABILITY) {
    return ferrule_refuse(context, FERRULE_NO_DEVICE,
                          "%s is too old: it has compute capability %d.%d, and this library needs 7.5; "
                          "compile the model with --device opencl",
                          device->name, major, minor);
  }
  void* primary = NULL;
  if (device->seen.context == NULL) {
    status = checked(context, "opening the device", cuda->cuDevicePrimaryCtxRetain(&primary, handle));
    device->own = device->seen.context = status == FERRULE_OK ? primary : NULL;
  }
  if (status == FERRULE_OK) status = enter(context);
  if (status != FERRULE_OK) return status;
  status = load_kernels(device, context);
  leave(context);
  return status;
}

static void close_device(struct device* device) {
  const struct cuda* cuda = cuda_of(device);
  void* left = NULL;
  if (device->module != NULL && cuda->cuCtxPushCurrent(device->seen.context) == 0) {
    cuda->cuCtxSynchronize(); /* Its kernels may still be running. */
    cuda->cuModuleUnload(device->module);
    cuda->cuCtxPopCurrent(&left);
  }
  int handle = 0;
  if (device->own != NULL && cuda->cuDeviceGet(&handle, device->seen.index) == 0)
    cuda->cuDevicePrimaryCtxRelease(handle);
}

static ferrule_status allocate(ferrule_context* context, int64_t bytes, void** array) {
  address made = 0;
  const ferrule_status status =
      checked(context, "allocating", cuda_of(device_of(context))->cuMemAlloc(&made, (size_t)bytes));
  if (status == FERRULE_OK) *array = (void*)made; /* NOLINT(performance-no-int-to-ptr) */
  return status;
}

static void release(struct device* device, void* array) { cuda_of(device)->cuMemFree((address)array); }

/* Managed memory will do, and so will pinned memory that the device sees at the same address. */
static bool locate(struct device* device, const void* array, struct location* location) {
  unsigned type = 0;
  unsigned is_managed = 0;
  int ordinal = -1;
  address seen = 0;
  address start = 0;
  size_t length = 0;
  int attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_IS_MANAGED,
                      CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,   CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                      CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  void* values[] = {&type, &is_managed, &ordinal, &seen, &start, &length};
  const address given = (address)array;
  if (cuda_of(device)->cuPointerGetAttributes(6, attributes, values, given) != 0 || type == 0) return false;
  *location = (struct location){NULL, given, length > 0 ? start + length - given : UINT64_MAX};
  return type == CU_MEMORYTYPE_HOST ? seen == given : is_managed || ordinal == device->seen.index;
}

/* Asking first leaves a capture valid. */
static ferrule_status check_not_capturing(ferrule_context* context) {
  int capture = 0;
  const int result = cuda_of(device_of(context))->cuStreamIsCapturing(context->stream, &capture);
  if (result != 0 || capture == 0) return checked(context, "asking about the stream", result);
  return ferrule_refuse(context, FERRULE_BAD_CONTEXT,
                        "a CUDA graph cannot capture this, as it waits for the device: it copies host "
                        "memory, or a loop, a branch or a size depends on data; "
                        "call it outside the capture");
}

static ferrule_status copy(ferrule_context* context, enum direction direction, void* to, int64_t to_offset,
                           const void* from, int64_t from_offset, int64_t bytes) {
  const struct cuda* cuda = cuda_of(device_of(context));
  const address target = (address)to + (address)to_offset;
  const address source = (address)from + (address)from_offset;
  if (direction == WITHIN_DEVICE)
    return checked(context, "copying",
                   cuda->cuMemcpyDtoDAsync(target, source, (size_t)bytes, context->stream));
  const ferrule_status status = check_not_capturing(context);
  if (status != FERRULE_OK) return status;
  return checked(
      context, "copying",
      direction == TO_DEVICE
          ? cuda->cuMemcpyHtoDAsync(target, (const char*)from + from_offset, (size_t)bytes, context->stream)
          : cuda->cuMemcpyDtoHAsync((char*)to + to_offset, source, (size_t)bytes, context->stream));
}

static ferrule_status launch(ferrule_context* context, int64_t kernel, int64_t blocks, int64_t* arguments) {
  const struct device* device = device_of(context);
  const struct kernel* info = &device->program->kernels[kernel];
  void* places[MOST_ARGUMENTS];
  for (int i = 0; i < info->argument_count; ++i) places[i] = &arguments[i];
  return checked(
      context, "launching",
      cuda_of(device)->cuLaunchKernel(device->kernels[kernel], (unsigned)blocks, 1, 1,
                                      (unsigned)info->block_threads, 1, 1, 0, context->stream, places, NULL));
}

static ferrule_status wait_for_stream(ferrule_context* context) {
  const ferrule_status status = check_not_capturing(context);
  return status != FERRULE_OK
             ? status
             : checked(context, "waiting", cuda_of(device_of(context))->cuStreamSynchronize(context->stream));
}

/* A CUstream cannot be retained, so this waits for all of them. */
static ferrule_status wait_for_other(ferrule_context* context, void* stream) {
  (void)stream;
  const ferrule_status status = check_not_capturing(context);
  return status != FERRULE_OK ? status
                              : checked(context, "waiting", cuda_of(device_of(context))->cuCtxSynchronize());
}

static void keep(struct device* device, void* stream, void* in_place_of) {
  (void)device, (void)stream, (void)in_place_of;
}

const struct driver* ferrule_cuda_driver(void) {
  static const struct driver driver = {open_device,    close_device, enter, leave,  allocate,
                                       release,        locate,       copy,  launch, wait_for_stream,
                                       wait_for_other, keep,         true};
  return &driver;
}
