/* Calls a package between a CUDA program's own work: in its context, on its stream, and in a graph. */
#include "checks.h"

int cuInit(unsigned flags);
int cuCtxCreate_v2(void** context, unsigned flags, int device);
int cuCtxGetCurrent(void** context);
int cuMemAlloc_v2(float** array, size_t bytes);
int cuStreamCreate(void** stream, unsigned flags);
int cuStreamBeginCapture_v2(void* stream, int mode);
int cuStreamEndCapture(void* stream, void** graph);
int cuGraphInstantiateWithFlags(void** ready, void* graph, unsigned long long flags);
int cuGraphLaunch(void* ready, void* stream);
int64_t ferrule_stand_in_count(const char* what);

static int64_t waits_and_allocations(void) {
  return ferrule_stand_in_count("waits") + ferrule_stand_in_count("allocations") +
         ferrule_stand_in_count("uploads") + ferrule_stand_in_count("downloads");
}

static void capture_in_place(float* x) {
  void* graph = NULL;
  void* ready = NULL;
  fill(x);
  CHECK(cuStreamBeginCapture_v2(context.stream, 0) == 0);
  CHECK(net_main(&context, N, x, x) == FERRULE_OK);
  REFUSED(net_device_wait(&context), FERRULE_BAD_CONTEXT, "cannot capture");
  CHECK(cuStreamEndCapture(context.stream, &graph) == 0 &&
        cuGraphInstantiateWithFlags(&ready, graph, 0) == 0);
  CHECK(cuGraphLaunch(ready, context.stream) == 0);
  expect_one_step(x);
}

int main(void) {
  void* own = NULL;
  void* current = NULL;
  float* x = NULL;
  float* y = NULL;
  float* workspace = NULL;
  const size_t bytes = (size_t)net_main_workspace_bytes(N);
  CHECK(cuInit(0) == 0 && cuCtxCreate_v2(&own, 0, 0) == 0);
  CHECK(cuMemAlloc_v2(&x, sizeof host) == 0 && cuMemAlloc_v2(&y, sizeof host) == 0 &&
        cuMemAlloc_v2(&workspace, bytes + 4) == 0);
  ferrule_context_init(&context, workspace + 1, bytes);
  REFUSED(net_main(&context, N, x, y), FERRULE_BAD_CONTEXT, "give the context a device");
  CHECK(cuStreamCreate(&context.stream, 1) == 0);
  CHECK(net_device_open(&context, FERRULE_CURRENT_DEVICE) == FERRULE_OK);
  CHECK(context.device->context == own && ferrule_stand_in_count("retained") == 0);

  fill(x);
  const int64_t before = waits_and_allocations();
  CHECK(net_main(&context, N, x, y) == FERRULE_OK);
  CHECK(waits_and_allocations() == before && ferrule_stand_in_count("launches") == 1 &&
        ferrule_stand_in_count("copies") == 0);
  expect_one_step(y);
  capture_in_place(x);

  REFUSED(net_main(&context, N, host, y), FERRULE_BAD_ARRAY, "'x' is not in the memory of");
  REFUSED(net_main(&context, N, x, y + 1), FERRULE_BAD_ARRAY,
          "'y' has 1196 bytes on the device, but needs 1200");
  REFUSED(net_main(&context, N / 2, x, x + 1), FERRULE_OVERLAP, "'y' overlaps 'x'");
  context.workspace = host;
  REFUSED(net_main(&context, N / 2, x, y), FERRULE_BAD_ARRAY, "'workspace' is not in the memory of");
  context.struct_size = offsetof(ferrule_context, device);
  REFUSED(net_main(&context, N, x, y), FERRULE_BAD_CONTEXT, "no room");
  context.struct_size = sizeof context;
  net_device_close(context.device);

  /* A device with an index has its primary context, whichever is current. */
  context.stream = NULL;
  CHECK(net_device_open(&context, 0) == FERRULE_OK && context.device->context != own);
  CHECK(cuCtxGetCurrent(&current) == 0 && current == own && ferrule_stand_in_count("retained") == 1);
  net_device_close(context.device);
  CHECK(ferrule_stand_in_count("retained") == 0 && ferrule_stand_in_count("live_modules") == 0);
  return 0;
}
