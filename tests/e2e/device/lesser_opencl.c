/* Stands in front of an OpenCL driver, and denies that its device has the fact that DENIED numbers. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdlib.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
cl_int clGetDeviceInfo(cl_device_id device, cl_device_info fact, size_t size, void* value, size_t* written) {
  const char* denied = getenv("DENIED");
  if (denied != NULL && fact == strtoul(denied, NULL, 0)) return CL_INVALID_VALUE;
  return ((__typeof__(&clGetDeviceInfo))dlsym(RTLD_NEXT, "clGetDeviceInfo"))(device, fact, size, value,
                                                                             written);
}
