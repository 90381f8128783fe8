/* The functions of ferrule_device_info that concern no state. The interface gives each its library's program.
 */
#include "device.h"

void* dlopen(const char* file, int flags);
void* dlsym(void* library, const char* name);
char* dlerror(void);
char* getenv(const char* name);
long strtol(const char* text, char** end, int base);
enum { RTLD_NOW = 2 };

/* A driver stays loaded, since its threads may outlive any device. */
ferrule_status ferrule_load_driver(struct device* device, ferrule_context* context, const char* library,
                                   const char* const* names, const char* advice) {
  void* loaded = dlopen(library, RTLD_NOW);
  if (loaded == NULL)
    return ferrule_refuse(context, FERRULE_NO_DEVICE, "there is no driver (%.300s); %s", dlerror(), advice);
  for (int i = 0; names[i] != NULL; ++i) {
    device->functions[i] = dlsym(loaded, names[i]);
    if (device->functions[i] == NULL)
      return ferrule_refuse(context, FERRULE_NO_DEVICE, "%s is too old, as it lacks %s; %s", library,
                            names[i], advice);
  }
  return FERRULE_OK;
}

ferrule_status ferrule_default_index(ferrule_context* context, int32_t* index) {
  const char* text = getenv("FERRULE_DEVICE");
  char* end = NULL;
  const long number = text != NULL ? strtol(text, &end, 10) : 0;
  if (number < 0 || number > INT32_MAX || (end != NULL && *end != 0))
    return ferrule_refuse(context, FERRULE_NO_DEVICE,
                          "FERRULE_DEVICE is '%.100s'; set it to a device's number, from 0", text);
  *index = (int32_t)number;
  return FERRULE_OK;
}

static ferrule_status check_context(ferrule_context* context) {
  if (context == NULL || context->struct_size < offsetof(ferrule_context, message) + FERRULE_MESSAGE_BYTES)
    return FERRULE_BAD_CONTEXT;
  if (context->struct_size >= offsetof(ferrule_context, host_arrays) + sizeof context->host_arrays)
    return FERRULE_OK;
  return ferrule_refuse(context, FERRULE_BAD_CONTEXT,
                        "this library runs on a GPU, and the context has no room for one; build the caller "
                        "with this package's header");
}

ferrule_status ferrule_enter(const struct program* program, ferrule_context* context) {
  const ferrule_status status = check_context(context);
  if (status != FERRULE_OK) return status;
  if (context->device == NULL || device_of(context)->program != program) {
    return ferrule_refuse(
        context, FERRULE_BAD_CONTEXT,
        "this library runs on a GPU; give the context a device that this library has opened");
  }
  return device_of(context)->driver->enter(context);
}

ferrule_status ferrule_leave(ferrule_context* context, ferrule_status status) {
  device_of(context)->driver->leave(context);
  return status;
}

ferrule_status ferrule_finish(ferrule_context* context, ferrule_status status) {
  if (status == FERRULE_OK) return device_of(context)->driver->wait(context);
  ferrule_context quiet = *context;
  device_of(context)->driver->wait(&quiet);
  return status;
}

ferrule_status ferrule_allocate(ferrule_context* context, int64_t bytes, void** array) {
  const struct device* device = device_of(context);
  const ferrule_status status = device->driver->allocate(context, bytes > 0 ? bytes : 1, array);
  if (status != FERRULE_NO_MEMORY) return status;
  return ferrule_refuse(context, status,
                        "%s has no room for %lld more bytes; free some of its memory, or use smaller sizes",
                        device->name, (long long)bytes);
}

ferrule_status ferrule_check_array(ferrule_context* context, const char* name, const void* array,
                                   int64_t bytes, struct location* location) {
  struct device* device = device_of(context);
  if (array == NULL || !device->driver->locate(device, array, location)) {
    return ferrule_refuse(context, FERRULE_BAD_ARRAY,
                          "the array '%.200s' is not in the memory of %.100s; pass a device array, or make "
                          "the call that takes host arrays (in C, set the context's host_arrays)",
                          name, device->name);
  }
  if (location->bytes >= (uint64_t)bytes) return FERRULE_OK;
  return ferrule_refuse(context, FERRULE_BAD_ARRAY,
                        "the array '%.200s' has %llu bytes on the device, but needs %lld", name,
                        (unsigned long long)location->bytes, (long long)bytes);
}

ferrule_status ferrule_follow_state(ferrule_context* context, const ferrule_state* state) {
  void* last = lodging_of(state)->stream;
  return last == context->stream ? FERRULE_OK : device_of(context)->driver->wait_for_other(context, last);
}

ferrule_status ferrule_mirror(ferrule_context* context, enum direction direction, const void* block) {
  const int64_t start = sizeof(struct block);
  const int64_t bytes = ((const struct block*)block)->bytes - start;
  void* memory = lodging_of(block)->memory;
  if (bytes == 0) return FERRULE_OK;
  return device_of(context)->driver->copy(context, direction, direction == TO_HOST ? (void*)block : memory,
                                          start, direction == TO_HOST ? memory : block, start, bytes);
}

void ferrule_device_release(const struct program* program, ferrule_device* device, void* array) {
  if (device == NULL || array == NULL) return;
  ferrule_context context = own_context((struct device*)device);
  if (ferrule_enter(program, &context) != FERRULE_OK) return;
  device_of(&context)->driver->release(device_of(&context), array);
  ferrule_leave(&context, FERRULE_OK);
}

void ferrule_device_close(const struct program* program, ferrule_device* device) {
  struct device* own = (struct device*)device;
  if (own == NULL || own->program != program || __atomic_sub_fetch(&own->references, 1, __ATOMIC_ACQ_REL) > 0)
    return;
  for (int64_t i = 0; i < own->staged_count; ++i)
    ferrule_device_release(program, device, own->staged[i].array);
  ferrule_device_release(program, device, own->data);
  own->driver->close(own);
  free(own->staged);
  free(own);
}

static ferrule_status upload_data(const struct program* program, ferrule_context* context) {
  struct device* device = device_of(context);
  ferrule_status status = ferrule_enter(program, context);
  if (status != FERRULE_OK) return status;
  status = ferrule_allocate(context, program->data_bytes, &device->data);
  if (status == FERRULE_OK && program->data_bytes > 0)
    status = device->driver->copy(context, TO_DEVICE, device->data, 0, program->data, 0, program->data_bytes);
  return ferrule_leave(context, ferrule_finish(context, status));
}

ferrule_status ferrule_device_open(const struct program* program, ferrule_context* context, int32_t index) {
  ferrule_status status = check_context(context);
  if (status != FERRULE_OK) return status;
  struct device* device = calloc(1, sizeof *device + (size_t)program->kernel_count * sizeof(void*));
  if (device == NULL) return ferrule_refuse(context, FERRULE_NO_MEMORY, "there is no memory for a device");
  device->seen.struct_size = sizeof device->seen;
  device->seen.name = device->name;
  device->program = program;
  device->driver = program->driver();
  device->references = 1;
  device->kernels = (void**)(device + 1);
  ferrule_device* const before = context->device;
  context->device = &device->seen;
  status = device->driver->open(device, context, index);
  if (status == FERRULE_OK) status = upload_data(program, context);
  if (status == FERRULE_OK) return status;
  context->device = before;
  ferrule_device_close(program, &device->seen);
  return status;
}

ferrule_status ferrule_device_allocate(const struct program* program, ferrule_context* context, int64_t bytes,
                                       void** array) {
  const ferrule_status status = ferrule_enter(program, context);
  if (status != FERRULE_OK) return status;
  if (array == NULL || bytes < 0)
    return ferrule_leave(context,
                         ferrule_refuse(context, FERRULE_BAD_ARRAY,
                                        "the length is negative, or the place for the result is NULL"));
  return ferrule_leave(context, ferrule_allocate(context, bytes, array));
}

static ferrule_status transfer(const struct program* program, ferrule_context* context,
                               enum direction direction, void* to, const void* from, int64_t bytes) {
  ferrule_status status = ferrule_enter(program, context);
  if (status != FERRULE_OK || bytes == 0)
    return status == FERRULE_OK ? ferrule_leave(context, status) : status;
  struct location location;
  status = bytes < 0 || to == NULL || from == NULL
               ? ferrule_refuse(context, FERRULE_BAD_ARRAY, "the length is negative, or an array is NULL")
               : ferrule_check_array(context, "array", direction == TO_HOST ? from : to, bytes, &location);
  if (status == FERRULE_OK)
    status =
        ferrule_finish(context, device_of(context)->driver->copy(context, direction, to, 0, from, 0, bytes));
  return ferrule_leave(context, status);
}

ferrule_status ferrule_device_upload(const struct program* program, ferrule_context* context, void* array,
                                     const void* from, int64_t bytes) {
  return transfer(program, context, TO_DEVICE, array, from, bytes);
}

ferrule_status ferrule_device_download(const struct program* program, ferrule_context* context, void* to,
                                       const void* array, int64_t bytes) {
  return transfer(program, context, TO_HOST, to, array, bytes);
}

ferrule_status ferrule_device_wait(const struct program* program, ferrule_context* context) {
  const ferrule_status status = ferrule_enter(program, context);
  return status == FERRULE_OK ? ferrule_leave(context, ferrule_finish(context, status)) : status;
}
