/* The user's own flags apply again. */
#if defined(__clang__)
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wignored-pragmas"
#pragma float_control(pop)
#pragma clang diagnostic pop
#elif defined(__GNUC__) && !defined(__CUDA_ARCH__) && !defined(__NVCOMPILER)
#pragma GCC diagnostic pop
#pragma GCC pop_options
#endif
#ifdef __NVCC__
#pragma nv_diagnostic pop
#endif
