/* The messages of the functions for weights and state. */
#include <stdarg.h>

#include "blocks.h"

FERRULE_CALLED ferrule_status ferrule_refuse(ferrule_context* context, ferrule_status status,
                                             const char* format, ...) {
  if (context == NULL) return status;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(context->message, FERRULE_MESSAGE_BYTES, format, arguments);
  va_end(arguments);
  return status;
}

FERRULE_CALLED ferrule_status ferrule_refuse_file(ferrule_context* context, const char* path,
                                                  const char* action) {
  return ferrule_refuse(context, FERRULE_BAD_FILE, "%.400s: cannot be %s: %s; check the path", path, action,
                        strerror(errno));
}
