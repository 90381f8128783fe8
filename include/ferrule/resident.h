/* The part of the C ABI for what outlasts a call: weights that lie apart from the code, and state. C99.
 *
 * A library NAME that has either exports `const ferrule_resident_info* NAME_resident(void)`, and its shared
 * form exports that as `ferrule_resident` too. Each function below is also exported, as NAME_weights_load,
 * NAME_state_save and so on. They use the C library; their context only receives the message of a failure.
 */
#ifndef FERRULE_RESIDENT_H
#define FERRULE_RESIDENT_H

#ifndef FERRULE_ABI_H /* A package's header carries the text of both. */
#include "ferrule/abi.h"
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Further values of ferrule_status. */
enum {
  FERRULE_BAD_FILE = 7, /* it cannot be read or written, is damaged, or holds other arrays */
  FERRULE_NO_MEMORY = 8
};

/* A set of weights never changes, so any number of threads may use it at once. */
typedef struct ferrule_weights_info {
  size_t struct_size;
  const ferrule_array_info* const* arrays;
  int32_t array_count;
  /* Reads a safetensors file that holds just these arrays. A failure leaves `*result` as it was. */
  ferrule_status (*load)(ferrule_context* context, const char* path, const ferrule_weights** result);
  /* The same from arrays in memory, which it copies. */
  ferrule_status (*create)(ferrule_context* context, const void* const* arrays,
                           const ferrule_weights** result);
  /* NULL is allowed. */
  void (*release)(const ferrule_weights* weights);
} ferrule_weights_info;

/* One call uses a state at a time. */
typedef struct ferrule_state_info {
  size_t struct_size;
  const ferrule_array_info* const* arrays;
  int32_t array_count;
  /* The new state has the initial values. */
  ferrule_status (*create)(ferrule_context* context, ferrule_state** result);
  /* NULL is allowed. */
  void (*release)(ferrule_state* state);
  void (*reset)(ferrule_state* state);
  /* An array's elements, to read or write between calls; they never move. NULL if there is no such array. */
  void* (*array)(ferrule_state* state, int32_t index);
  /* Writes a safetensors file, which appears whole or not at all. */
  ferrule_status (*save)(ferrule_context* context, const ferrule_state* state, const char* path);
  /* A failure leaves the state as it was. */
  ferrule_status (*restore)(ferrule_context* context, ferrule_state* state, const char* path);
} ferrule_state_info;

typedef struct ferrule_resident_info {
  size_t struct_size;
  const ferrule_weights_info* weights; /* NULL if they are embedded */
  const ferrule_state_info* state;     /* NULL if there is none */
} ferrule_resident_info;

#ifdef __cplusplus
}
#endif

#endif /* FERRULE_RESIDENT_H */
