/* nvcc warns of unreachable and unused code, and of pragmas that are for the host's compiler. */
#ifdef __NVCC__
#pragma nv_diagnostic push
#pragma nv_diag_suppress 111, 128, 177, 1675
#endif

/* From here on, arithmetic is as it is written, whatever the flags that the compiler does not reveal. */
#if defined(__clang__)
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wignored-pragmas" /* Not every CPU has this one. */
#pragma float_control(precise, on, push)
#pragma clang diagnostic pop
#pragma clang fp reassociate(off)
#if __clang_major__ >= 18
#pragma clang fp reciprocal(off)
#endif
#elif defined(__GNUC__) && !defined(__CUDA_ARCH__) && !defined(__NVCOMPILER)
#pragma GCC push_options
#ifdef FERRULE_MAY_FUSE
#pragma GCC optimize("fp-contract=fast")
#else
#pragma GCC optimize("fp-contract=off")
#endif
/* A kernel has a branch for each remainder of its rows, and GCC warns of combinations that cannot occur. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Warray-bounds"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
