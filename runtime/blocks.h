/* A set of weights and a state are each one block of memory: a header, then arrays at fixed offsets.
 */
#ifndef FERRULE_RUNTIME_BLOCKS_H
#define FERRULE_RUNTIME_BLOCKS_H

#include <stdbool.h>

#include "block_header.h"
#include "ferrule/resident.h"

#ifdef FERRULE_SOURCE
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define LIKE_PRINTF
#else
#include "linux.h"
#define LIKE_PRINTF __attribute__((format(printf, 3, 4)))
#endif

/* src/lower/interface/residents.cpp writes these three. */
struct slot {
  const ferrule_array_info* info;
  int64_t offset;
  int64_t bytes;
  const void* initial; /* NULL for zeros */
};

struct layout {
  const uint64_t* key;
  const struct slot* slots;
  int64_t count;
  int64_t bytes;
};

struct recipe {
  const struct layout* stored;
  int64_t prepared_bytes;
  int64_t workspace_bytes;
  /* Reads the stored weights as its context's state, and fills its context's weights. */
  ferrule_status (*prepare)(ferrule_context* context, const int64_t* sizes, const void* const* inputs,
                            void* const* outputs);
};

enum { PATH_BYTES = 4096, LINE = 64 };

/* In refusals.c. */

/* Writes the message, if there is a context. */
FERRULE_CALLED LIKE_PRINTF ferrule_status ferrule_refuse(ferrule_context* context, ferrule_status status,
                                                         const char* format, ...);
/* For a file that the system would not read or write; `action` is "read" or "written". */
FERRULE_CALLED ferrule_status ferrule_refuse_file(ferrule_context* context, const char* path,
                                                  const char* action);

/* In blocks.c, or for a source package in source/blocks.c. */

/* Zeros after the header. */
FERRULE_CALLED ferrule_status ferrule_make_block(ferrule_context* context, uint64_t key, int64_t bytes,
                                                 struct block** result);
FERRULE_CALLED void ferrule_release_block(const void* block);

/* A file that takes the place of `path` only once it is whole. */
struct draft {
  FILE* file;
  char name[PATH_BYTES];
};
FERRULE_CALLED bool ferrule_begin_draft(struct draft* draft, const char* path);
FERRULE_CALLED bool ferrule_finish_draft(struct draft* draft, const char* path, bool durably);

/* In weights_cache.c, or for a source package in source/blocks.c. */

/* Prepared weights for the `stored` ones, which came from the file `path`. */
FERRULE_CALLED ferrule_status ferrule_prepare_file(const struct recipe* recipe, ferrule_context* context,
                                                   const char* path, struct block* stored,
                                                   struct block** result);
/* Where it can, makes any later write a fault. */
FERRULE_CALLED void ferrule_seal_block(struct block* block);

/* In weights.c. */

/* A new block with a copy of each array. */
FERRULE_CALLED ferrule_status ferrule_gather_arrays(ferrule_context* context, const struct layout* layout,
                                                    const void* const* arrays, struct block** result);
FERRULE_CALLED ferrule_status ferrule_prepare(const struct recipe* recipe, ferrule_context* context,
                                              struct block* stored, struct block** result);

/* In read_arrays.c and write_arrays.c: safetensors files. */

/* A new block with the file's arrays, which must be just those of the layout. */
FERRULE_CALLED ferrule_status ferrule_read_arrays(ferrule_context* context, const struct layout* layout,
                                                  const char* path, struct block** result);
FERRULE_CALLED ferrule_status ferrule_write_arrays(ferrule_context* context, const struct layout* layout,
                                                   const char* path, const struct block* block);
FERRULE_CALLED const char* ferrule_stored_type(ferrule_type type);

#endif
