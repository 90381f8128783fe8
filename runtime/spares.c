/* Finds out which of many inputs are also outputs, in a time that grows only as their number does. */
#include <stddef.h>

#include "portable.h"

/* A place in a hash table, whose number of places is a power of 2 and at least twice that of the outputs.
 * src/plan/plan.hpp allows each 16 bytes. */
struct place {
  const void* address; /* NULL if the place is free */
  int32_t first_write;
};

static struct place* place_of(struct place* table, int64_t places, const void* address) {
  const uint32_t mask = (uint32_t)places - 1;
  uint32_t i = (uint32_t)((uintptr_t)address >> 2) * 2654435761u >> 12 & mask;
  while (table[i].address != NULL && table[i].address != address) i = (i + 1) & mask;
  return &table[i];
}

FERRULE_CALLED void ferrule_list_outputs(struct place* table, int64_t places, void* const* outputs,
                                         const int64_t* first_writes, int64_t count) {
  for (int64_t i = 0; i < places; ++i) table[i].address = NULL;
  for (int64_t i = 0; i < count; ++i) {
    struct place* place = place_of(table, places, outputs[i]);
    /* An empty output may have the address of another. */
    if (place->address == NULL || first_writes[i] < place->first_write) {
      place->address = outputs[i];
      place->first_write = (int32_t)first_writes[i];
    }
  }
}

FERRULE_CALLED int64_t ferrule_copy(void* to, const void* from, int64_t bytes);

/* Where to read `input`: in `copy`, if it is an output that is written before the time `free_from`. */
FERRULE_CALLED const void* ferrule_spare_input(struct place* table, int64_t places, const void* input,
                                               int64_t free_from, void* copy, int64_t bytes) {
  const struct place* place = place_of(table, places, input);
  if (place->address == NULL || place->first_write >= free_from) return input;
  ferrule_copy(copy, input, bytes);
  return copy;
}
