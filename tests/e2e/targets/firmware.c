/* A Cortex-M image that calls a package named `model` on the sizes and numbers of input.h, and writes the
 * result's bytes to out.bin by semihosting. It has no heap and no C library. */
#include "input.h"
#include "model.h"

enum { OPEN = 1, WRITE = 5, EXIT = 0x18, WRITE_BINARY = 5, FINISHED = 0x20026, FAILED = 0x20023 };

#ifdef model_main_WORKSPACE_BYTES
static unsigned char workspace[model_main_WORKSPACE_BYTES];
#else
static unsigned char workspace[1 << 19];
#endif
static float output[OUTPUT_COUNT];

static uintptr_t ask_host(uintptr_t operation, uintptr_t argument) {
  register uintptr_t r0 __asm__("r0") = operation;
  register uintptr_t r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
  return r0;
}

static void stop(void) { ask_host(EXIT, FAILED); }

void reset(void) {
  static ferrule_context context;
  *(volatile uint32_t*)0xe000ed88 |= 0xf << 20; /* Switches the floating-point unit on. */
  __asm__ volatile("dsb\n isb");
  ferrule_context_init(&context, workspace, sizeof workspace);
  if (model_main(&context, SIZES INPUT, output) != FERRULE_OK) stop();
  const uintptr_t name[] = {(uintptr_t)"out.bin", WRITE_BINARY, 7};
  const uintptr_t block[] = {ask_host(OPEN, (uintptr_t)name), (uintptr_t)output, sizeof output};
  ask_host(WRITE, (uintptr_t)block);
  ask_host(EXIT, FINISHED);
}

/* The top of the stack, then the handlers of reset, the NMI and faults. */
__attribute__((section(".vectors"), used)) static void (*const VECTORS[])(void) = {(void (*)(void))0x20100000,
                                                                                   reset, stop, stop};
