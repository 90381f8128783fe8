/* How a set of weights and a state begin. src/ir/residents.hpp leaves room for it. */
#ifndef FERRULE_RUNTIME_BLOCK_HEADER_H
#define FERRULE_RUNTIME_BLOCK_HEADER_H

#include "portable.h"

struct block {
  uint64_t key;     /* of the library that made it */
  int64_t bytes;    /* with the header; a multiple of 64 */
  uint64_t source;  /* of prepared weights in a cache file: the hash of the stored ones, */
  uint64_t check;   /* and their own */
  void* allocation; /* in a source package, what `calloc` gave */
  char unused[32 - sizeof(void*)];
};

#endif
