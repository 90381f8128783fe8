/* Refuses to build where results would be wrong. */
#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__) ||             \
    defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || defined(__NO_SIGNED_ZEROS__) || \
    defined(_M_FP_FAST)
#error "this code needs IEEE arithmetic; build it without -ffast-math, -Ofast, /fp:fast or any part of them"
#endif
#if defined(__FLT_EVAL_METHOD__) && __FLT_EVAL_METHOD__ != 0 && __FLT_EVAL_METHOD__ != 16
#error "this code needs each result rounded to its type; on x86, build it with -msse2 -mfpmath=sse"
#endif
#if (defined(__SIZEOF_DOUBLE__) && __SIZEOF_DOUBLE__ != 8) || (defined(__SIZEOF_INT__) && __SIZEOF_INT__ < 4)
#error "this code needs a double of 64 bits and an int of 32; build it for a CPU of 32 bits or more"
#endif
/* No macro tells of GCC's -fsingle-precision-constant. */
extern char ferrule_needs_double_constants_so_leave_out_fsingle_precision_constant[sizeof 1.0 == 8 ? 1 : -1];
