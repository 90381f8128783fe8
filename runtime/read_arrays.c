/* Reads a safetensors file: a 64-bit length, a JSON header of that length, and the arrays' bytes. */
#include "blocks.h"
#include "json.h"

#ifdef FERRULE_SOURCE
#define READING "rb"
#else
#define READING "rbe" /* Closed in a child process. */
#endif

enum { MOST_AXES = 64, TYPE_TEXT_BYTES = 80 };

struct entry {
  const char* name;
  const char* type;
  int64_t rank;
  int64_t dims[MOST_AXES];
  int64_t span[2];
};

struct reader {
  ferrule_context* context;
  const struct layout* layout;
  const char* path;
  FILE* file;
  int64_t data_start;
  int64_t data_bytes;
  bool* found; /* for each slot */
  char* block;
};

static ferrule_status refuse_damage(const struct reader* reader) {
  return ferrule_refuse(reader->context, FERRULE_BAD_FILE,
                        "%.300s: this is no safetensors file, or it is damaged or truncated; save it again",
                        reader->path);
}

static int64_t read_counts(struct json* json, int64_t* counts, int64_t most) {
  int64_t length = 0;
  while (json_more(json, length, "[]")) {
    length < most ? (void)(counts[length++] = json_count(json)) : json_fault(json);
  }
  return length;
}

static void read_entry(struct json* json, struct entry* entry) {
  int64_t span_length = 0;
  for (int64_t i = 0; json_more(json, i, "{}"); ++i) {
    const char* key = json_key(json);
    if (strcmp(key, "dtype") == 0) {
      entry->type = json_string(json);
    } else if (strcmp(key, "shape") == 0) {
      entry->rank = read_counts(json, entry->dims, MOST_AXES);
    } else if (strcmp(key, "data_offsets") == 0) {
      span_length = read_counts(json, entry->span, 2);
    } else {
      json_skip_value(json);
    }
  }
  if (entry->type == NULL || entry->rank < 0 || span_length != 2) json_fault(json);
}

static bool is_same_path(const char* a, const char* b) {
  while (*a != 0 && (*a == '/' ? '.' : *a) == (*b == '/' ? '.' : *b)) ++a, ++b;
  return *a == *b;
}

/* The slot of just this name, or else one that spells it with the other of `.` and `/`; -1 if there is none.
 */
static int64_t find_slot(const struct layout* layout, const char* name) {
  int64_t alike = -1;
  for (int64_t i = 0; i < layout->count; ++i) {
    if (strcmp(layout->slots[i].info->name, name) == 0) return i;
    if (is_same_path(layout->slots[i].info->name, name)) alike = i;
  }
  return alike;
}

/* "F32[2,3]" */
static const char* describe(char* text, const char* type, int64_t rank, const int64_t* dims) {
  int length = snprintf(text, TYPE_TEXT_BYTES, "%.8s[", type);
  for (int64_t k = 0; k < rank && length < TYPE_TEXT_BYTES - 24; ++k)
    length += snprintf(text + length, 22, k > 0 ? ",%lld" : "%lld", (long long)dims[k]);
  snprintf(text + length, 2, "]");
  return text;
}

static ferrule_status read_array(const struct reader* reader, const struct entry* entry) {
  const int64_t index = find_slot(reader->layout, entry->name);
  if (index < 0 || reader->found[index]) {
    return ferrule_refuse(reader->context, FERRULE_BAD_FILE,
                          "%.200s: the array '%.150s' is %s; `ferrule inspect` lists those of the package",
                          reader->path, entry->name, index < 0 ? "not one of the model's" : "there twice");
  }
  reader->found[index] = true;
  const struct slot* slot = &reader->layout->slots[index];
  const ferrule_array_info* info = slot->info;
  bool fits = strcmp(entry->type, ferrule_stored_type(info->type)) == 0 && entry->rank == info->rank;
  for (int k = 0; fits && k < info->rank; ++k) fits = entry->dims[k] == info->dims[k];
  if (!fits) {
    char given[TYPE_TEXT_BYTES];
    char needed[TYPE_TEXT_BYTES];
    return ferrule_refuse(reader->context, FERRULE_BAD_FILE,
                          "%.160s: the array '%.120s' is %s, but the model needs %s; save it as that",
                          reader->path, entry->name, describe(given, entry->type, entry->rank, entry->dims),
                          describe(needed, ferrule_stored_type(info->type), info->rank, info->dims));
  }
  const bool was_read =
      entry->span[1] - entry->span[0] == slot->bytes && entry->span[1] <= reader->data_bytes &&
      fseek(reader->file, (long)(reader->data_start + entry->span[0]), SEEK_SET) == 0 &&
      fread(reader->block + slot->offset, 1, (size_t)slot->bytes, reader->file) == (size_t)slot->bytes;
  return was_read ? FERRULE_OK : refuse_damage(reader);
}

static ferrule_status read_listed(const struct reader* reader, char* header) {
  struct json json = {header, false};
  for (int64_t i = 0; json_more(&json, i, "{}"); ++i) {
    struct entry entry = {json_key(&json), NULL, -1, {0}, {0}};
    if (strcmp(entry.name, "__metadata__") == 0) {
      json_skip_value(&json);
      continue;
    }
    read_entry(&json, &entry);
    const ferrule_status status = json.is_damaged ? FERRULE_OK : read_array(reader, &entry);
    if (status != FERRULE_OK) return status;
  }
  if (json.is_damaged || json_peek(&json) != 0) return refuse_damage(reader);
  for (int64_t i = 0; i < reader->layout->count; ++i) {
    if (reader->found[i]) continue;
    const ferrule_array_info* info = reader->layout->slots[i].info;
    const char* type = ferrule_stored_type(info->type);
    return ferrule_refuse(
        reader->context, FERRULE_BAD_FILE,
        "%.200s: the array '%.150s' is missing; save all of the model's arrays%s", reader->path, info->name,
        *type == 'I' || *type == 'U' ? ". For weights without their integers, compile with --weights floats"
                                     : "");
  }
  return FERRULE_OK;
}

static ferrule_status read_file(struct reader* reader) {
  uint64_t length = 0;
  if (fread(&length, sizeof length, 1, reader->file) != 1 || fseek(reader->file, 0, SEEK_END) != 0)
    return refuse_damage(reader);
  const int64_t rest = ftell(reader->file) - (int64_t)sizeof length;
  if (rest < 0 || length > (uint64_t)rest) return refuse_damage(reader);
  reader->data_start = (int64_t)(sizeof length + length);
  reader->data_bytes = rest - (int64_t)length;
  char* header = (char*)calloc((size_t)length + 1 + (size_t)reader->layout->count, 1);
  if (header == NULL) return ferrule_refuse(reader->context, FERRULE_NO_MEMORY, "there is no memory left");
  reader->found = (bool*)(header + length + 1);
  const bool has_header = fseek(reader->file, sizeof length, SEEK_SET) == 0 &&
                          fread(header, 1, (size_t)length, reader->file) == length;
  const ferrule_status status = has_header ? read_listed(reader, header) : refuse_damage(reader);
  free(header);
  return status;
}

FERRULE_CALLED ferrule_status ferrule_read_arrays(ferrule_context* context, const struct layout* layout,
                                                  const char* path, struct block** result) {
  if (path == NULL) return ferrule_refuse(context, FERRULE_BAD_FILE, "the path is NULL");
  struct reader reader = {context, layout, path, fopen(path, READING), 0, 0, NULL, NULL};
  if (reader.file == NULL) return ferrule_refuse_file(context, path, "read");
  struct block* block = NULL;
  ferrule_status status = ferrule_make_block(context, *layout->key, layout->bytes, &block);
  reader.block = (char*)block;
  if (status == FERRULE_OK) status = read_file(&reader);
  fclose(reader.file);
  status == FERRULE_OK ? (void)(*result = block) : ferrule_release_block(block);
  return status;
}
