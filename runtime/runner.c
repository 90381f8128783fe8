/* See runner.h. It uses no C library, so that the other machine need have none. */
#include "runner.h"

#include "ferrule/abi.h"

#if defined(__x86_64__)
enum { WRITE = 1, LSEEK = 8, MMAP = 9, CLOCK_GETTIME = 228, EXIT = 231 };
static long call_system(long number, long a, long b, long c, long d, long e) {
  register long fourth __asm__("r10") = d;
  register long fifth __asm__("r8") = e;
  register long sixth __asm__("r9") = 0;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(a), "S"(b), "d"(c), "r"(fourth), "r"(fifth), "r"(sixth)
                   : "rcx", "r11", "memory");
  return number;
}
#else
enum { WRITE = 64, LSEEK = 62, MMAP = 222, CLOCK_GETTIME = 113, EXIT = 94 };
static long call_system(long number, long a, long b, long c, long d, long e) {
  register long x8 __asm__("x8") = number;
  register long x0 __asm__("x0") = a;
  register long x1 __asm__("x1") = b;
  register long x2 __asm__("x2") = c;
  register long x3 __asm__("x3") = d;
  register long x4 __asm__("x4") = e;
  register long x5 __asm__("x5") = 0;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
  return x0;
}
#endif

enum { READ_WRITE = 3, PRIVATE = 2, ANONYMOUS = 0x20, SEEK_TO_END = 2, MONOTONIC = 1 };

static void put(int file, const void* bytes, long count) {
  for (long done = 0, step; done < count; done += step) {
    step = call_system(WRITE, file, (long)bytes + done, count - done, 0, 0);
    if (step <= 0) call_system(EXIT, 1, 0, 0, 0, 0);
  }
}

static char* map(long bytes, int flags, int file) {
  static const char kComplaint[] = "there is not enough memory for this model\n";
  const long address = call_system(MMAP, 0, bytes + 1, READ_WRITE, flags, file);
  if (address < 0 && address > -4096) {
    put(2, kComplaint, sizeof kComplaint - 1);
    call_system(EXIT, 1, 0, 0, 0, 0);
  }
  return (char*)address;
}

static char* allocate(long bytes) { return map(bytes, PRIVATE | ANONYMOUS, -1); }

static int64_t now(void) {
  int64_t time[2] = {0, 0};
  call_system(CLOCK_GETTIME, MONOTONIC, (long)time, 0, 0, 0);
  return time[0] * 1000000000 + time[1];
}

/* For about a second, in groups of at least 50 us, in which reading the clock is lost. */
static void time_calls(const ferrule_function_info* function, ferrule_context* context, void** arrays,
                       struct runner_reply* reply) {
  reply->group = 1;
  for (const int64_t deadline = now() + 1000000000; reply->sample_count < RUNNER_MOST_SAMPLES;) {
    const int64_t start = now();
    for (int64_t i = 0; i < reply->group; ++i)
      function->call(context, NULL, (const void* const*)arrays, arrays + function->input_count);
    const int64_t end = now();
    if (reply->sample_count == 0 && end - start < 50000) {
      reply->group *= 2;
      continue;
    }
    reply->nanoseconds[reply->sample_count++] = end - start;
    if (end > deadline) return;
  }
}

void ferrule_run_request(const ferrule_library_info* library) {
  const long length = call_system(LSEEK, 0, 0, SEEK_TO_END, 0, 0);
  char* file = map(length, PRIVATE, 0);
  const struct runner_request* request = (const struct runner_request*)(file + length) - 1;
  const ferrule_function_info* function = library->functions[request->function];
  const int count = function->input_count + function->output_count;
  const int64_t* lengths = (const int64_t*)request - count;
  void** arrays = (void**)allocate(count * 8L);
  char* input = file + request->inputs_offset;
  for (int i = 0; i < count; input += lengths[i++])
    arrays[i] = i < function->input_count ? input : allocate(lengths[i]);

  struct runner_reply* reply = (struct runner_reply*)allocate(sizeof *reply);
  ferrule_context* context = (ferrule_context*)allocate(sizeof *context);
  const int64_t workspace_bytes = function->workspace_bytes(NULL);
  ferrule_context_init(context, allocate(workspace_bytes), (size_t)workspace_bytes);
  context->output_sizes = reply->found_sizes;
  context->output_sizes_count = RUNNER_MOST_FINDINGS;
  reply->status = function->call(context, NULL, (const void* const*)arrays, arrays + function->input_count);
  for (int i = 0; i < FERRULE_MESSAGE_BYTES; ++i) reply->message[i] = context->message[i];
  if (reply->status == FERRULE_OK && request->times_calls) time_calls(function, context, arrays, reply);
  put(1, RUNNER_MAGIC, sizeof RUNNER_MAGIC);
  put(1, reply, sizeof *reply);
  for (int i = function->input_count; i < count && reply->status == FERRULE_OK; ++i)
    put(1, arrays[i], lengths[i]);
  call_system(EXIT, 0, 0, 0, 0, 0);
}
