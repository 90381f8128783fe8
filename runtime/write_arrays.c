/* Writes a safetensors file. The widest elements come first, so that every array is aligned in it. */
#include <limits.h>

#include "blocks.h"

static const struct {
  char name[5];
  int8_t width;
} TYPES[] = {{"BOOL", 1}, {"I8", 1},  {"I16", 2},  {"I32", 4}, {"I64", 8}, {"U8", 1},  {"U16", 2}, {"U32", 4},
             {"U64", 8},  {"F16", 2}, {"BF16", 2}, {"F32", 4}, {"F64", 8}, {"C64", 8}, {"C128", 8}};

FERRULE_CALLED const char* ferrule_stored_type(ferrule_type type) { return TYPES[type - FERRULE_BOOL].name; }

/* Where the array at `index` begins among the file's data. */
static int64_t start_of(const struct layout* layout, int64_t index) {
  const int width = TYPES[layout->slots[index].info->type - FERRULE_BOOL].width;
  int64_t start = 0;
  for (int64_t i = 0; i < layout->count; ++i) {
    const int other = TYPES[layout->slots[i].info->type - FERRULE_BOOL].width;
    if (other > width || (other == width && i < index)) start += layout->slots[i].bytes;
  }
  return start;
}

static void write_entry(FILE* file, const struct slot* slot, int64_t start) {
  fprintf(file, "\"");
  for (const unsigned char* at = (const unsigned char*)slot->info->name; *at != 0; ++at)
    fprintf(file, *at < ' ' || *at == '"' || *at == '\\' ? "\\u%04x" : "%c", *at);
  fprintf(file, "\":{\"dtype\":\"%s\",\"shape\":[", ferrule_stored_type(slot->info->type));
  for (int k = 0; k < slot->info->rank; ++k)
    fprintf(file, k > 0 ? ",%lld" : "%lld", (long long)slot->info->dims[k]);
  fprintf(file, "],\"data_offsets\":[%lld,%lld]}", (long long)start, (long long)start + slot->bytes);
}

FERRULE_CALLED ferrule_status ferrule_write_arrays(ferrule_context* context, const struct layout* layout,
                                                   const char* path, const struct block* block) {
  if (path == NULL) return ferrule_refuse(context, FERRULE_BAD_FILE, "the path is NULL");
  if (layout->bytes > LONG_MAX / 2)
    return ferrule_refuse(context, FERRULE_BAD_FILE,
                          "%.400s: this system's C library cannot seek in so large a file", path);
  struct draft draft;
  if (!ferrule_begin_draft(&draft, path)) return ferrule_refuse_file(context, path, "written");
  FILE* file = draft.file;
  int64_t length = 0;
  fwrite(&length, sizeof length, 1, file);
  for (int64_t i = 0; i < layout->count; ++i) {
    fprintf(file, i > 0 ? "," : "{");
    write_entry(file, &layout->slots[i], start_of(layout, i));
  }
  fprintf(file, "}%*s", (int)(-(ftell(file) + 1) & 7), "");
  const int64_t data_start = ftell(file);
  for (int64_t i = 0; i < layout->count; ++i) {
    fseek(file, (long)(data_start + start_of(layout, i)), SEEK_SET);
    fwrite((const char*)block + layout->slots[i].offset, 1, (size_t)layout->slots[i].bytes, file);
  }
  length = data_start - (int64_t)sizeof length;
  fseek(file, 0, SEEK_SET);
  fwrite(&length, sizeof length, 1, file);
  return ferrule_finish_draft(&draft, path, true) ? FERRULE_OK
                                                  : ferrule_refuse_file(context, path, "written");
}
