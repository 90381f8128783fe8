/* Calls a package named `model` with no C library, so that it links for any architecture. Standard input
 * holds the inputs' extents and then their bytes; the outputs' bytes go to standard output, a message to
 * standard error. */
#include "model.h"

#if defined(__aarch64__)
enum { READ = 63, WRITE = 64, EXIT = 93 };
static int64_t system_call(int64_t number, int64_t a, const void* b, int64_t c) {
  register int64_t x8 __asm__("x8") = number;
  register int64_t x0 __asm__("x0") = a;
  register const void* x1 __asm__("x1") = b;
  register int64_t x2 __asm__("x2") = c;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
  return x0;
}
#else
enum { READ = 0, WRITE = 1, EXIT = 60 };
static int64_t system_call(int64_t number, int64_t a, const void* b, int64_t c) {
  __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
  return number;
}
#endif

static void transfer(int64_t direction, int64_t file, const void* bytes, int64_t count) {
  for (int64_t done = 0; done < count;) {
    const int64_t moved = system_call(direction, file, (const char*)bytes + done, count - done);
    if (moved <= 0) system_call(EXIT, 99, 0, 0);
    done += moved;
  }
}

static void* allocate(int64_t bytes) {
  static int64_t memory[1 << 23];
  static int64_t used;
  used += bytes / 8 + 1;
  return memory + used - (bytes / 8 + 1);
}

static int64_t bytes_of(const ferrule_array_info* array, const int64_t** dims) {
  static const int64_t widths[] = {0, 1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};
  int64_t bytes = widths[array->type];
  for (int k = 0; k < array->rank; ++k) bytes *= *(*dims)++;
  return bytes;
}

void start(void) {
  static int64_t dims[1000], sizes[10], lengths[100];
  static const void* inputs[100];
  static void* outputs[100];
  static ferrule_context context;
  const ferrule_function_info* function = model_library()->functions[0];
  int64_t extents = 0;
  for (int i = 0; i < function->input_count; ++i) extents += function->inputs[i]->rank;
  transfer(READ, 0, dims, 8 * extents);
  function->sizes_from_dims(dims, sizes);
  function->dims_from_sizes(sizes, dims);
  const int64_t* next = dims;
  for (int i = 0; i < function->input_count; ++i) {
    const int64_t bytes = bytes_of(function->inputs[i], &next);
    inputs[i] = allocate(bytes);
    transfer(READ, 0, inputs[i], bytes);
  }
  for (int i = 0; i < function->output_count; ++i)
    outputs[i] = allocate(lengths[i] = bytes_of(function->outputs[i], &next));
  const int64_t workspace_bytes = function->workspace_bytes(sizes);
  ferrule_context_init(&context, allocate(workspace_bytes), (size_t)workspace_bytes);
  const ferrule_status status = function->call(&context, sizes, inputs, outputs);
  for (int i = 0; i < function->output_count && status == FERRULE_OK; ++i)
    transfer(WRITE, 1, outputs[i], lengths[i]);
  for (const char* letter = context.message; *letter != 0; ++letter) transfer(WRITE, 2, letter, 1);
  system_call(EXIT, status, 0, 0);
}
