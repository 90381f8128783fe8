/* OpenCL 1.2, through its loader. The numbers are those of CL/cl.h. */
#include "device.h"

#define FUNCTIONS(F)                                                                                         \
  F(int32_t, clGetPlatformIDs, uint32_t, void**, uint32_t*)                                                  \
  F(int32_t, clGetDeviceIDs, void*, uint64_t, uint32_t, void**, uint32_t*)                                   \
  F(int32_t, clGetDeviceInfo, void*, uint32_t, size_t, void*, size_t*)                                       \
  F(void*, clCreateContext, const intptr_t*, uint32_t, void* const*, void*, void*, int32_t*)                 \
  F(int32_t, clRetainContext, void*)                                                                         \
  F(int32_t, clReleaseContext, void*)                                                                        \
  F(void*, clCreateCommandQueue, void*, void*, uint64_t, int32_t*)                                           \
  F(int32_t, clGetCommandQueueInfo, void*, uint32_t, size_t, void*, size_t*)                                 \
  F(int32_t, clRetainCommandQueue, void*)                                                                    \
  F(int32_t, clReleaseCommandQueue, void*)                                                                   \
  F(void*, clCreateProgramWithSource, void*, uint32_t, const char* const*, const size_t*, int32_t*)          \
  F(int32_t, clBuildProgram, void*, uint32_t, void* const*, const char*, void*, void*)                       \
  F(int32_t, clGetProgramBuildInfo, void*, void*, uint32_t, size_t, void*, size_t*)                          \
  F(int32_t, clReleaseProgram, void*)                                                                        \
  F(void*, clCreateKernel, void*, const char*, int32_t*)                                                     \
  F(int32_t, clGetKernelWorkGroupInfo, void*, void*, uint32_t, size_t, void*, size_t*)                       \
  F(int32_t, clSetKernelArg, void*, uint32_t, size_t, const void*)                                           \
  F(int32_t, clReleaseKernel, void*)                                                                         \
  F(void*, clCreateBuffer, void*, uint64_t, size_t, void*, int32_t*)                                         \
  F(int32_t, clGetMemObjectInfo, const void*, uint32_t, size_t, void*, size_t*)                              \
  F(int32_t, clReleaseMemObject, void*)                                                                      \
  F(int32_t, clEnqueueWriteBuffer, void*, void*, uint32_t, size_t, size_t, const void*, uint32_t, void*,     \
    void*)                                                                                                   \
  F(int32_t, clEnqueueReadBuffer, void*, const void*, uint32_t, size_t, size_t, void*, uint32_t, void*,      \
    void*)                                                                                                   \
  F(int32_t, clEnqueueCopyBuffer, void*, const void*, void*, size_t, size_t, size_t, uint32_t, void*, void*) \
  F(int32_t, clEnqueueNDRangeKernel, void*, void*, uint32_t, const size_t*, const size_t*, const size_t*,    \
    uint32_t, void*, void*)                                                                                  \
  F(int32_t, clFlush, void*)                                                                                 \
  F(int32_t, clFinish, void*)

#define MEMBER(result, name, ...) result (*name)(__VA_ARGS__);
#define SYMBOL(result, name, ...) #name,
struct opencl {
  FUNCTIONS(MEMBER)
} __attribute__((may_alias));
_Static_assert(sizeof(struct opencl) <= MOST_DRIVER_FUNCTIONS * sizeof(void*), "");

enum { CL_MEM_OBJECT_ALLOCATION_FAILURE = -4, CL_OUT_OF_HOST_MEMORY = -6, CL_INVALID_BUFFER_SIZE = -61 };
enum { CL_DEVICE_TYPE_CPU = 2, CL_DEVICE_TYPE_GPU = 4, CL_DEVICE_TYPE_ACCELERATOR = 8 };
enum {
  CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE = 1,
  CL_MEM_READ_WRITE = 1,
  CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT = 128
};
enum {
  CL_DEVICE_MAX_PARAMETER_SIZE = 0x1017,
  CL_DEVICE_SINGLE_FP_CONFIG = 0x101B,
  CL_DEVICE_LOCAL_MEM_SIZE = 0x1023,
  CL_DEVICE_ENDIAN_LITTLE = 0x1026,
  CL_DEVICE_NAME = 0x102B,
  CL_DEVICE_PLATFORM = 0x1031,
  CL_DEVICE_DOUBLE_FP_CONFIG = 0x1032,
  CL_DEVICE_OPENCL_C_VERSION = 0x103D,
  CL_CONTEXT_PLATFORM = 0x1084,
  CL_QUEUE_CONTEXT = 0x1090,
  CL_QUEUE_DEVICE = 0x1091,
  CL_QUEUE_PROPERTIES = 0x1093,
  CL_MEM_SIZE = 0x1102,
  CL_MEM_CONTEXT = 0x1106,
  CL_MEM_ASSOCIATED_MEMOBJECT = 0x1107,
  CL_MEM_OFFSET = 0x1108,
  CL_PROGRAM_BUILD_LOG = 0x1183,
  CL_KERNEL_WORK_GROUP_SIZE = 0x11B0,
  CL_KERNEL_LOCAL_MEM_SIZE = 0x11B2
};
enum { MOST_PLATFORMS = 16, MOST_DEVICES = 256 };

static const char advice[] =
    "install OpenCL's loader and your GPU's driver for it, or compile the model without --device opencl";

static const struct opencl* opencl_of(const struct device* device) {
  return (const struct opencl*)device->functions;
}
static void* queue_of(const ferrule_context* context) {
  return context->stream != NULL ? context->stream : context->device->queue;
}

/* A buffer may get its memory only when it is first used. */
static ferrule_status checked(ferrule_context* context, const char* doing, int32_t result) {
  if (result == 0) return FERRULE_OK;
  const char* name = device_of(context)->name;
  if (result == CL_MEM_OBJECT_ALLOCATION_FAILURE || result == CL_OUT_OF_HOST_MEMORY ||
      result == CL_INVALID_BUFFER_SIZE)
    return ferrule_refuse(context, FERRULE_NO_MEMORY,
                          "%s ran out of memory while %s (%d); free some, or use smaller sizes", name, doing,
                          result);
  return ferrule_refuse(context, FERRULE_DEVICE_FAULT,
                        "OpenCL reported the error %d while %s, which may come from earlier work on %s",
                        result, doing, name);
}

/* A number or a handle of at most eight bytes; 0 if the device has none. */
static uint64_t fact_of(const struct device* device, uint32_t fact) {
  uint64_t value = 0;
  opencl_of(device)->clGetDeviceInfo(device->own, fact, sizeof value, &value, NULL);
  return value;
}

static uint32_t list_devices(const struct opencl* cl, void** devices) {
  static const uint64_t types[] = {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ACCELERATOR, CL_DEVICE_TYPE_CPU};
  void* platforms[MOST_PLATFORMS];
  uint32_t platform_count = 0;
  if (cl->clGetPlatformIDs(MOST_PLATFORMS, platforms, &platform_count) != 0) return 0;
  uint32_t count = 0;
  for (int t = 0; t < 3; ++t) {
    for (uint32_t p = 0; p < platform_count && p < MOST_PLATFORMS && count < MOST_DEVICES; ++p) {
      uint32_t found = 0;
      if (cl->clGetDeviceIDs(platforms[p], types[t], MOST_DEVICES - count, devices + count, &found) != 0)
        continue;
      /* A device may be of several types. */
      for (uint32_t i = count, end = count + found; i < end && i < MOST_DEVICES; ++i) {
        uint32_t first = 0;
        while (devices[first] != devices[i]) ++first;
        if (first >= count) devices[count++] = devices[i];
      }
    }
  }
  return count;
}

static ferrule_status find_device(struct device* device, ferrule_context* context, int32_t index) {
  const struct opencl* cl = opencl_of(device);
  void* devices[MOST_DEVICES];
  const int32_t count = (int32_t)list_devices(cl, devices);
  if (count == 0) return ferrule_refuse(context, FERRULE_NO_DEVICE, "OpenCL has no device; %s", advice);
  if (index == FERRULE_CURRENT_DEVICE && context->stream != NULL) {
    if (cl->clGetCommandQueueInfo(context->stream, CL_QUEUE_DEVICE, sizeof(void*), (void*)&device->own,
                                  NULL) != 0)
      return ferrule_refuse(context, FERRULE_BAD_CONTEXT, "the context's stream is no cl_command_queue");
    for (index = count - 1; index >= 0 && devices[index] != device->own;) --index;
    cl->clGetCommandQueueInfo(context->stream, CL_QUEUE_CONTEXT, sizeof(void*), (void*)&device->seen.context,
                              NULL);
    cl->clRetainContext(device->seen.context);
    cl->clRetainCommandQueue(device->seen.queue = context->stream);
  } else {
    if (index == FERRULE_CURRENT_DEVICE && ferrule_default_index(context, &index) != FERRULE_OK)
      return FERRULE_NO_DEVICE;
    if (index < 0 || index >= count)
      return ferrule_refuse(context, FERRULE_NO_DEVICE,
                            "there is no OpenCL device %d; there are %d, numbered from 0", index, count);
    device->own = devices[index];
  }
  device->seen.index = index;
  if (cl->clGetDeviceInfo(device->own, CL_DEVICE_NAME, sizeof device->name, device->name, NULL) != 0)
    snprintf(device->name, sizeof device->name, "the device");
  return FERRULE_OK;
}

static ferrule_status check_device(const struct device* device, ferrule_context* context) {
  /* It reads "OpenCL C 1.2", and then anything. Version 1.0 does not know the question. */
  char version[256] = "OpenCL C 1.0";
  opencl_of(device)->clGetDeviceInfo(device->own, CL_DEVICE_OPENCL_C_VERSION, sizeof version, version, NULL);
  if ((version[9] == '1' && version[11] < '2') || !fact_of(device, CL_DEVICE_ENDIAN_LITTLE)) {
    return ferrule_refuse(context, FERRULE_NO_DEVICE,
                          "%.200s is too old, or big-endian: it has %.12s, and this library needs 1.2; "
                          "choose another device with FERRULE_DEVICE",
                          device->name, version);
  }
  if (!device->program->needs_doubles || fact_of(device, CL_DEVICE_DOUBLE_FP_CONFIG) != 0) return FERRULE_OK;
  return ferrule_refuse(context, FERRULE_NO_DEVICE,
                        "%s has no float64, which this library needs; compile the model with --precision f32 "
                        "and without --reproducible. Complex numbers may need float64 even so",
                        device->name);
}

static ferrule_status refuse_build(const struct device* device, ferrule_context* context, int32_t result) {
  const struct opencl* cl = opencl_of(device);
  size_t bytes = 0;
  cl->clGetProgramBuildInfo(device->module, device->own, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes);
  char* log = calloc(bytes + 1, 1);
  if (log != NULL)
    cl->clGetProgramBuildInfo(device->module, device->own, CL_PROGRAM_BUILD_LOG, bytes, log, NULL);
  ferrule_refuse(context, FERRULE_NO_DEVICE,
                 "the driver of %.100s cannot build the kernels (%d); unless it names a way out, try a newer "
                 "one. It said: %s",
                 device->name, result, log != NULL ? log : "");
  free(log);
  return FERRULE_NO_DEVICE;
}

static ferrule_status load_kernel(struct device* device, ferrule_context* context, int64_t i) {
  const struct opencl* cl = opencl_of(device);
  const struct kernel* info = &device->program->kernels[i];
  int32_t result = 0;
  void* kernel = device->kernels[i] = cl->clCreateKernel(device->module, info->name, &result);
  size_t threads = 0;
  uint64_t shared = 0;
  if (result == 0 && info->shared_bytes > 0)
    result = cl->clSetKernelArg(kernel, (uint32_t)info->argument_count, (size_t)info->shared_bytes, NULL);
  if (result == 0)
    result = cl->clGetKernelWorkGroupInfo(kernel, device->own, CL_KERNEL_WORK_GROUP_SIZE, sizeof threads,
                                          &threads, NULL);
  if (result == 0)
    result = cl->clGetKernelWorkGroupInfo(kernel, device->own, CL_KERNEL_LOCAL_MEM_SIZE, sizeof shared,
                                          &shared, NULL);
  if (result != 0) return checked(context, "loading the kernels", result);
  if (threads >= (size_t)info->block_threads && shared <= fact_of(device, CL_DEVICE_LOCAL_MEM_SIZE) &&
      8 * ((uint64_t)info->argument_count + 1) <= fact_of(device, CL_DEVICE_MAX_PARAMETER_SIZE))
    return FERRULE_OK;
  return ferrule_refuse(context, FERRULE_NO_DEVICE,
                        "%.200s is too small: a kernel needs work-groups of %d, %llu bytes of local memory "
                        "and %d arguments; choose another device with FERRULE_DEVICE",
                        device->name, info->block_threads, (unsigned long long)shared, info->argument_count);
}

static ferrule_status open_device(struct device* device, ferrule_context* context, int32_t index) {
  static const char* const symbols[] = {FUNCTIONS(SYMBOL) NULL};
  const struct opencl* cl = opencl_of(device);
  ferrule_status status = ferrule_load_driver(device, context, "libOpenCL.so.1", symbols, advice);
  if (status == FERRULE_OK) status = find_device(device, context, index);
  if (status == FERRULE_OK) status = check_device(device, context);
  if (status != FERRULE_OK) return status;
  int32_t result = 0;
  if (device->seen.context == NULL) {
    const intptr_t properties[] = {CL_CONTEXT_PLATFORM, (intptr_t)fact_of(device, CL_DEVICE_PLATFORM), 0};
    device->seen.context = cl->clCreateContext(properties, 1, &device->own, NULL, NULL, &result);
    if (result == 0)
      device->seen.queue = cl->clCreateCommandQueue(device->seen.context, device->own, 0, &result);
  }
  if (result == 0)
    device->module =
        cl->clCreateProgramWithSource(device->seen.context, 1, &device->program->text, NULL, &result);
  if (result != 0) return checked(context, "opening the device", result);
  const bool can_round =
      (fact_of(device, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  const char* options =
      can_round ? "-w -cl-std=CL1.2 -cl-fp32-correctly-rounded-divide-sqrt" : "-w -cl-std=CL1.2";
  if (device->program->kernel_count > 0)
    result = cl->clBuildProgram(device->module, 1, &device->own, options, NULL, NULL);
  if (result != 0) return refuse_build(device, context, result);
  for (int64_t i = 0; status == FERRULE_OK && i < device->program->kernel_count; ++i)
    status = load_kernel(device, context, i);
  return status;
}

static void close_device(struct device* device) {
  const struct opencl* cl = opencl_of(device);
  if (device->seen.queue != NULL) {
    cl->clFinish(device->seen.queue);
    cl->clReleaseCommandQueue(device->seen.queue);
  }
  for (int64_t i = 0; i < device->program->kernel_count && device->kernels[i] != NULL; ++i)
    cl->clReleaseKernel(device->kernels[i]);
  if (device->module != NULL) cl->clReleaseProgram(device->module);
  if (device->seen.context != NULL) cl->clReleaseContext(device->seen.context);
}

/* The loader would crash on anything else. Under it, all objects of a driver begin with one address. */
static bool may_be_object(const struct device* device, const void* handle) {
  const void* table = *(void* const*)device->seen.context;
  if (*(void* const*)device->seen.queue != table) return true;
  return (uintptr_t)handle % sizeof(void*) == 0 && *(void* const*)handle == table;
}

static ferrule_status enter(ferrule_context* context) {
  const struct device* device = device_of(context);
  const struct opencl* cl = opencl_of(device);
  void* queue = queue_of(context);
  void* owner = NULL;
  void* runner = NULL;
  uint64_t properties = 0;
  if (may_be_object(device, queue) &&
      cl->clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(void*), (void*)&owner, NULL) == 0) {
    cl->clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof(void*), (void*)&runner, NULL);
    cl->clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
  }
  if (owner == device->seen.context && runner == device->own &&
      !(properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE))
    return FERRULE_OK;
  return ferrule_refuse(
      context, FERRULE_BAD_CONTEXT,
      "the stream must be an in-order queue of the OpenCL context and device that were opened; to use a "
      "context of your own, open FERRULE_CURRENT_DEVICE with its queue, before making weights or state");
}

static void leave(ferrule_context* context) { opencl_of(device_of(context))->clFlush(queue_of(context)); }

static ferrule_status allocate(ferrule_context* context, int64_t bytes, void** array) {
  int32_t result = 0;
  void* made =
      opencl_of(device_of(context))
          ->clCreateBuffer(context->device->context, CL_MEM_READ_WRITE, (size_t)bytes, NULL, &result);
  if (result == 0) *array = made;
  return checked(context, "allocating", result);
}

static void release(struct device* device, void* array) { opencl_of(device)->clReleaseMemObject(array); }

static bool locate(struct device* device, const void* array, struct location* location) {
  const struct opencl* cl = opencl_of(device);
  void* owner = NULL;
  *location = (struct location){NULL, 0, 0};
  if (!may_be_object(device, array) ||
      cl->clGetMemObjectInfo(array, CL_MEM_CONTEXT, sizeof(void*), (void*)&owner, NULL) != 0)
    return false;
  cl->clGetMemObjectInfo(array, CL_MEM_SIZE, sizeof(size_t), &location->bytes, NULL);
  cl->clGetMemObjectInfo(array, CL_MEM_OFFSET, sizeof(size_t), &location->offset, NULL);
  cl->clGetMemObjectInfo(array, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof(void*), (void*)&location->root, NULL);
  if (location->root == NULL) location->root = array;
  return owner == device->seen.context;
}

static ferrule_status copy(ferrule_context* context, enum direction direction, void* to, int64_t to_offset,
                           const void* from, int64_t from_offset, int64_t bytes) {
  const struct opencl* cl = opencl_of(device_of(context));
  void* queue = queue_of(context);
  const size_t length = (size_t)bytes;
  if (direction == TO_DEVICE)
    return checked(context, "copying",
                   cl->clEnqueueWriteBuffer(queue, to, 0, (size_t)to_offset, length,
                                            (const char*)from + from_offset, 0, NULL, NULL));
  if (direction == WITHIN_DEVICE)
    return checked(context, "copying",
                   cl->clEnqueueCopyBuffer(queue, from, to, (size_t)from_offset, (size_t)to_offset, length, 0,
                                           NULL, NULL));
  /* Only a read that blocks reports that a kernel before it has failed. */
  return checked(context, "copying",
                 cl->clEnqueueReadBuffer(queue, from, 1, (size_t)from_offset, length, (char*)to + to_offset,
                                         0, NULL, NULL));
}

/* A kernel holds its arguments, so only one thread at a time may set them. */
static ferrule_status launch(ferrule_context* context, int64_t kernel, int64_t blocks, int64_t* arguments) {
  struct device* device = device_of(context);
  const struct opencl* cl = opencl_of(device);
  const struct kernel* info = &device->program->kernels[kernel];
  const size_t local = (size_t)info->block_threads;
  const size_t global = (size_t)blocks * local;
  int32_t result = 0;
  pthread_mutex_lock(&device->launching);
  for (int i = 0; result == 0 && i < info->argument_count; ++i)
    result = cl->clSetKernelArg(device->kernels[kernel], (uint32_t)i, sizeof *arguments, &arguments[i]);
  if (result == 0)
    result = cl->clEnqueueNDRangeKernel(queue_of(context), device->kernels[kernel], 1, NULL, &global, &local,
                                        0, NULL, NULL);
  pthread_mutex_unlock(&device->launching);
  return checked(context, "launching", result);
}

static ferrule_status wait_for_other(ferrule_context* context, void* stream) {
  return checked(context, "waiting",
                 opencl_of(device_of(context))->clFinish(stream != NULL ? stream : context->device->queue));
}

static ferrule_status wait_for_queue(ferrule_context* context) {
  return wait_for_other(context, context->stream);
}

static void keep(struct device* device, void* stream, void* in_place_of) {
  if (stream != NULL) opencl_of(device)->clRetainCommandQueue(stream);
  if (in_place_of != NULL) opencl_of(device)->clReleaseCommandQueue(in_place_of);
}

const struct driver* ferrule_opencl_driver(void) {
  static const struct driver driver = {open_device,    close_device, enter, leave,  allocate,
                                       release,        locate,       copy,  launch, wait_for_queue,
                                       wait_for_other, keep,         false};
  return &driver;
}
