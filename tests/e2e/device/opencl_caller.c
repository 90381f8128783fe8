/* Calls a package on an OpenCL program's own queue and buffers. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "checks.h"

enum { FAR = 4096 };

static float* part_of(cl_mem whole, size_t origin, size_t size) {
  const cl_buffer_region region = {origin, size};
  return (float*)clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL);
}

int main(void) {
  cl_platform_id platform = NULL;
  cl_device_id device = NULL;
  CHECK(clGetPlatformIDs(1, &platform, NULL) == 0 &&
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) == 0);
  cl_context own = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_context other = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  const size_t bytes = (size_t)net_main_workspace_bytes(N);
  ferrule_context_init(&context, clCreateBuffer(own, 0, bytes, NULL, NULL), bytes);
  context.stream = clCreateCommandQueue(own, device, 0, NULL);
  CHECK(net_device_open(&context, FERRULE_CURRENT_DEVICE) == FERRULE_OK && context.device->context == own);

  cl_mem whole = clCreateBuffer(own, 0, FAR + sizeof host, NULL, NULL);
  float* x = part_of(whole, 0, sizeof host);
  float* y = part_of(whole, FAR, sizeof host);
  fill(x);
  CHECK(net_main(&context, N, x, y) == FERRULE_OK);
  expect_one_step(y);
  CHECK(net_main(&context, N, x, x) == FERRULE_OK);
  expect_one_step(x);

  REFUSED(net_main(&context, N, host, y), FERRULE_BAD_ARRAY, "'x' is not in the memory of");
  REFUSED(net_main(&context, N, (float*)clCreateBuffer(other, 0, sizeof host, NULL, NULL), y),
          FERRULE_BAD_ARRAY, "'x' is not in the memory of");
  REFUSED(net_main(&context, N, x, part_of(whole, FAR, 8)), FERRULE_BAD_ARRAY, "'y' has 8 bytes");
  REFUSED(net_main(&context, N, x, part_of(whole, FAR / 4, sizeof host)), FERRULE_OVERLAP,
          "'y' overlaps 'x'");
  REFUSED(net_main(&context, N, x, (float*)whole), FERRULE_OVERLAP, "pass that very buffer");
  void* huge = NULL;
  REFUSED(net_device_allocate(&context, INT64_MAX / 2, &huge), FERRULE_NO_MEMORY, "has no room");
  context.stream = clCreateCommandQueue(own, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
  REFUSED(net_main(&context, N, x, y), FERRULE_BAD_CONTEXT, "in-order queue");
  net_device_close(context.device);
  return 0;
}
