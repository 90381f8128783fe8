/* Any CPU runs vector types. These headers add the instructions that a compiler would not find itself. */
#if !FERRULE_GNU || (!defined(__clang__) && __GNUC__ < 12)
#error \
    "this code needs the vector types of GCC 12 or Clang; for another compiler, compile the model without --target"
#elif defined(__SSE4_1__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif
