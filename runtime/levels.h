/* What a library needs of a CPU, and what a CPU has, as one number: the N of x86-64-vN, and extensions. */
#ifndef FERRULE_RUNTIME_LEVELS_H
#define FERRULE_RUNTIME_LEVELS_H

enum { LEVEL_BITS = 0xf, LEVEL_AVX_VNNI = 0x10, LEVEL_AVX512_VNNI = 0x20, LEVEL_DOT_PRODUCT = 0x40 };

#endif
