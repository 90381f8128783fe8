/* Writes the message of a failed call into its context. */
#include "ferrule/abi.h"
#include "portable.h"

struct writer {
  char* at;
  char* end; /* The last byte, which is kept for the terminator. */
};

static void put(struct writer* writer, char character) {
  if (writer->at < writer->end) *writer->at++ = character;
}

/* By subtraction, since a 32-bit machine would need a library to divide. */
static void put_number(struct writer* writer, int64_t number) {
  uint64_t rest = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
  if (number < 0) put(writer, '-');
  uint64_t units[19];
  int count = 0;
  for (uint64_t unit = 1; count == 0 || (count < 19 && unit <= rest); unit *= 10) units[count++] = unit;
  while (count-- > 0) {
    char digit = '0';
    for (int step = 0; step < 9; ++step) {
      const int fits = rest >= units[count];
      rest -= fits ? units[count] : 0;
      digit = (char)(digit + fits);
    }
    put(writer, digit);
  }
}

/* `{0}` to `{9}` stand for numbers; if there are `names`, each `%` stands for the next. */
OUT_OF_LINE void write_message(ferrule_context* context, const char* text, const char* const* names,
                               const int64_t* numbers, int64_t count) {
  struct writer writer = {context->message, context->message + FERRULE_MESSAGE_BYTES - 1};
  for (; *text != 0; ++text) {
    if (*text == '%' && names != NULL) {
      for (const char* name = *names++; *name != 0; ++name) put(&writer, *name);
    } else if (*text == '{' && text[1] >= '0' && text[1] <= '9' && text[1] - '0' < count && text[2] == '}') {
      put_number(&writer, numbers[text[1] - '0']);
      text += 2;
    } else {
      put(&writer, *text);
    }
  }
  *writer.at = 0;
}

FERRULE_CALLED RARE ferrule_status ferrule_fail(ferrule_context* context, ferrule_status status,
                                                const char* text, const char* first, const char* second,
                                                int64_t number, int64_t other_number) {
  const char* const names[] = {first, second};
  const int64_t numbers[] = {number, other_number};
  write_message(context, text, names, numbers, 2);
  return status;
}

FERRULE_CALLED ferrule_status ferrule_fail_constraint(ferrule_context* context, const char* text,
                                                      const int64_t* details, int64_t count) {
  write_message(context, text, NULL, details, count);
  return FERRULE_BAD_SIZE;
}

FERRULE_CALLED ferrule_status ferrule_fail_cancelled(ferrule_context* context) {
  write_message(context, "the call was cancelled", NULL, NULL, 0);
  return FERRULE_CANCELLED;
}
