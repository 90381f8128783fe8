/* What the files of this folder share. They are the host's side of a library for a GPU, on Linux. */
#ifndef FERRULE_RUNTIME_DEVICE_DEVICE_H
#define FERRULE_RUNTIME_DEVICE_DEVICE_H

#include "../blocks.h"
#include "ferrule/device.h"

/* src/lower/interface/device.cpp writes these two. */
struct kernel {
  const char* name;
  int32_t block_threads;
  int32_t argument_count; /* each has eight bytes */
  int64_t shared_bytes;   /* if not 0, OpenCL takes that memory as one more argument */
};

struct program {
  const struct driver* (*driver)(void);
  const char* text; /* PTX or OpenCL C */
  const struct kernel* kernels;
  int64_t kernel_count;
  const void* data;
  int64_t data_bytes;
  int32_t needs_doubles;
};

/* All zeros is an unlocked pthread_mutex_t. */
struct mutex {
  int64_t words[8];
};
int pthread_mutex_lock(struct mutex* mutex);
int pthread_mutex_unlock(struct mutex* mutex);

/* Device memory that stands in for one of a caller's host arrays. */
struct staged {
  void* array;
  int64_t bytes;
};

enum { MOST_DRIVER_FUNCTIONS = 32 };

struct device {
  ferrule_device seen;
  const struct program* program;
  const struct driver* driver;
  int32_t references;
  void* functions[MOST_DRIVER_FUNCTIONS]; /* the driver's */
  void* own; /* OpenCL's cl_device_id; under CUDA, not NULL for a primary context */
  void* module;
  void** kernels;
  void* data;
  struct mutex launching;
  struct mutex staging;
  struct staged* staged;
  int64_t staged_count;
  char name[256];
};

/* Where a device array lies. Two with one root overlap if their ranges do. */
struct location {
  const void* root;
  uint64_t offset;
  uint64_t bytes; /* that follow it in its allocation */
};

enum direction { TO_DEVICE, TO_HOST, WITHIN_DEVICE };

/* Each function but `open` and `close` runs between `enter` and `leave`, with the context's device. */
struct driver {
  /* After a failure, `close` undoes what it has done. */
  ferrule_status (*open)(struct device* device, ferrule_context* context, int32_t index);
  void (*close)(struct device* device);
  ferrule_status (*enter)(ferrule_context* context);
  void (*leave)(ferrule_context* context);

  ferrule_status (*allocate)(ferrule_context* context, int64_t bytes, void** array);
  void (*release)(struct device* device, void* array);
  /* False if it is no array of this device. */
  bool (*locate)(struct device* device, const void* array, struct location* location);
  /* Host memory must stay as it is until `wait`. */
  ferrule_status (*copy)(ferrule_context* context, enum direction direction, void* to, int64_t to_offset,
                         const void* from, int64_t from_offset, int64_t bytes);
  ferrule_status (*launch)(ferrule_context* context, int64_t kernel, int64_t blocks, int64_t* arguments);
  ferrule_status (*wait)(ferrule_context* context);
  /* Like `wait`, for another stream that `keep` was given. Its owner may have destroyed that. */
  ferrule_status (*wait_for_other)(ferrule_context* context, void* stream);
  void (*keep)(struct device* device, void* stream, void* in_place_of);
  bool has_addresses; /* An array is an address, to which one can add. */
};

/* It fills the header of a set of weights or a state from `allocation` on. Their arrays lie in `memory` at
 * the offsets that they have in the block. */
struct lodging {
  struct device* device;
  void* memory;
  void* stream;        /* of a state's last call */
  int64_t is_mirrored; /* The block on the host must be kept true. */
};

static inline struct lodging* lodging_of(const void* block) {
  return (struct lodging*)&((struct block*)block)->allocation;
}
static inline struct device* device_of(const ferrule_context* context) {
  return (struct device*)context->device;
}

/* In devices.c. */

/* Fills in `device->functions`. The names end with NULL. */
ferrule_status ferrule_load_driver(struct device* device, ferrule_context* context, const char* library,
                                   const char* const* names, const char* advice);
/* The index for FERRULE_CURRENT_DEVICE when the caller has none. */
ferrule_status ferrule_default_index(ferrule_context* context, int32_t* index);
/* Checks that the context has a device of this program, and enters that. */
ferrule_status ferrule_enter(const struct program* program, ferrule_context* context);
/* Returns `status`. */
ferrule_status ferrule_leave(ferrule_context* context, ferrule_status status);
/* Waits, even after a failure, and returns the first. */
ferrule_status ferrule_finish(ferrule_context* context, ferrule_status status);
/* Of so many bytes, or at least one. */
ferrule_status ferrule_allocate(ferrule_context* context, int64_t bytes, void** array);
ferrule_status ferrule_check_array(ferrule_context* context, const char* name, const void* array,
                                   int64_t bytes, struct location* location);
/* Between a block on the host and the same offset of its memory. It does not wait. */
ferrule_status ferrule_mirror(ferrule_context* context, enum direction direction, const void* block);
/* Waits for the state's last call, unless the context's stream follows that anyway. */
ferrule_status ferrule_follow_state(ferrule_context* context, const ferrule_state* state);
void ferrule_device_release(const struct program* program, ferrule_device* device, void* array);
void ferrule_device_close(const struct program* program, ferrule_device* device);

/* For a function that is given none. */
static inline ferrule_context own_context(struct device* device) {
  ferrule_context context;
  ferrule_context_init(&context, NULL, 0);
  context.device = &device->seen;
  return context;
}

#endif
