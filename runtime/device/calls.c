/* A call of a library for a GPU: what comes before and after its body, and what the body asks for. */
#include "../checks.h"
#include "device.h"

int64_t ferrule_ticks(void);

struct call {
  struct arrays arrays;
  int count;        /* of the arrays that lie on the device; the findings follow them */
  void** handles;   /* room for one of each array, and for the workspace */
  void** addresses; /* likewise */
  body_function* body;
  const int64_t* sizes;
};

static int64_t workspace_bytes(const struct call* call) {
  return call->arrays.bytes[call->arrays.info->input_count + call->arrays.info->output_count];
}

static ferrule_status run_body(const struct call* call, ferrule_context* context, const void* const* inputs,
                               void* const* outputs, void* workspace) {
  return call->body(context, call->sizes, inputs, outputs,
                    device_of(context)->driver->has_addresses ? aligned_workspace(workspace) : workspace);
}

/* Gives the `i`-th array a number that overlaps another's just where the arrays do, even if they are handles.
 */
static ferrule_status find_address(const struct call* call, ferrule_context* context, int i, const char* name,
                                   const void* array, int64_t bytes) {
  struct location location = {NULL, 0, 0};
  const ferrule_status status =
      bytes > 0 ? ferrule_check_array(context, name, array, bytes, &location) : FERRULE_OK;
  call->handles[i] = (void*)location.root;
  uint64_t first = 0;
  while (location.root != NULL && call->handles[first] != location.root) ++first;
  const uint64_t number = location.offset + (location.root != NULL ? (first + 1) << 48 : 0);
  call->addresses[i] = (void*)number; /* NOLINT(performance-no-int-to-ptr) */
  /* The body tells that an output is an input by their handles. */
  const bool is_output = i >= call->arrays.info->input_count && i < call->count;
  for (int other = (int)first; status == FERRULE_OK && is_output && location.root != NULL && other < i;
       ++other) {
    if (call->addresses[other] == call->addresses[i] && address(call->arrays, other) != array)
      return ferrule_refuse(context, FERRULE_OVERLAP,
                            "the output '%.300s' is another buffer's memory; pass that very buffer", name);
  }
  return status;
}

static ferrule_status call_with_device_arrays(const struct call* call, ferrule_context* context) {
  const struct arrays given = call->arrays;
  const int all = given.info->input_count + given.info->output_count;
  ferrule_status status = check_workspace(context, workspace_bytes(call));
  for (int i = 0; status == FERRULE_OK && i < call->count; ++i)
    status = find_address(call, context, i, info_of(given, i)->name, address(given, i), given.bytes[i]);
  for (int i = call->count; i < all; ++i) call->handles[i] = call->addresses[i] = (void*)address(given, i);
  if (status == FERRULE_OK)
    status = find_address(call, context, all, "workspace", context->workspace, workspace_bytes(call));
  const struct arrays found = {given.info, (const void* const*)call->addresses,
                               call->addresses + given.info->input_count, given.bytes};
  if (status == FERRULE_OK) status = check_arrays(context, found, call->addresses[all]);
  if (status != FERRULE_OK) return status;
  /* An empty array may be anything, which a driver must not see. */
  for (int i = 0; i < all; ++i) call->handles[i] = given.bytes[i] > 0 ? (void*)address(given, i) : NULL;
  return run_body(call, context, (const void* const*)call->handles, call->handles + given.info->input_count,
                  context->workspace);
}

/* The device's `i`-th staging array, made long enough. */
static ferrule_status stage(ferrule_context* context, int i, int64_t bytes, void** array) {
  struct device* device = device_of(context);
  if (i >= device->staged_count) {
    struct staged* more = calloc(2 * (size_t)i + 2, sizeof *more);
    if (more == NULL) return ferrule_refuse(context, FERRULE_NO_MEMORY, "there is no memory for a call");
    if (device->staged != NULL) memcpy(more, device->staged, (size_t)device->staged_count * sizeof *more);
    free(device->staged);
    device->staged = more;
    device->staged_count = 2 * (int64_t)i + 2;
  }
  struct staged* staged = &device->staged[i];
  if (staged->bytes < bytes) {
    if (staged->array != NULL) device->driver->release(device, staged->array);
    *staged = (struct staged){NULL, 0};
    const ferrule_status status = ferrule_allocate(context, bytes, &staged->array);
    if (status != FERRULE_OK) return status;
    staged->bytes = bytes;
  }
  *array = staged->array;
  return FERRULE_OK;
}

static ferrule_status call_with_host_arrays(const struct call* call, ferrule_context* context) {
  struct device* device = device_of(context);
  const struct arrays given = call->arrays;
  const int first_output = given.info->input_count;
  ferrule_status status = check_arrays(context, given, NULL);
  if (status != FERRULE_OK) return status;
  pthread_mutex_lock(&device->staging);
  void* workspace = NULL;
  status = stage(context, 0, workspace_bytes(call), &workspace);
  for (int i = 0; status == FERRULE_OK && i < call->count; ++i) {
    status = stage(context, 1 + i, given.bytes[i], &call->handles[i]);
    if (status == FERRULE_OK && i < first_output && given.bytes[i] > 0)
      status =
          device->driver->copy(context, TO_DEVICE, call->handles[i], 0, address(given, i), 0, given.bytes[i]);
  }
  for (int i = call->count; i < first_output + given.info->output_count; ++i)
    call->handles[i] = (void*)address(given, i);
  if (status == FERRULE_OK)
    status =
        run_body(call, context, (const void* const*)call->handles, call->handles + first_output, workspace);
  for (int i = first_output; status == FERRULE_OK && i < call->count; ++i) {
    if (given.bytes[i] > 0)
      status = device->driver->copy(context, TO_HOST, (void*)address(given, i), 0, call->handles[i], 0,
                                    given.bytes[i]);
  }
  status = ferrule_finish(context, status);
  pthread_mutex_unlock(&device->staging);
  return status;
}

/* A call with device arrays must not wait, so its caller orders the streams. */
static ferrule_status take_state(ferrule_context* context) {
  struct lodging* lodging = lodging_of(context->state);
  const ferrule_status status =
      context->host_arrays ? ferrule_follow_state(context, context->state) : FERRULE_OK;
  if (status != FERRULE_OK || lodging->stream == context->stream) return status;
  lodging->device->driver->keep(lodging->device, context->stream, lodging->stream);
  lodging->stream = context->stream;
  return FERRULE_OK;
}

static ferrule_status run(const struct call* call, const struct residents* residents,
                          ferrule_context* context) {
  const struct device* device = device_of(context);
  if ((residents->has_weights && lodging_of(context->weights)->device != device) ||
      (residents->uses_state && lodging_of(context->state)->device != device))
    return ferrule_refuse(context, FERRULE_BAD_CONTEXT,
                          "the weights or the state were made with another device than the context's");
  ferrule_status status = check_lengths(context, call->arrays);
  if (status != FERRULE_OK || (written_bits(call->arrays) == 0 && !residents->uses_state)) return status;
  if (residents->uses_state) status = take_state(context);
  const bool mirrors = residents->uses_state && lodging_of(context->state)->is_mirrored;
  if (mirrors && status == FERRULE_OK) status = ferrule_mirror(context, TO_DEVICE, context->state);
  if (status == FERRULE_OK)
    status =
        context->host_arrays ? call_with_host_arrays(call, context) : call_with_device_arrays(call, context);
  if (mirrors && status == FERRULE_OK) status = ferrule_mirror(context, TO_HOST, context->state);
  return mirrors ? ferrule_finish(context, status) : status;
}

/* `bytes` has room for six numbers for each array, and three more. */
ferrule_status ferrule_device_call(const struct program* program, const ferrule_function_info* info,
                                   measure_function* measure, int64_t* bytes, body_function* body, int level,
                                   const struct residents* residents, ferrule_context* context,
                                   const int64_t* sizes, const void* const* inputs, void* const* outputs) {
  ferrule_status status = ferrule_enter(program, context);
  if (status != FERRULE_OK) return status;
  status = check_call(context, info, level, residents, sizes);
  if (status != FERRULE_OK) return ferrule_leave(context, status);
  measure(sizes, bytes);
  const int64_t count = info->input_count + info->output_count;
  const struct call call = {{info, inputs, outputs, bytes},
                            (int)count - residents->findings,
                            (void**)(bytes + 4 * count + 1),
                            (void**)(bytes + 5 * count + 2),
                            body,
                            sizes};
  return ferrule_leave(context, run(&call, residents, context));
}

/* What the body calls; see src/lower/device/. */

void* ferrule_device_data(const ferrule_context* context) { return device_of(context)->data; }
void* ferrule_device_weights(const ferrule_context* context) { return lodging_of(context->weights)->memory; }
void* ferrule_device_state(const ferrule_context* context) { return lodging_of(context->state)->memory; }

ferrule_status ferrule_launch(ferrule_context* context, int64_t kernel, int64_t blocks, int64_t* arguments) {
  return blocks > 0 ? device_of(context)->driver->launch(context, kernel, blocks, arguments) : FERRULE_OK;
}

/* A profile's counters lie in a workspace on the host. */
ferrule_status ferrule_timed_launch(ferrule_context* context, int64_t kernel, int64_t blocks,
                                    int64_t* arguments, int64_t counter, int64_t flops) {
  ferrule_status status = ferrule_finish(context, FERRULE_OK);
  const int64_t start = ferrule_ticks();
  if (status == FERRULE_OK)
    status = ferrule_finish(context, ferrule_launch(context, kernel, blocks, arguments));
  int64_t* counters = (int64_t*)aligned_workspace(context->workspace) + counter;
  counters[0] += ferrule_ticks() - start;
  counters[1] += 1;
  counters[2] += flops;
  return status;
}

ferrule_status ferrule_device_copy(ferrule_context* context, void* to, int64_t to_offset, const void* from,
                                   int64_t from_offset, int64_t bytes) {
  if (bytes <= 0 || (to == from && to_offset == from_offset)) return FERRULE_OK;
  return device_of(context)->driver->copy(context, WITHIN_DEVICE, to, to_offset, from, from_offset, bytes);
}

ferrule_status ferrule_device_fetch(ferrule_context* context, void* to, const void* from, int64_t offset,
                                    int64_t bytes) {
  return ferrule_finish(context,
                        device_of(context)->driver->copy(context, TO_HOST, to, 0, from, offset, bytes));
}

/* If the input is also an output, copies it into the workspace, and makes it NULL. */
ferrule_status ferrule_device_spare(ferrule_context* context, const void** input, void* const* outputs,
                                    int64_t count, void* workspace, int64_t offset, int64_t bytes) {
  const void* given = *input;
  int64_t i = 0;
  while (i < count && outputs[i] != given) ++i;
  if (i == count) return FERRULE_OK;
  *input = NULL;
  return ferrule_device_copy(context, workspace, offset, given, 0, bytes);
}
