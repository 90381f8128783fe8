/* Just enough of JSON for a safetensors header. A library may link no parser but the C library's. */
#ifndef FERRULE_RUNTIME_JSON_H
#define FERRULE_RUNTIME_JSON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Reads a text that ends with a zero. After a fault it stands on an empty text, so every loop ends. */
struct json {
  char* at;
  bool is_damaged;
};

static void json_fault(struct json* json) {
  json->at = (char*)""; /* Nothing writes to a damaged text. */
  json->is_damaged = true;
}

static char json_peek(struct json* json) {
  while (*json->at == ' ' || *json->at == '\n' || *json->at == '\r' || *json->at == '\t') ++json->at;
  return *json->at;
}

static bool json_accept(struct json* json, char wanted) {
  if (json_peek(json) != wanted) return false;
  ++json->at;
  return true;
}

static void json_expect(struct json* json, char wanted) {
  if (!json_accept(json, wanted)) json_fault(json);
}

/* True if a list or an object has an item after the first `count`. */
static bool json_more(struct json* json, int64_t count, const char brackets[2]) {
  if (count == 0) json_expect(json, brackets[0]);
  if (json_accept(json, brackets[1])) return false;
  if (count > 0) json_expect(json, ',');
  return !json->is_damaged;
}

static int64_t json_count(struct json* json) {
  if (json_peek(json) < '0' || *json->at > '9') json_fault(json);
  int64_t number = 0;
  while (*json->at >= '0' && *json->at <= '9') {
    number = 10 * number + (*json->at++ - '0');
    if (number > INT64_MAX / 16) json_fault(json);
  }
  return number;
}

static uint32_t json_code_unit(struct json* json) {
  uint32_t unit = 0;
  for (int i = 0; i < 4 && !json->is_damaged; ++i) {
    const char digit = *json->at++;
    const int letter = (digit | ' ') - 'a';
    const bool is_decimal = digit >= '0' && digit <= '9';
    if (!is_decimal && (letter < 0 || letter > 5)) json_fault(json);
    unit = 16 * unit + (uint32_t)(is_decimal ? digit - '0' : 10 + letter);
  }
  return unit;
}

/* The character after a backslash. */
static uint32_t json_escape(struct json* json) {
  const char letter = *json->at++;
  for (const char* pair = "\"\"\\\\//b\bf\fn\nr\rt\t"; *pair != 0; pair += 2) {
    if (*pair == letter) return (uint32_t)pair[1];
  }
  if (letter != 'u') json_fault(json);
  const uint32_t unit = json_code_unit(json);
  if (unit >> 10 != 0xd800 >> 10 || json->at[0] != '\\' || json->at[1] != 'u') return unit;
  json->at += 2;
  return 0x10000 + ((unit & 0x3ff) << 10 | (json_code_unit(json) & 0x3ff));
}

/* Decodes a string to UTF-8 where it stands. */
static const char* json_string(struct json* json) {
  json_expect(json, '"');
  char* const start = json->at;
  char* to = start;
  while (*json->at != '"' && *json->at != 0) {
    if (*json->at++ != '\\') {
      *to++ = json->at[-1];
      continue;
    }
    const uint32_t code = json_escape(json);
    if (json->is_damaged) break;
    const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *to++ = (char)(more == 0 ? code : 0xff80U >> more | code >> 6 * more);
    for (int k = more - 1; k >= 0; --k) *to++ = (char)(0x80 | (code >> 6 * k & 0x3f));
  }
  json_expect(json, '"');
  if (json->is_damaged) return "";
  *to = 0;
  return start;
}

static const char* json_key(struct json* json) {
  const char* key = json_string(json);
  json_expect(json, ':');
  return key;
}

static void json_skip_value(struct json* json) {
  for (int64_t depth = 0; json_peek(json) != 0;) {
    const char next = *json->at;
    if (depth == 0 && (next == ',' || next == '}')) return;
    depth += (next == '{' || next == '[') - (next == '}' || next == ']');
    next == '"' ? (void)json_string(json) : (void)++json->at;
  }
}

#endif
