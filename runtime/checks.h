/* What a call checks before the compiled body, on a CPU or for a GPU. */
#ifndef FERRULE_RUNTIME_CHECKS_H
#define FERRULE_RUNTIME_CHECKS_H

#include "block_header.h"
#include "ferrule/abi.h"

enum { ALIGNMENT = 64, FIRST_CONTEXT_BYTES = offsetof(ferrule_context, message) + FERRULE_MESSAGE_BYTES };

/* Above this, sorting the arrays beats comparing all pairs. */
enum { FEW_ARRAYS = 12 };

typedef void measure_function(const int64_t* sizes, int64_t* bytes);
typedef ferrule_status body_function(ferrule_context* context, const int64_t* sizes,
                                     const void* const* inputs, void* const* outputs, void* workspace);

/* In messages.c. `%` in `text` stands for `first`, then for `second`; `{0}` and `{1}` for the numbers. */
FERRULE_CALLED RARE ferrule_status ferrule_fail(ferrule_context* context, ferrule_status status,
                                                const char* text, const char* first, const char* second,
                                                int64_t number, int64_t other_number);

#ifdef FERRULE_SOURCE
/* The user's C compiler chooses the instructions. */
INLINED int cpu_has_level(int level) { return level >= 0; }
INLINED ferrule_status refuse_level(ferrule_context* context, int level) {
  (void)context;
  (void)level;
  return FERRULE_UNSUPPORTED_CPU;
}
#else
#include "known_level.h"
#endif

INLINED int is_valid_size(int64_t size) { return (uint64_t)size <= FERRULE_MAX_SIZE; }

INLINED int overlap(const void* a, int64_t a_bytes, const void* b, int64_t b_bytes) {
  const uintptr_t x = (uintptr_t)a;
  const uintptr_t y = (uintptr_t)b;
  return UNLIKELY((x < y + (uintptr_t)b_bytes) & (y < x + (uintptr_t)a_bytes)) && a_bytes != 0 &&
         b_bytes != 0;
}

INLINED uintptr_t alignment_of(ferrule_type type) {
  switch (type) {
    case FERRULE_BOOL:
    case FERRULE_I8:
    case FERRULE_U8: return 1;
    case FERRULE_I16:
    case FERRULE_U16:
    case FERRULE_F16:
    case FERRULE_BF16: return 2;
    case FERRULE_I32:
    case FERRULE_U32:
    case FERRULE_F32:
    case FERRULE_C64: return 4;
    default: return 8;
  }
}

/* The arrays are numbered through the inputs and on through the outputs. */
struct arrays {
  const ferrule_function_info* info;
  const void* const* inputs;
  void* const* outputs;
  int64_t* bytes; /* their lengths and the workspace's, then room for a span for each */
};

INLINED const void* address(struct arrays arrays, int i) {
  return i < arrays.info->input_count ? arrays.inputs[i] : arrays.outputs[i - arrays.info->input_count];
}

INLINED const ferrule_array_info* info_of(struct arrays arrays, int i) {
  const ferrule_function_info* info = arrays.info;
  return i < info->input_count ? info->inputs[i] : info->outputs[i - info->input_count];
}

struct span {
  uintptr_t begin;
  uintptr_t end;
  int written;
};

/* A quick proof for many arrays, by sorting them. The spans are not empty. */
OUT_OF_LINE int are_apart(struct span* spans, int count) {
  int gap = 1;
  while (gap < count / 16) gap = 3 * gap + 1;
  for (; gap > 0; gap /= 3) {
    for (int i = gap; i < count; ++i) {
      const struct span moved = spans[i];
      int k = i;
      for (; k >= gap && spans[k - gap].begin > moved.begin; k -= gap) spans[k] = spans[k - gap];
      spans[k] = moved;
    }
  }
  uintptr_t any_end = 0;
  uintptr_t written_end = 0;
  for (int i = 0; i < count; ++i) {
    struct span span = spans[i];
    for (; i + 1 < count && spans[i + 1].begin == span.begin && spans[i + 1].end == span.end; ++i) {
      if (span.written && spans[i + 1].written) return 0;
      span.written |= spans[i + 1].written;
    }
    if (span.begin < (span.written ? any_end : written_end)) return 0;
    if (span.end > any_end) any_end = span.end;
    if (span.written) written_end = span.end;
  }
  return 1;
}

INLINED int are_many_and_apart(struct arrays arrays, int count) {
  if (count <= FEW_ARRAYS) return 0;
  struct span* spans = (struct span*)(arrays.bytes + count + 1);
  int used = 0;
  for (int i = 0; i < count; ++i) {
    const uintptr_t begin = (uintptr_t)address(arrays, i);
    const struct span span = {begin, begin + (uintptr_t)arrays.bytes[i], i >= arrays.info->input_count};
    spans[used] = span;
    used += arrays.bytes[i] != 0;
  }
  return are_apart(spans, used);
}

INLINED ferrule_status check_arrays(ferrule_context* context, struct arrays arrays, const void* workspace) {
  const int first_output = arrays.info->input_count;
  const int count = first_output + arrays.info->output_count;
  const int64_t* bytes = arrays.bytes;
  for (int i = 0; i < count; ++i) {
    const void* array = address(arrays, i);
    const ferrule_array_info* info = info_of(arrays, i);
    if ((array == NULL || (uintptr_t)array % alignment_of(info->type) != 0) && bytes[i] != 0) {
      return ferrule_fail(context, FERRULE_BAD_ARRAY, "the array '%' is NULL, or not aligned to {0} bytes",
                          info->name, "", (int64_t)alignment_of(info->type), 0);
    }
    if (overlap(array, bytes[i], workspace, bytes[count])) {
      return ferrule_fail(context, FERRULE_OVERLAP, "the array '%' overlaps the workspace", info->name, "", 0,
                          0);
    }
  }
  if (are_many_and_apart(arrays, count)) return FERRULE_OK;
  for (int i = first_output; i < count; ++i) {
    for (int other = 0; other < i; ++other) {
      if (overlap(address(arrays, i), bytes[i], address(arrays, other), bytes[other]) &&
          !(other < first_output && address(arrays, i) == address(arrays, other) &&
            bytes[i] == bytes[other])) {
        return ferrule_fail(context, FERRULE_OVERLAP,
                            "the output '%' overlaps '%'; an output may share memory only with an input of "
                            "the same address and length",
                            info_of(arrays, i)->name, info_of(arrays, other)->name, 0, 0);
      }
    }
  }
  return FERRULE_OK;
}

/* What a function finds through its context. src/lower/interface/entries.cpp writes it. */
struct residents {
  const uint64_t* key;
  int64_t state_bytes; /* 0 if the library has no state */
  int32_t has_weights;
  int32_t uses_state;
  int32_t findings; /* the last outputs, which carry what the call finds out from its data */
};

INLINED int is_own_block(const void* block, const struct residents* residents) {
  return block != NULL && ((const struct block*)block)->key == *residents->key;
}

INLINED const char* fault_in_residents(const ferrule_context* context, const struct residents* residents) {
  if (!residents->has_weights && context->weights != NULL)
    return "this library has its weights embedded; leave them NULL in the context";
  if (residents->state_bytes == 0 && context->state != NULL)
    return "this library keeps no state; leave it NULL in the context";
  if (residents->has_weights && !is_own_block(context->weights, residents))
    return "this library's weights are separate; give the context a set that this library has loaded";
  if (residents->uses_state && !is_own_block(context->state, residents))
    return "this function keeps state; give the context one that this library has created";
  return NULL;
}

INLINED ferrule_status check_apart_from_state(ferrule_context* context, struct arrays arrays,
                                              int64_t state_bytes) {
  for (int i = 0; i < arrays.info->input_count + arrays.info->output_count; ++i) {
    if (overlap(address(arrays, i), arrays.bytes[i], context->state, state_bytes)) {
      return ferrule_fail(context, FERRULE_OVERLAP, "the array '%' lies in the state; pass a copy",
                          info_of(arrays, i)->name, "", 0, 0);
    }
  }
  return FERRULE_OK;
}

INLINED ferrule_status check_call(ferrule_context* context, const ferrule_function_info* info, int level,
                                  const struct residents* residents, const int64_t* sizes) {
  if (context == NULL || context->struct_size < FIRST_CONTEXT_BYTES) return FERRULE_BAD_CONTEXT;
  const char* fault = fault_in_residents(context, residents);
  if (fault != NULL) return ferrule_fail(context, FERRULE_BAD_CONTEXT, fault, "", "", 0, 0);
  if (!cpu_has_level(level)) return refuse_level(context, level);
  for (int i = 0; i < info->size_count; ++i) {
    if (!is_valid_size(sizes[i])) {
      return ferrule_fail(context, FERRULE_BAD_SIZE, "the size '%' is {0}, but must be from 0 to {1}",
                          info->size_names[i], "", sizes[i], FERRULE_MAX_SIZE);
    }
  }
  return FERRULE_OK;
}

/* Not 0 if an output has any element. */
INLINED int64_t written_bits(struct arrays arrays) {
  int64_t bits = 0;
  for (int i = 0; i < arrays.info->output_count; ++i) bits |= arrays.bytes[arrays.info->input_count + i];
  return bits;
}

INLINED ferrule_status check_lengths(ferrule_context* context, struct arrays arrays) {
  int64_t bits = 0;
  for (int i = 0; i <= arrays.info->input_count + arrays.info->output_count; ++i) bits |= arrays.bytes[i];
  if (bits >= 0) return FERRULE_OK;
  return ferrule_fail(context, FERRULE_BAD_SIZE,
                      "at these sizes an array would be too large, or have a negative extent", "", "", 0, 0);
}

INLINED ferrule_status check_workspace(ferrule_context* context, int64_t needed) {
  const size_t given = context->workspace == NULL ? 0 : context->workspace_bytes;
  if ((uint64_t)needed <= given) return FERRULE_OK;
  return ferrule_fail(context, FERRULE_SMALL_WORKSPACE,
                      "the workspace has {0} bytes, but these sizes need {1}", "", "", (int64_t)given,
                      needed);
}

INLINED void* aligned_workspace(void* workspace) {
  return (void*)(((uintptr_t)workspace + ALIGNMENT - 1) / ALIGNMENT *
                 ALIGNMENT); /* NOLINT(performance-no-int-to-ptr) */
}

#endif
