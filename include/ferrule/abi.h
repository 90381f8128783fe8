/* The C ABI of every library that Ferrule compiles. C99; needs nothing else.
 *
 * A library called NAME exports, for each function F (the model itself is `main`):
 *
 *   ferrule_status NAME_F(ferrule_context*, int64_t size..., const T* input..., T* output...);
 *   int64_t        NAME_F_workspace_bytes(int64_t size...);
 *
 * and once `const ferrule_library_info* NAME_library(void)`. The shared library also exports that function
 * as `ferrule_library`, for loaders that do not know NAME.
 *
 * Arrays are dense and row-major, at their element's natural alignment; an empty one may be NULL. An output
 * may be the very buffer of an input (same address, same length). Any other overlap with an output or with
 * the workspace is refused.
 *
 * Structures only ever grow at their end and begin with their own size. Codes are never renumbered.
 */
#ifndef FERRULE_ABI_H
#define FERRULE_ABI_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Changes only if a loader written for an earlier value could misread a library. */
#define FERRULE_ABI_VERSION 1

/* The largest value of a size variable. */
#define FERRULE_MAX_SIZE INT32_MAX

#define FERRULE_MESSAGE_BYTES 512

/* The context has `cancel`. Of the copies of this header that a file includes, the first one counts. */
#define FERRULE_HAS_CANCEL 1
/* Likewise, it has `device` and what follows that. */
#define FERRULE_HAS_DEVICE 1

/* Among the `dims` of an output, an extent that depends on the inputs' values. The buffer must have room for
 * the upper bound, which dims_from_sizes gives. A call writes each such extent to the context's
 * `output_sizes`, in order of output and axis; the array then lies dense at the start of its buffer. */
#define FERRULE_EXTENT_FROM_DATA (-2)

typedef int32_t ferrule_status;
enum {
  FERRULE_OK = 0,
  FERRULE_BAD_CONTEXT = 1,          /* NULL, not initialised, or asks for something this library lacks */
  FERRULE_BAD_SIZE = 2,             /* negative, too large, or against one of the model's constraints */
  FERRULE_BAD_ARRAY = 3,            /* NULL or misaligned */
  FERRULE_OVERLAP = 4,              /* an output or the workspace overlaps another array */
  FERRULE_SMALL_WORKSPACE = 5,      /* shorter than NAME_F_workspace_bytes() */
  FERRULE_UNSUPPORTED_CPU = 6,      /* this CPU lacks instructions that the library uses */
  FERRULE_TOO_MANY_ITERATIONS = 16, /* a loop reached the bound that the library was compiled with */
  FERRULE_CANCELLED = 17,           /* by the context's `cancel` */
  FERRULE_CHECK_FAILED = 18         /* the model's own check of its data; the message is the model's */
};

typedef int32_t ferrule_type;
enum {
  FERRULE_BOOL = 1, /* one byte; any value but 0 is true on input, and outputs hold 0 or 1 */
  FERRULE_I8 = 2,
  FERRULE_I16 = 3,
  FERRULE_I32 = 4,
  FERRULE_I64 = 5,
  FERRULE_U8 = 6,
  FERRULE_U16 = 7,
  FERRULE_U32 = 8,
  FERRULE_U64 = 9,
  FERRULE_F16 = 10,
  FERRULE_BF16 = 11,
  FERRULE_F32 = 12,
  FERRULE_F64 = 13,
  FERRULE_C64 = 14, /* a real and an imaginary float */
  FERRULE_C128 = 15
};

/* Opaque: an immutable set of weights, and the values that stay resident between calls. */
typedef struct ferrule_weights ferrule_weights;
typedef struct ferrule_state ferrule_state;
/* See ferrule/device.h. */
typedef struct ferrule_device ferrule_device;

/* The host's threads. A library compiled for one thread never uses them. */
typedef struct ferrule_executor {
  size_t struct_size;
  void* self;
  /* Calls task(closure, i) once for each i in [0, count), in any order and on any threads, then returns. */
  void (*parallel_for)(void* self, int64_t count, void (*task)(void* closure, int64_t i), void* closure);
} ferrule_executor;

/* Everything a call needs besides its arguments. It is the caller's; one call uses it at a time. */
typedef struct ferrule_context {
  size_t struct_size;
  void* workspace; /* scratch memory at any alignment; nothing in it lasts between calls */
  size_t workspace_bytes;
  const ferrule_weights* weights;   /* NULL: the weights embedded in the library */
  ferrule_state* state;             /* NULL for a function with no resident state */
  const ferrule_executor* executor; /* NULL: the library's default */
  int64_t* output_sizes;            /* receives the sizes that depend on data, for a function that has any */
  size_t output_sizes_count;
  char message[FERRULE_MESSAGE_BYTES]; /* why the last failed call failed; untouched by a success */
  /* NULL, or a flag that any thread or signal handler may set. While it is not 0, a loop whose count depends
   * on data fails the call at its next turn. The outputs and the state are then half-written. */
  const volatile int32_t* cancel;
  /* Only a library for a GPU reads the rest; see ferrule/device.h. */
  ferrule_device* device;
  void* stream;
  int32_t host_arrays;
} ferrule_context;

static inline void ferrule_context_init(ferrule_context* context, void* workspace, size_t workspace_bytes) {
  unsigned char* bytes = (unsigned char*)context;
  size_t i;
  for (i = 0; i < sizeof *context; ++i) bytes[i] = 0;
  context->struct_size = sizeof *context;
  context->workspace = workspace;
  context->workspace_bytes = workspace_bytes;
}

typedef struct ferrule_array_info {
  size_t struct_size;
  const char* name; /* UTF-8, as the model has it */
  ferrule_type type;
  int32_t rank;
  const int64_t* dims;         /* -1 where the extent depends on size variables */
  const char* const* dim_text; /* each extent for people to read: "10", "2*n" */
} ferrule_array_info;

typedef struct ferrule_function_info {
  size_t struct_size;
  const char* name;
  const char* const* size_names;
  const ferrule_array_info* const* inputs;
  const ferrule_array_info* const* outputs;
  int32_t size_count;
  int32_t input_count;
  int32_t output_count;
  /* NAME_F, with its arguments in arrays. */
  ferrule_status (*call)(ferrule_context* context, const int64_t* sizes, const void* const* inputs,
                         void* const* outputs);
  /* NAME_F_workspace_bytes: -1 if a size is negative or too large. */
  int64_t (*workspace_bytes)(const int64_t* sizes);
  /* Writes the extents of all inputs and then of all outputs, one after another. For sizes that
   * workspace_bytes accepts. */
  void (*dims_from_sizes)(const int64_t* sizes, int64_t* dims);
  /* Solves for the size variables, given the extents of all inputs, one after another. It checks nothing:
   * compare the extents with those that dims_from_sizes gives back. */
  void (*sizes_from_dims)(const int64_t* input_dims, int64_t* sizes);
} ferrule_function_info;

typedef struct ferrule_library_info {
  size_t struct_size;
  int32_t abi_version;
  int32_t function_count;
  const ferrule_function_info* const* functions;
  const char* name;
  const char* target;
} ferrule_library_info;

#ifdef __cplusplus
}
#endif

#endif /* FERRULE_ABI_H */
