#include "runner.hpp"
#include "support/error.hpp"

namespace ferrule::benchmark {

// Twelve independent sums keep two units with a latency of up to six busy.
#define FERRULE_MULTIPLY_ADDS(reg)                                                                          \
  asm volatile(                                                                                             \
      "vzeroall\n mov $1000, %%eax\n 1:\n .irp r,2,3,4,5,6,7,8,9,10,11,12,13\n"                             \
      "vfmadd231ps %%" reg "0, %%" reg "1, %%" reg "\\r\n .endr\n dec %%eax\n jnz 1b\n vzeroupper" ::       \
          : "eax", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", \
            "xmm11", "xmm12", "xmm13", "xmm14", "xmm15")

Runner peak_runner([[maybe_unused]] std::string_view target) {
#if defined(__x86_64__)
  if (target == "x86-64-v4") return [] { FERRULE_MULTIPLY_ADDS("zmm"); };
  if (target == "x86-64-v3") return [] { FERRULE_MULTIPLY_ADDS("ymm"); };
#endif
  fail("the peak is measured only for x86-64-v3 and x86-64-v4");
}

}  // namespace ferrule::benchmark
