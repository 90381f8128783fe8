/* The part of the C ABI for a library that runs on a GPU. C99.
 *
 * Such a library NAME exports `const ferrule_device_info* NAME_device(void)`, and its shared form exports
 * that as `ferrule_device_functions` too. Each function below is also exported, as NAME_device_open and so
 * on.
 *
 * A *device array* is a CUDA device pointer, or an OpenCL `cl_mem` cast to a pointer. The arrays and the
 * workspace of a call are device arrays. The call queues its work on the context's `stream` and returns, so a
 * fault on the device shows in a later function's status. That stream is a `CUstream` or `cudaStream_t`, or
 * an in-order `cl_command_queue`; NULL is CUDA's default stream, or the device's own queue.
 *
 * With the context's `host_arrays` set, a call takes ordinary memory and no workspace: it copies, and waits.
 * The functions of ferrule/resident.h need the context's `device` too. Whatever reaches a state from the host
 * first waits for that state's last call, on any stream, but not for a CUDA graph that you replay.
 */
#ifndef FERRULE_DEVICE_H
#define FERRULE_DEVICE_H

#ifndef FERRULE_RESIDENT_H /* A package's header carries the text of all three. */
#include "ferrule/resident.h"
#endif

#ifdef __cplusplus
extern "C" {
#endif

#ifndef FERRULE_HAS_DEVICE /* An older package's copy of ferrule/abi.h came first. */
typedef struct ferrule_device ferrule_device;
#endif

/* Further values of ferrule_status. */
enum {
  FERRULE_NO_DEVICE = 9,    /* there is no driver or no device, or it cannot run this library */
  FERRULE_DEVICE_FAULT = 10 /* the driver reported an error, perhaps of earlier work */
};

/* For `open`. Under CUDA it is the calling thread's current context, and under OpenCL that of the context's
 * `stream`. Failing those, it is the device that the environment's FERRULE_DEVICE numbers, or the first. */
#define FERRULE_CURRENT_DEVICE (-1)

/* A device with one library's kernels and embedded weights on it. Any number of threads may use it at once.
 */
struct ferrule_device {
  size_t struct_size;
  const char* name;
  void* context; /* the CUcontext or cl_context */
  void* queue;   /* under OpenCL, what a NULL stream stands for */
  int32_t index; /* CUDA's ordinal; under OpenCL, its place among all platforms' devices, with GPUs first */
};

typedef struct ferrule_device_info {
  size_t struct_size;
  const char* kind; /* "cuda" or "opencl" */
  /* Loads the driver, and sets the context's `device`. A CUDA device with an index uses its primary context,
   * as CUDA's runtime and OpenACC do. */
  ferrule_status (*open)(ferrule_context* context, int32_t index);
  /* NULL is allowed. Weights and state keep it open until they are released. */
  void (*close)(ferrule_device* device);

  /* For a caller that has no other use for the driver. Each uses the context's device and stream. */
  ferrule_status (*allocate)(ferrule_context* context, int64_t bytes, void** array);
  void (*release)(ferrule_device* device, void* array);
  /* These two wait for the copy. */
  ferrule_status (*upload)(ferrule_context* context, void* array, const void* from, int64_t bytes);
  ferrule_status (*download)(ferrule_context* context, void* to, const void* array, int64_t bytes);
  ferrule_status (*wait)(ferrule_context* context);

  /* Copy one array of the context's state to or from the host, and wait. The state's own `array` function
   * gives host memory that must stay true, so from then on each call copies the whole state, and waits. */
  ferrule_status (*read_state)(ferrule_context* context, int32_t index, void* to);
  ferrule_status (*write_state)(ferrule_context* context, int32_t index, const void* from);
} ferrule_device_info;

#ifdef __cplusplus
}
#endif

#endif /* FERRULE_DEVICE_H */
