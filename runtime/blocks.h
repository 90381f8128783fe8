/* A set of weights and a state are each one block of mapped memory: a header, then arrays at fixed offsets.
 */
#pragma once

#include <stdbool.h>

#include "ferrule/resident.h"

/* src/ir/residents.hpp leaves room for it. A cache file is a block, with this header. */
struct block {
  uint64_t key;    /* of the library that made it */
  int64_t bytes;   /* with the header; a multiple of 64 */
  uint64_t source; /* of prepared weights: the hash of the stored ones, */
  uint64_t check;  /* and their own */
  char unused[32];
};

/* src/lower/interface/residents.cpp writes these two. */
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

/* The runtime is built with no system headers; these are Linux's declarations. */
typedef struct file FILE;
FILE* fopen(const char* path, const char* mode);
int fclose(FILE* file);
size_t fread(void* to, size_t size, size_t count, FILE* file);
size_t fwrite(const void* from, size_t size, size_t count, FILE* file);
int fprintf(FILE* file, const char* format, ...);
int fseek(FILE* file, long offset, int whence);
long ftell(FILE* file);
int fileno(FILE* file);
int snprintf(char* to, size_t bytes, const char* format, ...);
void* memcpy(void* to, const void* from, size_t bytes);
void* memset(void* to, int byte, size_t bytes);
int strcmp(const char* a, const char* b);
void* mmap(void* address, size_t bytes, int protection, int flags, int descriptor, long offset);
int munmap(void* address, size_t bytes);
enum { SEEK_SET = 0, SEEK_END = 2, PATH_BYTES = 4096, PROT_READ = 1 };
#define MAP_FAILED ((void*)-1)

/* In blocks.c. */

/* Writes the message, if there is a context. */
__attribute__((format(printf, 3, 4))) ferrule_status ferrule_refuse(ferrule_context* context,
                                                                    ferrule_status status, const char* format,
                                                                    ...);
/* For a file that the system would not read or write; `action` is "read" or "written". */
ferrule_status ferrule_refuse_file(ferrule_context* context, const char* path, const char* action);
/* Zeros after the header. */
ferrule_status ferrule_make_block(ferrule_context* context, uint64_t key, int64_t bytes,
                                  struct block** result);
void ferrule_release_block(const void* block);

/* A file that takes the place of `path` only once it is whole. */
struct draft {
  FILE* file;
  char name[PATH_BYTES];
};
bool ferrule_begin_draft(struct draft* draft, const char* path);
bool ferrule_finish_draft(struct draft* draft, const char* path, bool durably);
/* Gives a whole draft the further name `path`, unless that is taken. It must still be finished or dropped. */
void ferrule_offer_draft(struct draft* draft, const char* path);
void ferrule_drop_draft(struct draft* draft);

/* In read_arrays.c and write_arrays.c: safetensors files. */

/* A new block with the file's arrays, which must be just those of the layout. */
ferrule_status ferrule_read_arrays(ferrule_context* context, const struct layout* layout, const char* path,
                                   struct block** result);
ferrule_status ferrule_write_arrays(ferrule_context* context, const struct layout* layout, const char* path,
                                    const struct block* block);
const char* ferrule_stored_type(ferrule_type type);
