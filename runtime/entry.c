/* What every call does before and after the compiled body. This is compiled for an architecture's oldest CPU,
 * and is inlined into each entry, where the counts are constants and the loops unroll. */
#include "checks.h"
#include "float_mode.h"

#ifndef FERRULE_SOURCE
/* For a call that has got as far as its body. */
ALWAYS_INLINE int ferrule_known_level(void) {
  return __atomic_load_n(&known_level, __ATOMIC_RELAXED) & LEVEL_BITS;
}
#endif

/* Never NULL, so that a turn of a loop costs one load. A caller's context may end before `cancel`. */
FERRULE_CALLED ALWAYS_INLINE const volatile int32_t* ferrule_cancel_flag(const ferrule_context* context) {
  static const int32_t never = 0;
  const int has_field = context->struct_size >= offsetof(ferrule_context, cancel) + sizeof context->cancel;
  return has_field && context->cancel != NULL ? context->cancel : &never;
}

FERRULE_CALLED ALWAYS_INLINE int32_t ferrule_read_flag(const volatile int32_t* flag) {
#if FERRULE_GNU
  return __atomic_load_n(flag, __ATOMIC_RELAXED);
#else
  return *flag;
#endif
}

/* `bytes` has room for a number for each array, and one more. */
FERRULE_CALLED ALWAYS_INLINE int64_t ferrule_workspace_bytes(const ferrule_function_info* info,
                                                             measure_function* measure, int64_t* bytes,
                                                             const int64_t* sizes) {
  for (int i = 0; i < info->size_count; ++i) {
    if (!is_valid_size(sizes[i])) return -1;
  }
  measure(sizes, bytes);
  return bytes[info->input_count + info->output_count];
}

INLINED ferrule_status run(const ferrule_function_info* info, measure_function* measure, int64_t* bytes,
                           body_function* body, const struct residents* residents, ferrule_context* context,
                           const int64_t* sizes, const void* const* inputs, void* const* outputs) {
  const struct arrays arrays = {info, inputs, outputs, bytes};
  measure(sizes, bytes);
  ferrule_status status = check_lengths(context, arrays);
  if (status != FERRULE_OK || (written_bits(arrays) == 0 && !residents->uses_state)) return status;
  status = check_workspace(context, bytes[info->input_count + info->output_count]);
  if (status == FERRULE_OK) status = check_arrays(context, arrays, context->workspace);
  if (status == FERRULE_OK && residents->uses_state)
    status = check_apart_from_state(context, arrays, residents->state_bytes);
  if (status != FERRULE_OK) return status;
  return body(context, sizes, inputs, outputs, aligned_workspace(context->workspace));
}

FERRULE_CALLED ALWAYS_INLINE ferrule_status ferrule_call(const ferrule_function_info* info,
                                                         measure_function* measure, int64_t* bytes,
                                                         body_function* body, int level,
                                                         const struct residents* residents,
                                                         ferrule_context* context, const int64_t* sizes,
                                                         const void* const* inputs, void* const* outputs) {
  const ferrule_status refusal = check_call(context, info, level, residents, sizes);
  if (refusal != FERRULE_OK) return refusal;
  const float_mode host_mode = read_mode();
  const int differs = (host_mode & MODE_BITS) != DEFAULT_MODE;
  if (UNLIKELY(differs)) write_mode(DEFAULT_MODE);
  const ferrule_status status = run(info, measure, bytes, body, residents, context, sizes, inputs, outputs);
  if (UNLIKELY(differs)) write_mode(host_mode);
  return status;
}

typedef ferrule_status call_function(ferrule_context* context, const int64_t* sizes,
                                     const void* const* inputs, void* const* outputs);

/* For a function with sizes that depend on data. `call` has further outputs: those extents, and perhaps the
 * position among `messages` of a constraint that they break. `slots` has room for all of its outputs. */
FERRULE_CALLED ALWAYS_INLINE ferrule_status ferrule_call_and_report(
    call_function* call, int output_count, int extent_count, const char* const* messages, void** slots,
    ferrule_context* context, const int64_t* sizes, const void* const* inputs, void* const* outputs) {
  if (context == NULL || context->struct_size < FIRST_CONTEXT_BYTES) return FERRULE_BAD_CONTEXT;
  if ((context->output_sizes == NULL ? 0 : context->output_sizes_count) < (size_t)extent_count) {
    return ferrule_fail(context, FERRULE_BAD_CONTEXT,
                        "this function reports {0} size(s); give the context's output_sizes room for them",
                        "", "", extent_count, 0);
  }
  int64_t broken = -1;
  for (int i = 0; i < output_count; ++i) slots[i] = outputs[i];
  for (int k = 0; k < extent_count; ++k) slots[output_count + k] = &context->output_sizes[k];
  slots[output_count + extent_count] = &broken;
  const ferrule_status status = call(context, sizes, inputs, slots);
  if (status != FERRULE_OK || broken < 0) return status;
  return ferrule_fail(context, FERRULE_BAD_SIZE, "%", messages[broken], "", 0, 0);
}
